//! Sums samples by their stacks, for the report's flame graphs.

use crate::answers::SampledStacks;
use crate::flame::{BoxKind, CUT};
use parking_lot::Mutex;
use rocprof_symbols::{Frame, Symbols};
use rocprof_trace::{Error, Process, SampleEntry, SampledStack, ThreadState};
use rustc_hash::FxHashMap;

/// At this many distinct stacks, they are resolved and forgotten.
const MAX_PENDING: usize = 1 << 16;

/// Nanoseconds by state and stack.
type Pending = FxHashMap<(ThreadState, SampledStack), u64>;

/// Returns the time under each path of calls in a process's samples.
pub(super) fn of(process: &Process, symbols: &Mutex<Symbols>) -> Result<SampledStacks, Error> {
    let (mut graphs, mut pending) = (SampledStacks::default(), Pending::default());
    process.for_each_sample(|entry| {
        if let SampleEntry::Sample(sample) = entry {
            let total = pending.entry((sample.state, sample.stack)).or_default();
            *total = total.saturating_add(sample.weight);
        }
        if pending.len() == MAX_PENDING {
            graphs.resolve(&mut pending, symbols);
        }
        Ok::<(), Error>(())
    })?;
    graphs.resolve(&mut pending, symbols);
    Ok(graphs)
}

impl SampledStacks {
    /// Keeps a library's inner frames too, since the time may be spent in any of them.
    fn resolve(&mut self, pending: &mut Pending, symbols: &Mutex<Symbols>) {
        let label = |frame: &Frame| {
            let kind = if frame.is_own() { BoxKind::Own } else { BoxKind::Library };
            (frame.sampled_name().into(), kind)
        };
        for ((state, stack), nanos) in pending.drain() {
            let stack = symbols.lock().sampled_stack(stack);
            let cut = stack.is_cut.then(|| (CUT.into(), BoxKind::Library));
            let mut path = Vec::from_iter(cut.into_iter().chain(stack.frames.iter().map(label)));
            // The frames of a stripped library all have one name.
            path.dedup_by(|one, other| one == other && one.1 == BoxKind::Library);
            match state {
                ThreadState::Blocked => self.blocked.add(path, nanos),
                _ => self.running.add(path, nanos),
            }
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.running.merge(other.running);
        self.blocked.merge(other.blocked);
    }
}
