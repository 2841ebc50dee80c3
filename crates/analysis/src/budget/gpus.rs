//! Splits the time from a process's first GPU work to its last. A moment is busy if any of the
//! process's GPUs is.

use super::collected::Collected;
use super::idle_causes::IdleCauses;
use crate::gpu::{Coverage, Work};
use crate::scan::extent::Extent;

#[derive(Clone, Default)]
pub(crate) struct GpuTime {
    first: Option<u64>,
    /// When the work that started last was launched.
    pub(super) last_launch: u64,
    pub(super) busy: Coverage,
    pub(super) kernels: Coverage,
    /// The time of the kernels that are not RCCL's.
    pub(super) computing: Coverage,
    /// The idle time before the next work was launched. `launched` is that after it.
    pub(super) starved: u64,
    pub(super) launched: u64,
    pub(crate) causes: IdleCauses,
}

impl GpuTime {
    /// Adds work, which must come in the order of its starts.
    #[inline(always)]
    pub(crate) fn add(&mut self, work: &Work, collected: &Collected) {
        let [start, end] = [work.start, work.end].map(|moment| collected.clip(moment));
        let idle_since = self.busy.until;
        if self.first.is_none() {
            self.first = Some(start);
        } else if idle_since < start {
            let idle_until = collected.empty_until(self.last_launch, idle_since, start);
            let launch = work.launched.max(idle_since).min(idle_until);
            self.launched += idle_until - launch;
            if idle_since < launch {
                self.starved += launch - idle_since;
                self.causes.add_starved(work.tid, idle_since, launch);
            }
        }
        self.last_launch = work.launched;
        self.busy.add(start, end);
        if !work.is_copy {
            self.kernels.add(start, end);
            if !work.is_rccl {
                self.computing.add(start, end);
            }
        }
    }

    pub(crate) fn extent(&self) -> Option<Extent> {
        self.first.map(|start| Extent { start, end: self.busy.until })
    }
}
