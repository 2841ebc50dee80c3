//! Finds what a process's events leave out, apart from its pauses, and so which times are unknown.

use rocprof_record::{Kind, Loss, Losses};
use rocprof_trace::{Keep, Process};

/// If more than one record in this many was dropped, the rest do not show when nothing ran.
const TOO_MANY_DROPPED: u64 = 100;

const FILTERED: &str = "the filter of this summary leaves work out";
const DROPPED: &str = "records were dropped";

/// Holds, for each sort of time that cannot be known, the reason why.
#[derive(Clone, Copy)]
pub(crate) struct Omissions {
    /// Why kernels may have run where the trace has none.
    pub(super) kernels: Option<&'static str>,
    /// Why the time between two pieces of GPU work is not idle time of the program's own.
    pub(crate) idle_time: Option<&'static str>,
    /// Why parallel regions may have run where the trace has none.
    pub(super) regions: Option<&'static str>,
    /// Why the time before the first GPU work or region is unknown.
    pub(super) beginning: Option<&'static str>,
    /// Whether the gaps are worth listing. They are if the user has only chosen kinds or names,
    /// since the figures of each GPU then describe the chosen records.
    pub(crate) has_gaps: bool,
}

/// Returns whether the process collected hardware counters, for which each kernel runs alone.
pub(crate) fn is_serialized(process: &Process) -> bool {
    process.has_counts() || process.catalog.losses.of(Loss::NotCounted) > 0
}

fn first_that_holds<const N: usize>(reasons: [(bool, &'static str); N]) -> Option<&'static str> {
    reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}

impl Omissions {
    /// `lacks_gpu_work` says whether launches lack their kernels, or much work lacks its times.
    pub(crate) fn of(
        process: &Process,
        records: u64,
        losses: &Losses,
        uses_gpu: bool,
        lacks_gpu_work: bool,
    ) -> Self {
        let (metadata, collection) = (&process.metadata, process.catalog.collection);
        let [has_kernels, has_copies, has_regions] = match collection {
            Some(it) => [it.has_kernels, it.has_copies, it.has_regions],
            None => [Kind::Kernel, Kind::Copy, Kind::Ompt].map(|it| metadata.kinds.contains(&it)),
        };
        let harmless = losses.of(Loss::NotCounted).saturating_add(losses.of(Loss::OnlyInTotals));
        let has_drops = losses.total().saturating_sub(harmless) > records / TOO_MANY_DROPPED;
        let incomplete = first_that_holds([
            (lacks_gpu_work, "kernels or their times are missing"),
            (collection.is_some_and(|it| it.filters_kernels), "only some kernels were traced"),
            (has_drops, DROPPED),
        ]);
        let unchosen = first_that_holds([
            (!has_kernels, "kernels were not traced"),
            (!process.keeps_all_of(Kind::Kernel), FILTERED),
        ]);
        let kernels = incomplete.or(unchosen).filter(|_| uses_gpu);
        let between_kernels = first_that_holds([
            (is_serialized(process), "counting made the kernels run one at a time"),
            (!has_copies, "no kernel ran, and copies were not traced"),
            (!process.keeps_all_of(Kind::Copy), FILTERED),
        ]);
        let has_only_totals = metadata.keeps == Keep::Totals;
        let has_totals = !process.catalog.totals.is_empty();
        Self {
            kernels,
            idle_time: kernels.or(between_kernels),
            regions: first_that_holds([
                (has_drops, DROPPED),
                (!has_regions, "OpenMP regions were not traced"),
                (!process.keeps_all_of(Kind::Ompt), FILTERED),
            ]),
            beginning: first_that_holds([
                (has_only_totals || has_totals, "its records are only in totals"),
                (metadata.earlier_events > 0, "its records were not kept"),
                (metadata.begins_midway(), "work from before the trace may still have run"),
            ]),
            has_gaps: incomplete.is_none() && !is_serialized(process),
        }
    }
}
