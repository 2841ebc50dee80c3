//! Finds each function's slot in a runtime's tables, and puts our functions there.
//!
//! AMD has inserted slots without changing a table's version, so its size tells the layout.

use crate::calls::{HsaTable, REAL, SLOT_POSITIONS, SlotPosition, WRAPPED, wrapper_of};
use hsa_sys::ApiTableVersion;
use rocprof_record::HsaFunction;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

type Slot = AtomicPtr<()>;

/// The slots that AMD inserted into the extension table, each with the table's slot count from then
/// on.
const INSERTED: [(RangeInclusive<usize>, usize); 2] = [(49..=51, 51), (16..=17, 55)];

/// An extension that is not installed has size zero, and yet a slot for each of its first
/// functions, which the runtime fills with one that fails.
const SLOTS_WHEN_ABSENT: [(HsaTable, usize); 2] =
    [(HsaTable::FinalizerExt, 6), (HsaTable::ImageExt, 13)];

impl SlotPosition {
    /// Returns the function's index in a table of that many slots, if it is there.
    fn index_among(self, slots: usize) -> Option<usize> {
        let mut index = self.slot;
        for (inserted, _) in
            INSERTED.iter().filter(|(_, since)| self.table == HsaTable::AmdExt && slots < *since)
        {
            if inserted.contains(&self.slot) {
                return None;
            }
            index -= inserted.clone().filter(|&slot| slot < self.slot).count();
        }
        (index < slots).then_some(index)
    }
}

/// Returns the slots that follow a table's version.
///
/// # Safety
/// `table` is null, or a table that stays in place.
unsafe fn slots_of(table: *const ApiTableVersion, when_absent: usize) -> &'static [Slot] {
    // SAFETY: the caller's promise, and a table's minor version is its size in bytes.
    unsafe {
        let Some(version) = table.as_ref() else { return &[] };
        let bytes = (version.minor_id as usize).checked_sub(size_of::<ApiTableVersion>());
        std::slice::from_raw_parts(
            table.add(1).cast(),
            bytes.map_or(when_absent, |bytes| bytes / 8),
        )
    }
}

/// The tables of one runtime.
#[derive(Clone, Copy)]
pub(crate) struct Tables {
    functions: [&'static [Slot]; 4],
    /// The callbacks through which the runtime reports events to a tool. It is empty before ROCm
    /// 6.1.
    pub(crate) tool_events: &'static [Slot],
}

impl Tables {
    /// # Safety
    /// `root` is the `HsaApiTable` of a runtime that stays loaded while the result is used.
    pub(crate) unsafe fn new(root: *const ApiTableVersion) -> Self {
        // SAFETY: the caller's promise; the root's slots point at the tables.
        let root = unsafe { slots_of(root, 0) };
        let table_at = |index: usize, when_absent| {
            let pointer = root.get(index).map_or(std::ptr::null_mut(), |slot| slot.load(Acquire));
            // SAFETY: as above.
            unsafe { slots_of(pointer.cast(), when_absent) }
        };
        let functions =
            [HsaTable::CoreApi, HsaTable::AmdExt, HsaTable::FinalizerExt, HsaTable::ImageExt].map(
                |table| {
                    let absent = SLOTS_WHEN_ABSENT.iter().find(|absent| absent.0 == table);
                    table_at(table as usize, absent.map_or(0, |absent| absent.1))
                },
            );
        Self { functions, tool_events: table_at(functions.len(), 0) }
    }

    /// Returns a function's slot, or `None` if this runtime lacks the function.
    pub(crate) fn slot(&self, function: HsaFunction) -> Option<&'static Slot> {
        let place = SLOT_POSITIONS[function as usize];
        let slots = self.functions[place.table as usize];
        Some(&slots[place.index_among(slots.len())?]).filter(|slot| !slot.load(Acquire).is_null())
    }

    pub(crate) fn function_count(&self) -> usize {
        HsaFunction::ALL.iter().filter_map(|&function| self.slot(function)).count()
    }

    /// Returns how many slots follow the last ones that we know.
    pub(crate) fn unknown_slots(&self) -> usize {
        let known = |table: usize| {
            SLOT_POSITIONS.iter().filter(|place| place.table as usize == table).count()
        };
        self.functions
            .iter()
            .enumerate()
            .map(|(table, slots)| slots.len().saturating_sub(known(table)))
            .sum()
    }
}

/// What we have done to one function's slot.
#[derive(Clone)]
pub(crate) struct Patch {
    function: HsaFunction,
    slot: &'static Slot,
    is_hooked: bool,
    is_wrapped: bool,
}

impl Patch {
    pub(crate) fn new(function: HsaFunction, slot: &'static Slot) -> Self {
        REAL[function as usize].store(slot.load(Acquire), Release);
        Self { function, slot, is_hooked: false, is_wrapped: false }
    }

    /// Puts a hook in place. It goes inside the wrapper, whichever of the two is added first.
    pub(crate) fn hook(&mut self, hook: *mut ()) {
        if !std::mem::replace(&mut self.is_hooked, true) {
            let link = if self.is_wrapped { &WRAPPED[self.function as usize] } else { self.slot };
            REAL[self.function as usize].store(link.load(Acquire), Release);
            link.store(hook, Release);
        }
    }

    pub(crate) fn wrap(&mut self) {
        // A table can reach us more than once.
        let is_in_place = self.slot.load(Acquire) == wrapper_of(self.function);
        if !std::mem::replace(&mut self.is_wrapped, true) && !is_in_place {
            WRAPPED[self.function as usize].store(self.slot.load(Acquire), Release);
            self.slot.store(wrapper_of(self.function), Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use HsaFunction::*;

    /// Slot counts and indices from the headers of ROCm 5.4, 5.5, 5.6 and 7.2.
    #[test]
    fn each_layout_of_the_extension_table_is_told_by_its_size() {
        let indices = |function: HsaFunction| {
            [48, 51, 55, 76].map(|slots| SLOT_POSITIONS[function as usize].index_among(slots))
        };
        assert_eq!(indices(hsa_amd_memory_async_copy), [Some(15); 4]);
        assert_eq!(indices(hsa_amd_memory_async_copy_on_engine), [None, None, Some(16), Some(16)]);
        assert_eq!(indices(hsa_amd_queue_intercept_create), [35, 35, 37, 37].map(Some));
        assert_eq!(indices(hsa_amd_spm_acquire), [None, Some(47), Some(49), Some(49)]);
        assert_eq!(indices(hsa_amd_queue_cu_get_mask), [47, 50, 52, 52].map(Some));
        assert_eq!(indices(hsa_amd_portable_export_dmabuf), [None, None, Some(53), Some(53)]);
        assert_eq!(indices(hsa_amd_counted_queue_acquire), [None; 4]);
    }
}
