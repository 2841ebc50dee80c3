//! Finds and patches the dispatch tables of HIP 6.1 and later.
//!
//! Only a HIP that was built with rocprofiler-register hands them over. But each table is a static
//! that every export jumps through. So we can search HIP's data for one, and confirm it by a call.

use crate::library::Library;
use crate::signature::HipTable;
use crate::wrappers::{WRAPPED, wrapper_of};
use rocprof_os::{ATTACHING, is_called_through};
use rocprof_record::HipFunction;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

/// One branch of HIP 6.3 has these slots in another order, in a table of the same size.
const DISPUTED: Range<usize> = 445..455;
const SLOTS_OF_6_3: usize = 461;

/// The function pointers of one dispatch table.
#[derive(Clone, Copy)]
pub(crate) struct Slots {
    table: HipTable,
    pub(crate) address: usize,
    slots: &'static [AtomicUsize],
}

impl Slots {
    /// # Safety
    /// `address` is that of such a table, which begins with its size and stays in place.
    pub(crate) unsafe fn at(table: HipTable, address: usize) -> Self {
        // SAFETY: the caller's promise.
        let slots = unsafe {
            let bytes = with_exposed_provenance::<usize>(address).read_volatile();
            let first = with_exposed_provenance_mut::<AtomicUsize>(address).add(1);
            std::slice::from_raw_parts(first, (bytes / 8).saturating_sub(1))
        };
        Self { table, address, slots }
    }

    /// Searches the runtime's data for a table that its exports really go through.
    pub(crate) fn search(table: HipTable, library: &Library) -> Option<Self> {
        // A table begins with its size in bytes, and has a word for each function after that.
        let (least, most) = if table == HipTable::Runtime { (437, 4096) } else { (9, 64) };
        let sizes = 8 * (1 + least)..8 * (2 + most);
        let call = || call_probe(table, library);
        // The first call may open libraries, so it comes before the lock.
        call()?;
        let _attaching = ATTACHING.take()?;
        // The table is in `.bss`, at the end. Before that come tens of megabytes in some builds.
        for data in library.data.iter().rev() {
            for word in (data.start.div_ceil(8)..data.end / 8).rev() {
                let address = 8 * word;
                // SAFETY: the word is in the library's data.
                let bytes = unsafe { with_exposed_provenance::<usize>(address).read_volatile() };
                if sizes.contains(&bytes) && bytes.is_multiple_of(8) && address + bytes <= data.end
                {
                    // SAFETY: that many bytes follow, in the library's data.
                    let found = unsafe { Self::at(table, address) };
                    if found.is_plausible(library) && found.is_passed_by(call) {
                        return Some(found);
                    }
                }
            }
        }
        None
    }

    /// Returns whether most slots point to HIP's code. Some are null, and another tool may have
    /// taken a few.
    fn is_plausible(&self, library: &Library) -> bool {
        let is_own = |slot: &&AtomicUsize| {
            library.code.iter().any(|code| code.contains(&slot.load(Acquire)))
        };
        self.slots.iter().filter(is_own).count() > self.slots.len() / 2
    }

    /// Returns whether `call` goes through this table's slot for the probe function.
    fn is_passed_by(&self, call: impl Fn() -> Option<()>) -> bool {
        let slot = &self.slots[self.index_of(probe_function(self.table))];
        // SAFETY: most of the words here point to HIP's code, so this is a table of functions.
        unsafe { is_called_through(slot, || _ = call()) }
    }

    fn index_of(&self, function: HipFunction) -> usize {
        function as usize - self.table.functions()[0] as usize
    }

    /// Returns the functions that this runtime has, in slots whose meaning is certain.
    pub(crate) fn functions(self, library: &Library) -> Vec<HipFunction> {
        let is_in_doubt = self.slots.len() == SLOTS_OF_6_3
            && !uses_slot(library, HipTable::Runtime.functions()[DISPUTED.start]);
        let pairs = self.table.functions().iter().zip(self.slots).enumerate();
        pairs
            .filter(|(index, (_, slot))| {
                slot.load(Acquire) != 0 && !(is_in_doubt && DISPUTED.contains(index))
            })
            .map(|(_, (&function, _))| function)
            .collect()
    }

    /// Returns how many slots follow the last one that we know.
    pub(crate) fn unknown(&self) -> usize {
        self.slots.len().saturating_sub(self.table.functions().len())
    }

    pub(crate) fn wrap(&self, function: HipFunction) {
        let slot = &self.slots[self.index_of(function)];
        WRAPPED[function as usize].store(slot.load(Acquire), Release);
        slot.store(wrapper_of(function), Release);
    }
}

fn probe_function(table: HipTable) -> HipFunction {
    match table {
        HipTable::Runtime => HipFunction::hipApiName,
        HipTable::Compiler => HipFunction::__hipRegisterFatBinary,
    }
}

/// Makes a call that has HIP fill the table, but does not initialize the runtime. It asks for the
/// name of a function that does not exist, or registers a binary that HIP refuses.
fn call_probe(table: HipTable, library: &Library) -> Option<()> {
    static NO_BINARY: [u64; 3] = [0; 3];
    let export = library.export(probe_function(table).name())?;
    let argument =
        if table == HipTable::Runtime { 0 } else { NO_BINARY.as_ptr().expose_provenance() };
    // SAFETY: both take one word, and refuse these.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(usize) -> usize>(export)(argument) };
    Some(())
}

/// Returns whether an export's machine code has the offset that its slot has in the newest layout.
fn uses_slot(library: &Library, function: HipFunction) -> bool {
    const LONGEST_EXPORT: usize = 96;
    let offset = (8 + 8 * function as u32).to_le_bytes();
    library.export(function.name()).is_some_and(|export| {
        // SAFETY: the export is in the middle of the library's code.
        let code = unsafe {
            std::slice::from_raw_parts(with_exposed_provenance::<u8>(export), LONGEST_EXPORT)
        };
        code.windows(offset.len()).any(|bytes| bytes == offset)
    })
}
