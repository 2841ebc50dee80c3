//! Worksharing, synchronization, and the events that stand alone.

use crate::abi::{Code, Data, DispatchChunk, dispatch, endpoint, sync, work};
use crate::{region, scope, task};
use rocprof_core::{Event, Thread, clock, interest};
use rocprof_record::{ContextSet, Op, TextRole, Ticks};
use std::ffi::{c_char, c_int};

/// The arguments that all these scopes' callbacks share.
#[derive(Clone, Copy)]
struct Place<'a> {
    region: Option<&'a Data>,
    task: *const Data,
    code: Code,
}

/// Defines a callback that does nothing, in a few instructions, while its scope is not needed.
macro_rules! scope_callback {
    ($name:ident($($parameter:ident: $type:ty),*) if $op:expr => $body:expr) => {
        pub(crate) extern "C" fn $name($($parameter: $type),*) {
            #[inline(never)]
            extern "C" fn traced($($parameter: $type),*) {
                $body
            }

            if scope::is_needed(interest($op)) {
                traced($($parameter),*);
            }
        }
    };
}

scope_callback!(
    sync_region(kind: c_int, endpoint: c_int, region: Option<&Data>, task: *const Data, code: Code)
    if Op::OMP_SYNC_REGION => sync_scope(Op::OMP_SYNC_REGION, kind as u8, endpoint, Place { region, task, code })
);

scope_callback!(
    sync_region_wait(kind: c_int, endpoint: c_int, region: Option<&Data>, task: *const Data, code: Code)
    if Op::OMP_SYNC_REGION_WAIT => sync_scope(Op::OMP_SYNC_REGION_WAIT, kind as u8, endpoint, Place { region, task, code })
);

scope_callback!(
    reduction(_kind: c_int, endpoint: c_int, _region: *const Data, task: *const Data, code: Code)
    if Op::OMP_REDUCTION => plain_scope(Op::OMP_REDUCTION, endpoint, task, code)
);

scope_callback!(
    masked(endpoint: c_int, _region: *const Data, task: *const Data, code: Code)
    if Op::OMP_MASKED => plain_scope(Op::OMP_MASKED, endpoint, task, code)
);

scope_callback!(
    work(kind: c_int, endpoint: c_int, _region: *const Data, task: *const Data, count: u64, code: Code)
    if Op::OMP_WORK => {
        if endpoint & endpoint::BEGIN != 0 {
            Thread::with(interest(Op::OMP_WORK), |thread, contexts| {
                if is_worksharing(kind as u8) {
                    close_worksharing(thread);
                }
                scope::open(thread, Event::new(Op::OMP_WORK, contexts, [code, count]).variant(kind as u8))
            });
        }
        if endpoint & endpoint::END != 0 {
            end::<2>(Op::OMP_WORK, kind as u8, task, clock::now);
        }
    }
);

#[inline(always)]
fn plain_scope(op: Op, endpoint: c_int, task: *const Data, code: Code) {
    if endpoint & endpoint::BEGIN != 0 {
        Thread::with(interest(op), |thread, contexts| {
            scope::open(thread, Event::new(op, contexts, [code]))
        });
    }
    if endpoint & endpoint::END != 0 {
        end::<1>(op, 0, task, clock::now);
    }
}

#[inline(always)]
fn sync_scope(op: Op, kind: u8, endpoint: c_int, place: Place) {
    if endpoint & endpoint::BEGIN != 0 {
        let (mut contexts, mut code) = (interest(op), place.code);
        if matches!(kind, sync::BARRIER_IMPLICIT_PARALLEL | sync::BARRIER_TEAMS) {
            match region::code_of(place.region) {
                Some(of_region) => code = of_region,
                // Nobody would tell this thread when the region ended.
                None => contexts = ContextSet::NONE,
            }
        }
        Thread::with(contexts, |thread, contexts| {
            if !matches!(kind, sync::TASKWAIT | sync::TASKGROUP | sync::REDUCTION) {
                close_worksharing(thread);
            }
            scope::open(thread, Event::new(op, contexts, [code]).variant(kind))
        });
    }
    if endpoint & endpoint::END != 0 {
        // Only the end of a region's last barrier comes without the region, and with a copy of
        // the task.
        let is_last = place.region.is_none();
        let task = if is_last { std::ptr::null() } else { place.task };
        end::<1>(op, kind, task, || if is_last { region::bounded_now() } else { clock::now() });
    }
}

#[inline(always)]
fn is_worksharing(kind: u8) -> bool {
    !matches!(kind, work::WORKSHARE | work::DISTRIBUTE | work::TASKLOOP | work::SCOPE)
}

/// Neither a barrier nor more worksharing can be inside a worksharing construct, so one that is
/// still open has ended unreported: a `single` compiled by GCC, or a cancelled loop.
#[inline(always)]
fn close_worksharing(thread: &mut Thread) {
    #[cold]
    fn close(thread: &mut Thread) {
        scope::close::<2>(thread, clock::now());
    }

    let header = scope::top(thread).header();
    if header.op() == Op::OMP_WORK && is_worksharing(header.variant()) {
        close(thread);
    }
}

#[inline(always)]
fn end<const N: usize>(op: Op, kind: u8, task: *const Data, now: impl FnOnce() -> Ticks) {
    if scope::is_inside() {
        Thread::with_own(|thread| {
            if scope::top_is(thread, op) {
                scope::close::<N>(thread, now());
            } else {
                end_out_of_order(thread, op, kind, task, now());
            }
        });
    }
}

/// A null `task` is the implicit task of a region that is over.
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
            let lineage = thread.lineage();
            thread.span(
                Event::new(op, contexts, [found.arg(0)]).variant(kind),
                lineage,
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
    #[inline(never)]
    extern "C" fn traced(kind: u8, instance: u64) {
        let chunk = std::ptr::with_exposed_provenance::<DispatchChunk>(instance as usize);
        Thread::with(interest(Op::OMP_DISPATCH), |thread, contexts| {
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
            thread.instant(Event::new(Op::OMP_DISPATCH, contexts, args).variant(kind))
        });
    }

    if !interest(Op::OMP_DISPATCH).is_empty() {
        traced(kind as u8, instance);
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
