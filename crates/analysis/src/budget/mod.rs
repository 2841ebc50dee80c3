//! Accounts for all of a run's wall time.
//!
//! Each process's time is split first. The processes are then summed, and the sum is scaled to the
//! time in which any of them ran. For ranks that run together that gives their mean, and for
//! programs that follow each other their sum.

mod collected;
mod gpus;
mod idle_causes;
mod omissions;
mod process;
mod regions;

pub(crate) use collected::Collected;
pub(crate) use gpus::GpuTime;
pub(crate) use idle_causes::{HostSpan, IdleCauses};
pub(crate) use omissions::{Omissions, is_serialized};
pub(crate) use process::ProcessTime;
pub(crate) use regions::Regions;

use crate::answers::{Budget, BudgetPart, Cause, CauseKind, CommunicationTimes, Library, Part};
use crate::communication::ByLibrary;
use crate::gpu::Coverage;
use crate::rows::{RowId, RowIds, Rows};
use crate::scan::extent::Extent;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// What a moment went to, in the most detail that the budget gives.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    StartUp,
    Kernels,
    Copies,
    Launched,
    Host(RowId),
    Untraced,
    Parallel,
    /// A process's communication, which the three uses after it replace once all ranks are known.
    Communication {
        library: Library,
        is_between_kernels: bool,
    },
    Transfer,
    Waiting,
    Unsplit,
    OutsideMpi,
    Serial,
    SerialBefore(RowId),
    AfterRegions,
    BeforeGpuWork,
    AfterGpuWork,
    Paused,
    Unknown(&'static str),
}

/// Nanoseconds by their use, summed over processes.
type Uses = BTreeMap<Use, u128>;

impl Use {
    /// Returns the use with the run's row in place of the process's.
    fn in_run(self, ids: &RowIds) -> Self {
        match self {
            Self::Host(row) => Self::Host(ids.of(row)),
            Self::SerialBefore(row) => Self::SerialBefore(ids.of(row)),
            without_row => without_row,
        }
    }

    fn describe(self, time_ns: u64, rows: &Rows) -> (Part, Cause) {
        use CauseKind::*;
        let (part, kind, name) = match self {
            Self::StartUp => (Part::StartUp, Other, ""),
            Self::Kernels => (Part::GpuBusy, Kernels, "kernels"),
            Self::Copies => (Part::GpuBusy, Copies, "copies that no kernel overlaps"),
            Self::Launched => (Part::GpuIdle, Launched, "work was launched and had not started"),
            Self::Host(row) => (Part::GpuIdle, Host, rows[row].name()),
            Self::Untraced => (Part::GpuIdle, Untraced, "the host was in code that is not traced"),
            Self::Parallel => (Part::OpenmpParallel, Other, ""),
            Self::Transfer => (Part::Communication, Transfer, "transfer"),
            Self::Waiting => (Part::Communication, Waiting, "waiting for other ranks"),
            Self::Communication { .. } | Self::Unsplit => {
                (Part::Communication, Unknown, "unfinished, or not traced on all ranks")
            }
            Self::OutsideMpi => (Part::Serial, Other, "between communications"),
            Self::Serial => (Part::Serial, Other, "with no region or GPU work before it"),
            Self::SerialBefore(row) => (Part::Serial, BeforeRegion, rows[row].name()),
            Self::AfterRegions => (Part::Serial, Other, "after the last region"),
            Self::BeforeGpuWork => (Part::Serial, Other, "before the first GPU work"),
            Self::AfterGpuWork => (Part::Serial, Other, "after the last GPU work"),
            Self::Paused => (Part::NotCollected, Paused, "paused, up to the next recorded work"),
            Self::Unknown(reason) => (Part::NotCollected, Unknown, reason),
        };
        let section = match self {
            Self::Host(row) | Self::SerialBefore(row) => Some(rows[row].section()),
            _ => None,
        };
        (part, Cause { kind, section, name: name.to_owned(), time_ns })
    }
}

/// Returns `nanos` times `part` divided by `whole`, which is not less than `part`.
#[inline(always)]
fn scaled(nanos: u64, part: u64, whole: u64) -> u64 {
    if nanos == whole {
        part.min(nanos)
    } else {
        (u128::from(nanos) * u128::from(part) / u128::from(whole.max(1))) as u64
    }
}

/// Splits the communication in the proportions that all the ranks' time in its library has.
/// Returns how much of it lay between kernels.
fn split_communication(uses: &mut Uses, times: ByLibrary<CommunicationTimes>) -> u128 {
    let mut between_kernels = 0;
    for (purpose, nanos) in std::mem::take(uses) {
        let mut add = |purpose, nanos| *uses.entry(purpose).or_default() += nanos;
        let Use::Communication { library, is_between_kernels } = purpose else {
            add(purpose, nanos);
            continue;
        };
        let CommunicationTimes { time_ns, transfer_ns, waiting_ns, .. } = times[library];
        let part =
            |part: u64| (nanos.saturating_mul(part.into()) / u128::from(time_ns.max(1))).min(nanos);
        let (transfer, both) = (part(transfer_ns), part(transfer_ns.saturating_add(waiting_ns)));
        add(Use::Transfer, transfer);
        add(Use::Waiting, both - transfer);
        add(Use::Unsplit, nanos - both);
        between_kernels += if is_between_kernels { nanos } else { 0 };
    }
    uses.retain(|_, nanos| *nanos > 0);
    between_kernels
}

#[derive(Default)]
struct Processes {
    lifetimes: Vec<Extent>,
    uses: Uses,
}

/// Holds the times of the processes that have been read so far.
#[derive(Default)]
pub(crate) struct BudgetTotals {
    /// The processes with GPU work, parallel regions or communication.
    working: Processes,
    /// The others, such as a launcher. They count only if no process has such work.
    others: Processes,
    lacks_gpu_work: bool,
    lacks_pauses: bool,
    /// The time in communication that no kernel overlapped, summed over the ranks.
    exposed_ns: u64,
    /// Whether some process may have had kernels that its trace lacks.
    lacks_kernels: bool,
}

impl BudgetTotals {
    pub(crate) fn add(&mut self, time: ProcessTime) {
        self.lacks_gpu_work |= time.gpus.extent().is_some() && time.omissions.idle_time.is_some();
        self.lacks_pauses |= time.process.catalog.collection.is_none();
        self.lacks_kernels |= time.omissions.kernels.is_some();
        self.exposed_ns = self.exposed_ns.saturating_add(time.exposed_rccl_ns);
        let (lifetime, uses, has_work) = time.split();
        let processes = if has_work { &mut self.working } else { &mut self.others };
        processes.lifetimes.push(lifetime);
        for (purpose, nanos) in uses {
            *processes.uses.entry(purpose).or_default() += nanos;
            if let Use::Communication { library: Library::Mpi, .. } = purpose {
                self.exposed_ns = self.exposed_ns.saturating_add(nanos as u64);
            }
        }
    }

    /// Adds the times of one process to those of the run.
    pub(crate) fn merge(&mut self, own: Self, ids: &RowIds) {
        let Self { working, others, lacks_gpu_work, lacks_pauses, exposed_ns, lacks_kernels } = own;
        self.exposed_ns = self.exposed_ns.saturating_add(exposed_ns);
        self.lacks_kernels |= lacks_kernels;
        self.lacks_gpu_work |= lacks_gpu_work;
        self.lacks_pauses |= lacks_pauses;
        for (all, own) in [(&mut self.working, working), (&mut self.others, others)] {
            all.lifetimes.extend(own.lifetimes);
            for (purpose, nanos) in own.uses {
                *all.uses.entry(purpose.in_run(ids)).or_default() += nanos;
            }
        }
    }

    /// Returns the ranks' time in communication that no kernel overlapped, if that is known.
    pub(crate) fn exposed_ns(&self) -> Option<u64> {
        (!self.lacks_kernels && !self.lacks_gpu_work).then_some(self.exposed_ns)
    }

    /// Returns the budget, with at most `top` rows of any section as the causes of one part.
    pub(crate) fn answers(
        self,
        rows: &Rows,
        communication: ByLibrary<CommunicationTimes>,
        top: usize,
    ) -> Budget {
        let Processes { mut lifetimes, mut uses } =
            if self.working.lifetimes.is_empty() { self.others } else { self.working };
        let between_kernels = split_communication(&mut uses, communication);
        lifetimes.sort_by_key(|life| life.start);
        let mut running = Coverage::default();
        lifetimes.iter().for_each(|life| running.add(life.start, life.end));
        let wall_ns = lifetimes.first().map_or(0, |first| running.until - first.start);
        let scale = running.nanos as f64 / uses.values().sum::<u128>().max(1) as f64;

        // Scaling the running total keeps the rounding errors from adding up.
        let (mut parts, count) = (BTreeMap::<Part, Vec<Cause>>::new(), uses.len());
        let (mut total, mut reached) = (0, 0);
        let scale_next = |(index, (purpose, nanos)): (usize, (Use, u128))| {
            total += nanos;
            let next = if index + 1 == count { u64::MAX } else { (total as f64 * scale) as u64 };
            let next = next.min(running.nanos);
            (purpose, next - std::mem::replace(&mut reached, next))
        };
        let between = (Use::Unknown("no traced process was running"), wall_ns - running.nanos);
        for (purpose, nanos) in uses.into_iter().enumerate().map(scale_next).chain([between]) {
            if nanos > 0 {
                let (part, cause) = purpose.describe(nanos, rows);
                parts.entry(part).or_default().push(cause);
            }
        }
        Budget {
            wall_ns,
            processes: lifetimes.len(),
            parts: parts.into_iter().map(|(part, causes)| sum_up(part, causes, top)).collect(),
            scale,
            communication_between_kernels_ns: (between_kernels as f64 * scale) as u64,
            has_all_gpu_work: !self.lacks_gpu_work,
            knows_pauses: !self.lacks_pauses,
        }
    }
}

/// Sorts the causes of a part, and sums the rows after the first `top` as one.
fn sum_up(part: Part, mut causes: Vec<Cause>, top: usize) -> BudgetPart {
    let time_ns = causes.iter().map(|cause| cause.time_ns).sum();
    causes.sort_by_key(|cause| Reverse(cause.time_ns));
    let mut rows = 0;
    let is_beyond_top = |cause: &mut Cause| {
        rows += usize::from(cause.section.is_some());
        cause.section.is_some() && rows > top.max(1)
    };
    let rest: Vec<_> = causes.extract_if(.., is_beyond_top).map(|cause| cause.time_ns).collect();
    if !rest.is_empty() {
        let name = format!("{} more; see --top", rest.len());
        causes.push(Cause {
            kind: CauseKind::Other,
            section: None,
            name,
            time_ns: rest.iter().sum(),
        });
    }
    causes.retain(|cause| !cause.name.is_empty() || cause.section.is_some());
    BudgetPart { part, time_ns, causes }
}
