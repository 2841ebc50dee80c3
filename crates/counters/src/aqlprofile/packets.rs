//! Makes the packets for one set of counters, and finds where their samples are written.

use crate::aqlprofile::Agent;
use crate::aqlprofile::library::{Event, Library, SUCCESS};
use crate::{Error, HardwareCounter};
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const FAILURE: u32 = 0x1000;

/// A vendor's AQL packet, whose header and signal are the caller's to set.
pub type Packet = [u64; 8];

/// Allocates that many zeroed words, which the host and the GPU share for as long as the packets
/// are used. If the flag is set, the GPU writes them, so they must not be cached.
pub type Memory<'a> = &'a dyn Fn(usize, bool) -> Option<&'static [AtomicU64]>;

/// Holds the packets that start, read and stop one set of counters.
#[derive(Default)]
pub struct Packets {
    pub start: Packet,
    pub read: Packet,
    pub stop: Packet,
    /// The words that `read` writes, in the order of the counters' raw values.
    pub samples: Vec<&'static AtomicU64>,
}

struct Allocator<'a> {
    memory: Memory<'a>,
    results: &'static [AtomicU64],
}

unsafe extern "C" fn allocate(
    place: *mut *mut u8,
    bytes: u64,
    flags: u32,
    data: *mut c_void,
) -> u32 {
    const UNCACHED: u32 = 2;
    let is_results = flags >> 2 & 0x3f == UNCACHED;
    // SAFETY: the data is our allocator, and the library passes a place for the address.
    let (allocator, place) = unsafe { (&mut *data.cast::<Allocator>(), &mut *place) };
    let Some(words) = (allocator.memory)((bytes as usize).div_ceil(8), is_results) else {
        return FAILURE;
    };
    *place = words.as_ptr().cast_mut().cast();
    if is_results {
        allocator.results = words;
    }
    SUCCESS
}

/// Frees nothing, since the memory must outlive aqlprofile's handle.
extern "C" fn keep(_: *mut u8, _: *mut c_void) {}

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, bytes: usize, _: *mut c_void) -> u32 {
    // SAFETY: the library passes that many bytes of its own, and room for them in ours.
    unsafe { to.copy_from(from, bytes) };
    SUCCESS
}

unsafe extern "C" fn add_sample(event: Event, id: u64, value: u64, list: *mut c_void) -> u32 {
    // SAFETY: the data is that list.
    unsafe { (*list.cast::<Vec<(Event, u64, u64)>>()).push((event, id, value)) };
    SUCCESS
}

impl Agent {
    /// Returns the event of a counter's first instance.
    fn event_of(&self, counter: &HardwareCounter) -> Event {
        Event {
            instance: 0,
            number: counter.event,
            accumulation: counter.accumulation as u32,
            block: self.block_ids.get(&counter.block).copied().unwrap_or(u32::MAX),
        }
    }

    /// Makes the packets for those counters, in memory from `memory`.
    pub fn packets(&self, counters: &[HardwareCounter], memory: Memory) -> Result<Packets, Error> {
        if counters.is_empty() {
            return Ok(Packets::default());
        }
        let (library, mut events) = (Library::lock()?, Vec::new());
        for counter in counters {
            for &instance in counter.shape.instances() {
                let event = Event { instance: instance.into(), ..self.event_of(counter) };
                let mut is_valid = false;
                // SAFETY: both places are valid.
                unsafe { (library.is_valid)(self.handle, &event, &mut is_valid) };
                if !is_valid {
                    return Err(format!("aqlprofile has no {}[{instance}]", counter.name));
                }
                events.push(event);
            }
        }
        let (mut handle, mut packets) = (0, [Packet::default(); 3]);
        let mut allocator = Allocator { memory, results: &[] };
        let (profile, data) = (self.profile(&events), (&raw mut allocator).cast());
        // SAFETY: the callbacks get the allocator, and `keep`, which may come later, ignores it.
        let status = unsafe {
            (library.create_packets)(&mut handle, &mut packets, profile, allocate, keep, copy, data)
        };
        if status != SUCCESS {
            return Err(format!("aqlprofile could not make its packets: status {status:#x}"));
        }
        let samples = self.find_samples(&library, handle, allocator.results, counters);
        // SAFETY: this is the handle's last use.
        unsafe { (library.delete_packets)(handle) };
        let [start, stop, read] = packets;
        let samples = samples.ok_or("aqlprofile's samples do not match its blocks' dimensions")?;
        Ok(Packets { start, read, stop, samples })
    }

    /// Finds the word of each sample, by having aqlprofile read results in which each word holds
    /// its own index.
    fn find_samples(
        &self,
        library: &Library,
        handle: u64,
        results: &'static [AtomicU64],
        counters: &[HardwareCounter],
    ) -> Option<Vec<&'static AtomicU64>> {
        results.iter().zip(0..).for_each(|(word, index)| word.store(index, Relaxed));
        let mut found: Vec<(Event, u64, u64)> = Vec::new();
        // SAFETY: the callback gets the list that it expects.
        let status =
            unsafe { (library.iterate_samples)(handle, add_sample, (&raw mut found).cast()) };
        results.iter().for_each(|word| word.store(0, Relaxed));

        let mut samples: Vec<_> =
            counters.iter().map(|c| vec![None; c.shape.value_count()]).collect();
        for (event, id, index) in found {
            let is_own = |counter| self.event_of(counter) == Event { instance: 0, ..event };
            let counter = counters.iter().position(is_own)?;
            let position = counters[counter].shape.position(self.place(library, event, id)?)?;
            if samples[counter][position].replace(results.get(index as usize)?).is_some() {
                return None;
            }
        }
        samples.concat().into_iter().collect::<Option<_>>().filter(|_| status == SUCCESS)
    }
}
