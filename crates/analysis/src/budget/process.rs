//! Splits the wall time of one process, so that each moment goes to one use.

use super::collected::Collected;
use super::gpus::GpuTime;
use super::omissions::Omissions;
use super::regions::{HostTime, Regions};
use super::{Use, Uses, scaled};
use crate::answers::{Library, sum};
use crate::rows::RowId;
use crate::scan::extent::Extent;
use rocprof_record::Wait;
use rocprof_trace::Process;
use rustc_hash::{FxHashMap, FxHashSet};

const WINDOW: &str = "the work around it is outside the window of time";

/// Holds what the pass over one process has found.
pub(crate) struct ProcessTime<'a> {
    pub(crate) process: &'a Process,
    /// The time from its first event to its last.
    pub(crate) events: Extent,
    pub(crate) collected: &'a Collected,
    pub(crate) omissions: Omissions,
    pub(crate) gpus: GpuTime,
    pub(crate) regions: Regions,
    pub(crate) has_unfinished_gpu_work: bool,
    /// The rows of the MPI calls that communicate or wait.
    pub(crate) mpi_rows: FxHashSet<RowId>,
    /// When it had initialized MPI.
    pub(crate) initialized: Option<u64>,
    /// The time in which RCCL's kernels were the only ones on a GPU, summed over its GPUs.
    pub(crate) exposed_rccl_ns: u64,
}

/// Hands out a process's time, and never more than it has.
struct Split {
    uses: Uses,
    left: u64,
}

impl Split {
    /// Gives time to a use or, if there is a reason why it is not known to be that, to the reason.
    fn add(&mut self, purpose: Use, nanos: u64, doubt: Option<&'static str>) {
        let nanos = nanos.min(self.left);
        self.left -= nanos;
        if nanos > 0 {
            *self.uses.entry(doubt.map_or(purpose, Use::Unknown)).or_default() += u128::from(nanos);
        }
    }

    /// Gives `whole` to some rows, and what they leave of it to `rest`. Merged stretches can make
    /// the rows' times a little too long, and they are then shortened to fit.
    fn add_rows(
        &mut self,
        (rows, of_row): (FxHashMap<RowId, u64>, impl Fn(RowId) -> Use),
        rest: Use,
        whole: u64,
        doubt: Option<&'static str>,
    ) {
        let (total, mut left) = (sum(rows.values().copied()).max(whole), whole);
        for (row, nanos) in rows {
            let nanos = scaled(nanos, whole, total).min(left);
            left -= nanos;
            self.add(of_row(row), nanos, doubt);
        }
        self.add(rest, left, doubt);
    }
}

impl ProcessTime<'_> {
    /// Returns the time from the library's loading to the process's exit, as far as it is known.
    fn lifetime(&self) -> Extent {
        let (catalog, mut life) = (&self.process.catalog, self.events);
        if let Some(last) = catalog.timeline.last().filter(|_| catalog.collection.is_some()) {
            // The last clock reading comes after our own wait for storage.
            let exit = last.nanos.0.saturating_sub(catalog.waits.of(Wait::Exit).nanos);
            life.add(self.process.loaded().map_or(life.start, |moment| moment.0), exit);
        }
        life
    }

    /// Returns the part of the lifetime that is in the window, its uses, and whether the process
    /// had GPU work, parallel regions or communication.
    pub(super) fn split(mut self) -> (Extent, Uses, bool) {
        let (collected, omissions, whole_life) = (self.collected, self.omissions, self.lifetime());
        let [start, end] = [whole_life.start, whole_life.end].map(|moment| collected.clip(moment));
        let mut split = Split { uses: Uses::new(), left: end - start };
        let (on_gpus, has_stretches) =
            (self.gpus.extent(), self.regions.merge_overlapping(collected).is_some());
        let on_host = omissions.kernels.or(omissions.regions);
        let first = on_gpus.map(|work| work.start).into_iter().chain(self.regions.first).min();
        let in_mpi = |from, to| self.regions.split(from, to, collected).communication;
        let head = |first: u64| {
            let until = collected.empty_until(start, start, first);
            until.saturating_sub(start).saturating_sub(in_mpi(start, until))
        };
        let Extent { start: gpus_start, end: gpus_end } =
            on_gpus.unwrap_or(Extent { start: end, end });
        let outside_gpu_work = in_mpi(start, gpus_start) + in_mpi(gpus_end, end);
        let in_mpi_alone = Use::Communication { library: Library::Mpi, is_between_kernels: false };
        split.add(in_mpi_alone, outside_gpu_work, omissions.kernels);
        let [cuts_start, cuts_end] = [start > whole_life.start, end < whole_life.end];

        match (first, on_gpus) {
            (None, _) if has_stretches => {
                let doubt = omissions.beginning.or(on_host);
                let ready = self.initialized.map_or(start, |moment| moment.max(start).min(end));
                split.add(Use::StartUp, head(ready), doubt);
                split.add(Use::OutsideMpi, self.regions.split(ready, end, collected).serial, doubt);
            }
            (None, _) => {
                let unpaused = end - start - collected.paused(start, end);
                split.add(Use::Serial, unpaused, omissions.beginning.or(on_host));
            }
            (Some(first), None) => {
                let purpose = if cuts_start { Use::Serial } else { Use::StartUp };
                split.add(purpose, head(first), omissions.beginning.or(on_host));
                let HostTime { parallel, serial, .. } = self.regions.split(first, end, collected);
                split.add(Use::Parallel, parallel, None);
                let before = self.regions.serial_before(collected);
                split.add_rows((before, Use::SerialBefore), Use::AfterRegions, serial, on_host);
            }
            (Some(first), Some(on_gpus)) => {
                let cut = cuts_start.then_some(WINDOW);
                split.add(
                    Use::StartUp,
                    head(first),
                    omissions.beginning.or(omissions.kernels).or(cut),
                );
                let before = self.regions.split(first, on_gpus.start, collected);
                split.add(
                    Use::BeforeGpuWork,
                    before.serial,
                    omissions.beginning.or(on_host).or(cut),
                );

                let GpuTime {
                    busy,
                    kernels,
                    computing,
                    starved,
                    launched,
                    last_launch,
                    causes,
                    ..
                } = self.gpus;
                let communication =
                    |library| Use::Communication { library, is_between_kernels: true };
                // A kernel that the trace lacks may have overlapped RCCL's.
                let computing = if omissions.kernels.is_some() { kernels } else { computing };
                split.add(Use::Kernels, computing.nanos, None);
                let in_rccl = kernels.nanos.saturating_sub(computing.nanos);
                split.add(communication(Library::Rccl), in_rccl, None);
                split.add(Use::Copies, busy.nanos.saturating_sub(kernels.nanos), None);
                split.add(Use::Launched, launched, omissions.idle_time);
                let in_host = causes.finish();
                let of_row = |row| match self.mpi_rows.contains(&row) {
                    true => communication(Library::Mpi),
                    false => Use::Host(row),
                };
                split.add_rows((in_host, of_row), Use::Untraced, starved, omissions.idle_time);

                let after = self.regions.split(on_gpus.end, end, collected);
                split.add(Use::Parallel, before.parallel + after.parallel, None);
                let unfinished =
                    self.has_unfinished_gpu_work.then_some("GPU work had not finished");
                // Work that was launched in a pause may have run after all that was recorded.
                if collected.paused(last_launch, on_gpus.end) == 0 {
                    let doubt = on_host.or(unfinished).or(cuts_end.then_some(WINDOW));
                    split.add(Use::AfterGpuWork, after.serial, doubt);
                }
            }
        }
        split.add(Use::Paused, split.left, None);
        (Extent { start, end }, split.uses, first.is_some() || has_stretches)
    }
}
