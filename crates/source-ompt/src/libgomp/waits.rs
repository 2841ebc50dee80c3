//! Barriers, and waits for tasks.

use super::call::Call;
use crate::abi::{Code, Data, TASK_IMPLICIT, endpoint, sync};
use crate::work::{sync_region, sync_region_wait};
use crate::{region, scope};
use rocprof_core::{Event, FastPath, Thread, clock, interest};
use rocprof_record::Op;
use std::ffi::c_int;
use std::ptr::null;

/// Says which of its two scopes a wait has opened. The second is inside the first.
#[derive(Clone, Copy, Default)]
pub(super) struct Wait {
    has_sync_region: bool,
    has_wait: bool,
}

impl Wait {
    #[inline(always)]
    fn begin(kind: u8, region: &Data, code: Code) -> Self {
        let [has_sync_region, has_wait] =
            [Op::OMP_SYNC_REGION, Op::OMP_SYNC_REGION_WAIT].map(|op| !interest(op).is_empty());
        if has_sync_region {
            sync_region(c_int::from(kind), endpoint::BEGIN, Some(region), region, code);
        }
        if has_wait {
            sync_region_wait(c_int::from(kind), endpoint::BEGIN, Some(region), region, code);
        }
        Self { has_sync_region, has_wait }
    }

    #[inline(always)]
    fn end(self, kind: u8, region: Option<&Data>) {
        let task = region.map_or(null(), std::ptr::from_ref);
        if self.has_wait {
            sync_region_wait(c_int::from(kind), endpoint::END, region, task, 0);
        }
        if self.has_sync_region {
            sync_region(c_int::from(kind), endpoint::END, region, task, 0);
        }
    }

    /// Enters the barrier that ends a region.
    #[inline(always)]
    pub(super) fn begin_last(region: &Data) -> Self {
        Self::begin(sync::BARRIER_IMPLICIT_PARALLEL, region, 0)
    }

    /// Leaves that barrier and the thread's implicit task, and on the primary thread the region too.
    /// They all end at one time, which for a worker is the one that the primary thread has left.
    #[inline(always)]
    pub(super) fn end_part(mut self, is_primary: bool) {
        let (mut has_task, mut has_region) = (true, is_primary);
        let mut end_each = |thread: &mut FastPath| {
            let now = region::clamp_to_region_end(|| thread.now());
            if self.has_wait {
                scope::try_close::<1>(thread, Op::OMP_SYNC_REGION_WAIT, now)?;
                self.has_wait = false;
            }
            if self.has_sync_region {
                scope::try_close::<1>(thread, Op::OMP_SYNC_REGION, now)?;
                self.has_sync_region = false;
            }
            region::try_end_task(thread, now)?;
            has_task = false;
            if has_region {
                scope::try_close::<4>(thread, Op::OMP_PARALLEL, now)?;
                has_region = false;
            }
            Some(())
        };
        // The fast path may stop after any of them.
        if Thread::if_fast_path(|thread| Some(end_each(thread))).flatten().is_none() {
            self.end_rest_of_part(has_task, has_region);
        }
    }

    #[inline(never)]
    fn end_rest_of_part(self, has_task: bool, has_region: bool) {
        self.end(sync::BARRIER_IMPLICIT_PARALLEL, None);
        if has_task {
            region::implicit_task(endpoint::END, None, null(), 0, 0, TASK_IMPLICIT);
        }
        if has_region {
            region::parallel_end(null(), null(), 0, 0);
        }
    }

    /// Runs `work` as a wait. The tasks that the thread runs meanwhile are scopes inside it.
    #[inline(always)]
    pub(super) fn around<R>(kind: u8, code: Code, work: impl FnOnce() -> R) -> R {
        // Only the barrier that ends a region needs to know the region or the task.
        let unknown = Data::new(0);
        let wait = Self::begin(kind, &unknown, code);
        let result = work();
        wait.end(kind, Some(&unknown));
        result
    }
}

pub(super) extern "C-unwind" fn wait(call: Call) -> usize {
    Wait::around(call.kind(), call.code(), || call.pass_on::<1>())
}

/// Wraps the start of a `single copyprivate`. All threads but one wait there for the values, and
/// only the result tells which, so the wait is recorded afterwards.
pub(super) extern "C-unwind" fn await_copy(call: Call) -> usize {
    let ops = [Op::OMP_SYNC_REGION_WAIT, Op::OMP_SYNC_REGION].map(|op| (op, interest(op)));
    if ops.iter().all(|(_, contexts)| contexts.is_empty()) {
        return call.pass_on::<0>();
    }
    let (code, start) = (call.code(), Thread::with_own(|_| clock::now()));
    let values = call.pass_on::<0>();
    if let Some(start) = start.filter(|_| values != 0) {
        let end = clock::now();
        for (op, contexts) in ops {
            Thread::with(contexts, |thread, contexts| {
                if !contexts.is_empty() {
                    let event = Event::new(op, contexts, [code]).variant(call.kind());
                    let correlation = thread.correlation();
                    thread.span(event, correlation, start, end);
                }
            });
        }
    }
    values
}
