//! Worksharing, synchronization, and the events that stand alone.

use crate::abi::{Code, Data, DispatchChunk, dispatch, endpoint, sync, work};
use crate::{region, scope, task};
use rocprof_core::{Event, FastPath, Thread, clock, interest};
use rocprof_record::{ContextSet, Op, TextRole, Ticks};
use std::ffi::{c_char, c_int};

/// Describes the scope that a callback begins, ends, or both.
#[derive(Clone, Copy)]
struct Scope<const N: usize> {
    event: Event<N>,
    /// Whether the scope cannot be inside a worksharing construct, and so ends one that is open.
    ends_worksharing: bool,
    task: *const Data,
    /// Whether this is a region's last barrier, whose end may be reported late and has no task.
    is_last_barrier: bool,
}

/// Defines a callback that does nothing, in a few instructions, while its scope is not needed.
macro_rules! scope_callback {
    ($name:ident($($parameter:ident: $type:ty),*) if $op:expr => $endpoint:ident of $scope:expr) => {
        pub(crate) extern "C" fn $name($($parameter: $type),*) {
            #[inline(never)]
            extern "C" fn slow_path($($parameter: $type),*) {
                $scope.record($endpoint);
            }

            #[inline(never)]
            extern "C" fn traced($($parameter: $type),*) {
                if Thread::if_fast_path(|thread| $scope.try_record(thread, $endpoint)).is_none() {
                    slow_path($($parameter),*);
                }
            }

            if scope::is_needed(interest($op)) {
                traced($($parameter),*);
            }
        }
    };
}

scope_callback!(
    sync_region(kind: c_int, endpoint: c_int, region: Option<&Data>, task: *const Data, code: Code)
    if Op::OMP_SYNC_REGION
    => endpoint of sync_scope(Op::OMP_SYNC_REGION, kind as u8, endpoint, region, task, code)
);

scope_callback!(
    sync_region_wait(kind: c_int, endpoint: c_int, region: Option<&Data>, task: *const Data, code: Code)
    if Op::OMP_SYNC_REGION_WAIT
    => endpoint of sync_scope(Op::OMP_SYNC_REGION_WAIT, kind as u8, endpoint, region, task, code)
);

scope_callback!(
    reduction(_kind: c_int, endpoint: c_int, _region: *const Data, task: *const Data, code: Code)
    if Op::OMP_REDUCTION => endpoint of Scope::new(Op::OMP_REDUCTION, 0, task, [code])
);

scope_callback!(
    masked(endpoint: c_int, _region: *const Data, task: *const Data, code: Code)
    if Op::OMP_MASKED => endpoint of Scope::new(Op::OMP_MASKED, 0, task, [code])
);

scope_callback!(
    work(kind: c_int, endpoint: c_int, _region: *const Data, task: *const Data, count: u64, code: Code)
    if Op::OMP_WORK => endpoint of Scope {
        ends_worksharing: is_worksharing(kind as u8),
        ..Scope::new(Op::OMP_WORK, kind as u8, task, [code, count])
    }
);

#[inline(always)]
fn sync_scope(
    op: Op,
    kind: u8,
    endpoint: c_int,
    region: Option<&Data>,
    task: *const Data,
    code: Code,
) -> Scope<1> {
    // Only the end of a region's last barrier comes without the region, and with a copy of the task.
    let is_last_barrier = region.is_none();
    let mut scope = Scope {
        ends_worksharing: !matches!(kind, sync::TASKWAIT | sync::TASKGROUP | sync::REDUCTION),
        is_last_barrier,
        ..Scope::new(op, kind, if is_last_barrier { std::ptr::null() } else { task }, [code])
    };
    if endpoint & endpoint::BEGIN != 0
        && matches!(kind, sync::BARRIER_IMPLICIT_PARALLEL | sync::BARRIER_TEAMS)
    {
        match region::code_of(region) {
            Some(of_region) => scope.event.args = [of_region],
            // Nobody would tell this thread when the region ended.
            None => scope.event.contexts = ContextSet::NONE,
        }
    }
    scope
}

impl<const N: usize> Scope<N> {
    #[inline(always)]
    fn new(op: Op, kind: u8, task: *const Data, args: [u64; N]) -> Self {
        let event = Event::new(op, interest(op), args).variant(kind);
        Self { event, ends_worksharing: false, task, is_last_barrier: false }
    }

    #[inline(always)]
    fn end_time(&self, now: impl FnOnce() -> Ticks) -> Ticks {
        if self.is_last_barrier { region::clamp_to_region_end(now) } else { now() }
    }

    /// Returns whether a worksharing construct has ended unreported: a `single` compiled by GCC, or
    /// a cancelled loop.
    #[inline(always)]
    fn finds_worksharing_open(&self, thread: &Thread) -> bool {
        let header = scope::top(thread).header();
        header.op() == Op::OMP_WORK && is_worksharing(header.variant()) && self.ends_worksharing
    }

    /// Returns whether all the threads of a team go on when this scope ends.
    #[inline(always)]
    fn releases_team(&self) -> bool {
        self.event.op == Op::OMP_SYNC_REGION && self.ends_worksharing && !self.is_last_barrier
    }

    #[inline(always)]
    fn try_record(self, thread: &mut FastPath, endpoint: c_int) -> Option<()> {
        match endpoint {
            endpoint::BEGIN if !self.finds_worksharing_open(thread) => {
                scope::try_open(thread, self.event).map(drop)
            }
            endpoint::END if !(self.releases_team() && thread.is_due_to_pack()) => {
                scope::try_close::<N>(thread, self.event.op, self.end_time(|| thread.now()))
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn record(self, endpoint: c_int) {
        let Event { op, variant, contexts, .. } = self.event;
        if endpoint & endpoint::BEGIN != 0 {
            Thread::with(contexts, |thread, contexts| {
                if self.finds_worksharing_open(thread) {
                    scope::close::<2>(thread, clock::now());
                }
                scope::open(thread, Event { contexts, ..self.event })
            });
        }
        if endpoint & endpoint::END != 0 && scope::is_inside() {
            Thread::with_own(|thread| match self.end_time(clock::now) {
                now if scope::top_is(thread, op) => {
                    scope::close::<N>(thread, now);
                    if self.releases_team() {
                        thread.pack_with_team();
                    }
                }
                now => end_out_of_order(thread, op, variant, self.task, now),
            });
        }
    }
}

#[inline(always)]
fn is_worksharing(kind: u8) -> bool {
    !matches!(kind, work::WORKSHARE | work::DISTRIBUTE | work::TASKLOOP | work::SCOPE)
}

/// Ends a scope that is not on top. A null `task` is the implicit task of a region that is over.
#[cold]
fn end_out_of_order(thread: &mut Thread, op: Op, kind: u8, task: *const Data, now: Ticks) {
    task::close_left_behind(thread, task, now);
    let Some((depth, found)) =
        scope::innermost(thread, |other| other == op || scope::is_task(other))
    else {
        return;
    };
    if found.header().op() == op {
        scope::close_above(thread, depth, now);
    } else if found.header().op() == Op::OMP_TASK
        && op == Op::OMP_SYNC_REGION
        && kind == sync::TASKGROUP
    {
        // The group began in an earlier part of an untied task, and has gone on through this one.
        let contexts = interest(op) & found.header().contexts();
        if !contexts.is_empty() {
            let correlation = thread.correlation();
            thread.span(
                Event::new(op, contexts, [found.arg(0)]).variant(kind),
                correlation,
                found.start(),
                now,
            );
        }
    }
}

pub(crate) extern "C" fn dispatch(
    _region: *const Data,
    _task: *const Data,
    kind: c_int,
    instance: u64,
) {
    #[inline(always)]
    fn describe(thread: &Thread, contexts: ContextSet, kind: u8, instance: u64) -> Event<3> {
        let chunk = std::ptr::with_exposed_provenance::<DispatchChunk>(instance as usize);
        let around = scope::top(thread);
        let code = if around.header().op() == Op::OMP_INITIAL_TASK { 0 } else { around.arg(0) };
        let args = match kind {
            dispatch::ITERATION => [code, instance, 1],
            dispatch::SECTION => [instance, 0, 1],
            dispatch::WS_LOOP_CHUNK..=dispatch::DISTRIBUTE_CHUNK => {
                // SAFETY: for these kinds the runtime passes a chunk that lasts for the call.
                unsafe { chunk.as_ref() }
                    .map_or([code, 0, 0], |chunk| [code, chunk.first, chunk.iterations])
            }
            _ => [code, 0, 0],
        };
        Event::new(Op::OMP_DISPATCH, contexts, args).variant(kind)
    }

    #[inline(never)]
    extern "C" fn slow_path(kind: u8, instance: u64) {
        Thread::with(interest(Op::OMP_DISPATCH), |thread, contexts| {
            thread.instant(describe(thread, contexts, kind, instance))
        });
    }

    let (kind, contexts) = (kind as u8, interest(Op::OMP_DISPATCH));
    let fast_path =
        |thread: &mut FastPath| thread.instant(describe(thread, contexts, kind, instance));
    if !contexts.is_empty() && Thread::if_fast_path(fast_path).is_none() {
        slow_path(kind, instance);
    }
}

pub(crate) extern "C" fn flush(_thread: *const Data, code: Code) {
    scope::instant(Op::OMP_FLUSH, 0, [code]);
}

pub(crate) extern "C" fn error(severity: c_int, message: *const c_char, length: usize, code: Code) {
    let contexts = interest(Op::OMP_ERROR);
    if contexts.is_empty() {
        return;
    }
    let (message, length) = if message.is_null() { (c"".as_ptr(), 0) } else { (message, length) };
    // SAFETY: the runtime passes that many bytes.
    let message = unsafe { std::slice::from_raw_parts(message.cast(), length) };
    Thread::with(contexts, |thread, contexts| {
        let text = thread.intern(message, TextRole::Message).unwrap_or_default();
        thread.instant(Event::new(Op::OMP_ERROR, contexts, [code, text.0]).variant(severity as u8))
    });
}
