//! Makes process and thread IDs unique. Viewers assume one host, and several hosts can have the
//! same IDs.

use rustc_hash::FxHashSet;

/// Linux's IDs stay below this.
const PID_LIMIT: u64 = 1 << 22;

#[derive(Default)]
pub(crate) struct Ids {
    taken: FxHashSet<u64>,
    invented: u64,
}

impl Ids {
    /// Returns the ID itself the first time, and after that a new one that no real process can
    /// have.
    pub(crate) fn claim(&mut self, id: u64) -> u64 {
        if id < PID_LIMIT && self.taken.insert(id) {
            return id;
        }
        self.invented += 1;
        PID_LIMIT + self.invented
    }

    /// Returns whether [`Ids::claim`] would return the ID itself.
    pub(crate) fn is_free(&self, id: u64) -> bool {
        id < PID_LIMIT && !self.taken.contains(&id)
    }

    /// Returns the least ID from which on all are unused.
    pub(crate) fn next_invented(&self) -> u64 {
        PID_LIMIT + self.invented + 1
    }
}
