//! The values of the `taskwait depend`s in progress on this thread.
//!
//! libomp has one `ompt_data_t` for them all, and aborts if it is not zero when one begins inside
//! another. So their values are kept here.

use super::address;
use crate::abi::Data;
use rocprof_os::fast_local;
use std::cell::Cell;

pub(super) struct Taskwaits {
    data_address: Cell<u64>,
    depth: Cell<usize>,
    /// The values by depth. Only the innermost four are kept.
    values: [Cell<u64>; 4],
}

fast_local!(fn own_taskwaits() -> &Taskwaits);

#[inline(always)]
pub(super) fn taskwaits() -> &'static Taskwaits {
    own_taskwaits()
}

impl Taskwaits {
    fn innermost(&self) -> &Cell<u64> {
        &self.values[self.depth.get() % self.values.len()]
    }

    #[cold]
    pub(super) fn begin(&self, task: Option<&Data>, value: u64) {
        self.data_address.set(address(task));
        self.depth.update(|depth| depth.wrapping_add(1));
        self.innermost().set(value);
    }

    pub(super) fn end(&self) {
        self.innermost().set(0);
        self.depth.update(|depth| depth.wrapping_sub(1));
    }

    pub(super) fn value_of(&self, task: Option<&Data>) -> u64 {
        if address(task) == self.data_address.get() { self.innermost().get() } else { 0 }
    }
}
