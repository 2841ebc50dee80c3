//! Resolves the stacks of a pass's events, and keeps the latest ones.

use rocprof_record::StackId;
use rocprof_symbols::{Stack, Symbols};
use rustc_hash::FxHashMap;

/// At this many stacks, they are forgotten.
const MAX_STACKS: usize = 1 << 12;

#[derive(Default)]
pub(super) struct Stacks(FxHashMap<StackId, Option<Stack>>);

impl Stacks {
    /// Returns a stack with its ID, or `None` if the trace lacks it.
    #[inline(never)]
    pub(super) fn get(&mut self, id: StackId, symbols: &mut Symbols) -> Option<(StackId, &Stack)> {
        if self.0.len() >= MAX_STACKS {
            self.0.clear();
        }
        Some((id, self.0.entry(id).or_insert_with(|| symbols.stack(id)).as_ref()?))
    }
}
