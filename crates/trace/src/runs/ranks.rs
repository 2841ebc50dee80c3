//! Finds out how many ranks a run had, and which of them have left no trace.

use crate::text::printable;
use crate::{Metadata, Trace};
use rocprof_settings::Numbers;

const LIST_CHARS: usize = 200;

impl Metadata {
    /// Returns the number of ranks in the run of these processes, or `None` if none is a rank. If
    /// the job's launcher did not give the number, it counts the ranks that are there.
    pub fn ranks_in<'a>(processes: impl Iterator<Item = &'a Self> + Clone) -> Option<u64> {
        let seen = Numbers::of(processes.clone().filter_map(|process| process.rank))?;
        let given = processes.filter_map(|process| process.run.ranks).max();
        Some(seen.count().max(given.unwrap_or(0).into()))
    }
}

impl Trace {
    /// Sets [`Trace::missing_ranks`]. Call it only for a trace that should have a whole job, and
    /// before [`Trace::select`].
    pub fn find_missing_ranks(&mut self) {
        let processes = || self.processes.iter().map(|process| &process.metadata);
        // Where launchers nest, as with torchrun under srun, the inner one has more ranks.
        let Some(innermost) = processes().max_by_key(|process| process.run.ranks) else { return };
        let Some(size) = innermost.run.ranks else { return };
        let peers = processes().filter(|process| process.run.ranks == Some(size));
        let present = Numbers::of(peers.filter_map(|process| process.rank));
        // A launcher that no variable has told of its peers has the trace of its own rank alone.
        let is_alone = present.as_ref().is_some_and(|present| present.count() == 1);
        if is_alone && !innermost.has_rank_of_launcher() {
            return;
        }
        let traced = innermost.run.traced_ranks.as_deref().unwrap_or("0-").parse::<Numbers>();
        let expected = traced.ok().and_then(|traced| traced.below(size.into()));
        self.missing_ranks = expected.zip(present).and_then(|(all, seen)| all.without(&seen));
    }

    /// Returns the warning about the ranks that have left no trace, if there are any.
    pub fn warning_of_missing_ranks(&self) -> Option<String> {
        let missing = self.missing_ranks.as_ref()?;
        let (noun, pronoun) = if missing.count() == 1 { ("rank", "it") } else { ("ranks", "they") };
        Some(format!(
            "there is no trace of {noun} {}: {pronoun} recorded nothing, ran without the profiler, \
             or wrote to another directory",
            printable(&missing.to_string(), LIST_CHARS)
        ))
    }
}
