//! Opens a perf event on each CPU, which the program's threads and children inherit.
//!
//! The events are opened on the calling thread, switched off. A child inherits them, and its `exec`
//! switches them on. The kernel maps no ring for an inherited event that is not tied to a CPU.

use crate::ring::Ring;
use crate::unwind::SAMPLED_REGISTERS;
use crate::{Refusal, Settings};
use linux_perf_event_reader::PerfEventAttr;
use perf_event_open_sys::bindings::{self, perf_event_attr};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

/// A sample copies at most this much of the stack.
const MAX_STACK_BYTES: usize = 32 << 10;
/// The copy is smaller if the ring would not hold about this many.
const SAMPLES_IN_SMALL_RING: usize = 8;
/// Each user may lock a ring of this size for each CPU, whatever `ulimit -l` is.
const USUAL_RING_BYTES: usize = 512 << 10;
const MAX_RING_BYTES: usize = 8 << 20;
const MIN_RING_BYTES: usize = 32 << 10;
/// The limit for all rings together, since a host may run a launcher for each of many ranks.
const MAX_TOTAL_BYTES: usize = 64 << 20;
/// The limit for the rings of the CPUs that the program does not start on.
const MAX_OTHER_BYTES: usize = 4 << 20;
/// The number of words in a set of CPUs, for the most that Linux supports.
const CPU_SET_WORDS: usize = 8192 / 64;

/// Holds the events, with their rings.
pub(crate) struct Events {
    pub(crate) rings: Vec<Ring>,
    /// Whether a thread is also sampled while it runs in the kernel.
    pub(crate) has_kernel_time: bool,
    /// The number of CPUs that the program starts on.
    pub(crate) own_cpus: usize,
    poller: File,
    wakeup: File,
}

/// Holds what is asked of the kernel. [`Events::open`] lowers it until the kernel agrees.
struct Request {
    period: u64,
    has_kernel_time: bool,
    counts_losses: bool,
    ring_bytes: usize,
}

fn owned(descriptor: i32) -> io::Result<File> {
    // SAFETY: the caller has just opened the descriptor, and nothing else owns it.
    (descriptor >= 0)
        .then(|| unsafe { File::from_raw_fd(descriptor) })
        .ok_or_else(io::Error::last_os_error)
}

/// Returns the CPUs on which the calling thread may run.
fn affinity() -> Vec<usize> {
    let mut set = [0u64; CPU_SET_WORDS];
    // SAFETY: the set has that size.
    unsafe { libc::sched_getaffinity(0, size_of_val(&set), set.as_mut_ptr().cast()) };
    (0..64 * CPU_SET_WORDS).filter(|cpu| set[cpu / 64] >> (cpu % 64) & 1 == 1).collect()
}

/// Returns all the CPUs to which a program could move its threads, which its cpuset decides.
fn reachable_cpus() -> io::Result<Vec<usize>> {
    let widen = || {
        let all = [u64::MAX; CPU_SET_WORDS];
        // SAFETY: the set has that size.
        unsafe { libc::sched_setaffinity(0, size_of_val(&all), all.as_ptr().cast()) };
        affinity()
    };
    Ok(std::thread::Builder::new().spawn(widen)?.join().unwrap_or_default())
}

/// Returns the largest size of ring of which `count` fit in `total`.
fn ring_bytes_within(total: usize, count: usize) -> usize {
    1 << (total / count.max(1)).max(MIN_RING_BYTES).ilog2()
}

impl Request {
    fn attributes(&self, ring_bytes: usize) -> perf_event_attr {
        let fields = bindings::PERF_SAMPLE_TID
            | bindings::PERF_SAMPLE_TIME
            | bindings::PERF_SAMPLE_REGS_USER
            | bindings::PERF_SAMPLE_STACK_USER;
        let mut attributes = perf_event_attr {
            type_: bindings::PERF_TYPE_SOFTWARE,
            size: size_of::<perf_event_attr>() as u32,
            config: bindings::PERF_COUNT_SW_TASK_CLOCK.into(),
            sample_type: fields as _,
            read_format: if self.counts_losses { bindings::PERF_FORMAT_LOST.into() } else { 0 },
            sample_regs_user: SAMPLED_REGISTERS,
            sample_stack_user: (ring_bytes / SAMPLES_IN_SMALL_RING).min(MAX_STACK_BYTES) as u32,
            clockid: libc::CLOCK_BOOTTIME,
            ..perf_event_attr::default()
        };
        attributes.__bindgen_anon_1.sample_period = self.period;
        attributes.__bindgen_anon_2.wakeup_watermark = ring_bytes as u32 / 2;
        attributes.set_watermark(1);
        attributes.set_disabled(1);
        attributes.set_enable_on_exec(1);
        attributes.set_inherit(1);
        attributes.set_exclude_kernel((!self.has_kernel_time).into());
        attributes.set_exclude_hv(1);
        attributes.set_use_clockid(1);
        attributes.set_sample_id_all(1);
        attributes.set_context_switch(1);
        attributes.set_task(1);
        attributes.set_comm(1);
        attributes.set_comm_exec(1);
        attributes.set_mmap(1);
        attributes.set_mmap2(1);
        attributes
    }

    fn open(&self, cpu: usize, ring_bytes: usize) -> Result<Ring, Refusal> {
        let mut attributes = self.attributes(ring_bytes);
        // SAFETY: the structure is plain data with no padding, and was zeroed.
        let bytes: [u8; size_of::<perf_event_attr>()] = unsafe { std::mem::transmute(attributes) };
        let parsed = PerfEventAttr::parse::<_, byteorder::LittleEndian>(&bytes[..]);
        let (parsed, _) = parsed.map_err(Refusal::Other)?;
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the structure is valid, and has the size that it says.
        let event = unsafe {
            perf_event_open_sys::perf_event_open(&mut attributes, 0, cpu as i32, -1, flags)
        };
        Ring::map(owned(event).map_err(Refusal::Open)?, ring_bytes, &parsed).map_err(Refusal::Map)
    }

    /// Asks for less, if that could cure the refusal. Returns whether it does.
    fn lower(&mut self, refusal: &Refusal) -> bool {
        match refusal {
            Refusal::Open(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                std::mem::take(&mut self.counts_losses)
            }
            Refusal::Open(_) => std::mem::take(&mut self.has_kernel_time),
            Refusal::Map(_) => {
                self.ring_bytes /= 2;
                self.ring_bytes >= MIN_RING_BYTES
            }
            Refusal::Other(_) => false,
        }
    }
}

impl Events {
    pub(crate) fn open(settings: &Settings) -> Result<Self, Refusal> {
        let (own, mut others) = (affinity(), reachable_cpus().map_err(Refusal::Other)?);
        others.retain(|cpu| !own.contains(cpu));
        // A ring should hold the samples of an eighth of a second.
        let wanted = (settings.rate.get() as usize * MAX_STACK_BYTES / 8).next_power_of_two();
        let ring_bytes = (wanted.clamp(USUAL_RING_BYTES, MAX_RING_BYTES))
            .min(ring_bytes_within(MAX_TOTAL_BYTES, own.len()));
        let period = settings.period();
        let mut request =
            Request { period, has_kernel_time: true, counts_losses: true, ring_bytes };
        let rings: Vec<Ring> = loop {
            let small = request.ring_bytes.min(ring_bytes_within(MAX_OTHER_BYTES, others.len()));
            let own = own.iter().map(|&cpu| request.open(cpu, request.ring_bytes));
            match own.chain(others.iter().map(|&cpu| request.open(cpu, small))).collect() {
                Ok(rings) => break rings,
                Err(refusal) if request.lower(&refusal) => {}
                Err(refusal) => return Err(refusal),
            }
        };
        let (poller, wakeup) = Self::watch(&rings).map_err(Refusal::Other)?;
        let (has_kernel_time, own_cpus) = (request.has_kernel_time, own.len());
        Ok(Self { rings, has_kernel_time, own_cpus, poller, wakeup })
    }

    /// Returns an epoll instance that watches the rings and an eventfd, and that eventfd.
    fn watch(rings: &[Ring]) -> io::Result<(File, File)> {
        // SAFETY: the calls take plain numbers, and a structure that is valid during the call.
        unsafe {
            let poller = owned(libc::epoll_create1(libc::EPOLL_CLOEXEC))?;
            let wakeup = owned(libc::eventfd(0, libc::EFD_CLOEXEC))?;
            for file in rings.iter().map(|ring| &ring.event).chain([&wakeup]) {
                let mut wanted = libc::epoll_event { events: libc::EPOLLIN as u32, u64: 0 };
                let (poller, file) = (poller.as_raw_fd(), file.as_raw_fd());
                if libc::epoll_ctl(poller, libc::EPOLL_CTL_ADD, file, &mut wanted) != 0 {
                    return Err(io::Error::last_os_error());
                }
            }
            Ok((poller, wakeup))
        }
    }

    /// Returns an eventfd. Writing to it ends [`Events::wait`], now and from then on.
    pub(crate) fn wakeup(&self) -> io::Result<File> {
        self.wakeup.try_clone()
    }

    /// Waits until a ring is half full, or for that many nanoseconds.
    pub(crate) fn wait(&self, nanos: u64) {
        let mut ready = [libc::epoll_event { events: 0, u64: 0 }; 64];
        let (poller, milliseconds) = (self.poller.as_raw_fd(), nanos.div_ceil(1_000_000) as i32);
        // SAFETY: the array has that many entries.
        unsafe { libc::epoll_wait(poller, ready.as_mut_ptr(), ready.len() as i32, milliseconds) };
    }
}
