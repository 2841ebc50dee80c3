//! Limits the number of names that statistics keep apart, since a program may never repeat one.
//!
//! The tracer's totals, the summary and the exports' statistics all apply this one limit, so that
//! they agree on a trace.

use rocprof_record::{Kind, Operation};
use rustc_hash::FxHashSet;

/// The name of the row that sums all names beyond the limit.
pub const OTHER_NAMES: &str = "(other names)";

/// Decides which names get a row of their own: those that come first.
#[derive(Clone, Default)]
pub struct NameLimit {
    /// The shape and the text of each marker. They have a limit of their own, so that numbered
    /// markers cannot crowd out the program's kernels and its code.
    markers: FxHashSet<(u8, u64)>,
    others: FxHashSet<(u8, u64)>,
}

impl NameLimit {
    /// The most names of marks and ranges. The traced program's memory holds their totals.
    pub const MARKERS: usize = 8192;
    /// The most names of kernels and of places in the code.
    pub const OTHERS: usize = 65_536;

    /// Returns whether a name has a row of its own, and gives it one if there is room. `name` is
    /// any number that identifies the name among those of the operation.
    pub fn admits(&mut self, operation: &Operation, name: u64) -> bool {
        let (names, limit) = match operation.kind {
            Kind::Marker => (&mut self.markers, Self::MARKERS),
            _ => (&mut self.others, Self::OTHERS),
        };
        // Unlike an operation's number, its shape is the same in traces of any release.
        let key = (operation.shape as u8, name);
        if names.len() < limit {
            names.insert(key);
            return true;
        }
        names.contains(&key)
    }
}
