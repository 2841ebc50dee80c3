//! Explicit tasks.
//!
//! All that we know of a task fits in its `ompt_data_t`. From the low bits up, that has the task's
//! attributes, the site of its creation, and the ID of its creation. Each *segment* for which a
//! task runs is a record of its own, whose slot's source data is the task that it interrupted.
//!
//! A thread of a team has the range that was open around the region. A task that is created in
//! another range takes that along, and so does a target task, which runs outside the team.

mod sites;
mod taskwaits;

use crate::abi::{Code, Data, Dependence, TASK_TARGET, TASK_TASKWAIT, dependence, status};
use crate::scope::{self, HAS_RANGE, is_any_traced};
use crate::shared_map::SharedMap;
use rocprof_core::{Event, FastPath, RangeRef, Slot, StackKind::Ranges, Thread, clock, interest};
use rocprof_record::{ContextSet, Op, Ticks};
use std::ffi::{c_int, c_void};
use taskwaits::taskwaits;

/// The operations that need tasks to have IDs. While none is traced, a task gets no ID, and other
/// records do not name it.
///
/// A taskgroup needs one because it moves with its untied task, and a `nowait` region to tell where
/// it comes from.
pub(crate) const NEED_IDENTITY: &[Op] = &[
    Op::OMP_TASK_CREATE,
    Op::OMP_TASK,
    Op::OMP_TASK_SCHEDULE,
    Op::OMP_SYNC_REGION,
    Op::OMP_TARGET,
];

/// The site lies above the attributes.
const SITE_SHIFT: u32 = 2;
const ID_SHIFT: u32 = SITE_SHIFT + sites::BITS;
/// The attribute of a task that runs a `nowait` target region.
const IS_TARGET: u64 = 2;
/// A segment keeps these bits in its source data too, so one that has any never ends on the fast path.
const ATTRIBUTES: u64 = HAS_RANGE | IS_TARGET;

/// The ranges of the tasks that take one along, by the tasks' IDs.
static RANGES: SharedMap<2> = SharedMap::new();

/// Identifies an explicit task.
#[derive(Clone, Copy)]
struct TaskRef {
    /// Where the task was created.
    code: Code,
    /// The correlation ID of its creation.
    id: u64,
}

impl TaskRef {
    #[inline(always)]
    fn to_args(self) -> [u64; 2] {
        [self.code, self.id]
    }
}

/// Returns a task's code address and ID. They are zero for an implicit task, or one that was
/// created untraced.
#[inline(always)]
fn identify(task: Option<&Data>) -> TaskRef {
    identity_in(match task.map_or(0, Data::get) {
        0 => taskwaits().value_of(task),
        value => value,
    })
}

#[inline(always)]
fn identity_in(value: u64) -> TaskRef {
    TaskRef { code: sites::code_of(value >> SITE_SHIFT), id: value >> ID_SHIFT }
}

#[inline(always)]
fn address(task: Option<&Data>) -> u64 {
    task.map_or(0, |task| task.as_ptr().addr() as u64)
}

pub(crate) extern "C" fn create(
    _parent: *const Data,
    _frame: *const c_void,
    task: Option<&Data>,
    flags: c_int,
    has_dependences: c_int,
    code: Code,
) {
    #[inline(never)]
    extern "C" fn slow_path(task: Option<&Data>, details: u64, code: Code) {
        Thread::with(interest(Op::OMP_TASK_CREATE), |thread, contexts| {
            let id = if contexts.is_empty() {
                thread.correlation().id
            } else {
                thread.instant(Event::new(Op::OMP_TASK_CREATE, contexts, [code, details]))
            };
            let site = sites::find_at_once(code).unwrap_or_else(|| sites::find(code));
            let (value, flags) = (id.0 << ID_SHIFT | site << SITE_SHIFT, details as c_int);
            match task {
                Some(task) if is_plain(thread, flags) => task.set(value),
                Some(task) if flags & TASK_TASKWAIT == 0 => {
                    task.set(with_attributes(thread, value, flags))
                }
                _ => taskwaits().begin(task, value),
            }
        });
    }

    #[inline(always)]
    fn traced(task: Option<&Data>, details: u64, code: Code) {
        let fast_path = |thread: &mut FastPath| {
            let (task, site) =
                (task.filter(|_| is_plain(thread, details as _))?, sites::find_at_once(code)?);
            let event =
                Event::new(Op::OMP_TASK_CREATE, interest(Op::OMP_TASK_CREATE), [code, details]);
            thread.instant(event).map(|id| task.set(id.0 << ID_SHIFT | site << SITE_SHIFT))
        };
        if Thread::if_fast_path(fast_path).is_none() {
            slow_path(task, details, code);
        }
    }

    #[inline(always)]
    fn is_plain(thread: &Thread, flags: c_int) -> bool {
        flags & (TASK_TASKWAIT | TASK_TARGET) == 0 && thread.range().id.0 == 0
    }

    if is_any_traced(NEED_IDENTITY) {
        traced(task, u64::from(flags as u32) | u64::from(has_dependences != 0) << 32, code);
    }
}

#[inline(never)]
fn with_attributes(thread: &Thread, value: u64, flags: c_int) -> u64 {
    let is_target = flags & TASK_TARGET != 0;
    // A thread's IDs rise, so a range that was pushed inside a task has the higher one.
    let is_in_another_range = || {
        scope::innermost(thread, scope::is_task).is_some_and(|(_, parent)| {
            thread.stack(Ranges).top().id() > parent.id()
                || parent.header().op() == Op::OMP_TASK && parent.source_data() & HAS_RANGE != 0
        })
    };
    let value = if is_target { value | IS_TARGET } else { value };
    let range = thread.range();
    if range.id.0 == 0 || !(is_target || is_in_another_range()) {
        return value;
    }
    RANGES.insert(value >> ID_SHIFT, range.to_words());
    value | HAS_RANGE
}

#[cold]
#[inline(never)]
fn apply_attributes(thread: &mut Thread, segment: &Slot, value: u64) {
    segment.set_source_data(segment.source_data() | value & ATTRIBUTES);
    if value & HAS_RANGE != 0 {
        let range = RangeRef::from_words(RANGES.get(value >> ID_SHIFT).unwrap_or_default());
        scope::enter_task_range(thread, segment, range);
    }
}

/// Returns the address of the task that a segment interrupted.
#[inline(always)]
fn interrupted(segment: &Slot) -> u64 {
    segment.source_data() & !ATTRIBUTES
}

/// Returns the segment that this thread is running, if it is of a `nowait` region's task.
pub(crate) fn running_target_task(thread: &Thread) -> Option<&'static Slot> {
    running_task(thread)
        .map(|(_, segment)| segment)
        .filter(|segment| segment.source_data() & IS_TARGET != 0)
}

pub(crate) extern "C" fn schedule(prior: Option<&Data>, status: c_int, next: Option<&Data>) {
    if scope::is_inside() || is_any_traced(&[Op::OMP_TASK, Op::OMP_TASK_SCHEDULE, Op::OMP_TARGET]) {
        match (status as u8, next) {
            (status::SWITCH | status::YIELD, Some(next)) => switch(prior, status as u8, next),
            _ => finish(prior, status as u8, next),
        }
    }
}

/// Records a switch. Either `next` interrupts `prior`, or an untied `prior` goes back to the task
/// that it interrupted.
#[inline(never)]
extern "C" fn switch(prior: Option<&Data>, status: u8, next: &Data) {
    let fast_path = |thread: &mut FastPath| {
        let value = Some(next.get()).filter(|&value| value != 0 && value & ATTRIBUTES == 0)?;
        let needs_settling = running_task(thread).is_some_and(|(_, task)| {
            [address(prior), address(Some(next))].contains(&interrupted(task))
                || task.arg(1) == value >> ID_SHIFT
        });
        if needs_settling {
            return None;
        }
        let event = Event::new(Op::OMP_TASK, interest(Op::OMP_TASK), identity_in(value).to_args());
        scope::try_open(thread, event.variant(status::SWITCH))
            .map(|it| it.set_source_data(address(prior)))
    };
    if Thread::if_fast_path(fast_path).is_none() {
        switch_slow_path(prior, status, next);
    }
}

#[inline(never)]
extern "C" fn switch_slow_path(prior: Option<&Data>, status: u8, next: &Data) {
    Thread::with(interest(Op::OMP_TASK), |thread, contexts| {
        if running_task(thread).is_some() && settle_switch(thread, prior, status, next)
            || next.get() == 0
        {
            return;
        }
        let event = Event::new(Op::OMP_TASK, contexts, identify(Some(next)).to_args())
            .variant(status::SWITCH);
        let Some(segment) = scope::open(thread, event) else { return };
        segment.set_source_data(address(prior));
        if next.get() & ATTRIBUTES != 0 {
            apply_attributes(thread, segment, next.get());
        }
    });
}

/// Ends the running segment if the switch leaves it. Returns true if the switch starts no task.
#[inline(never)]
fn settle_switch(thread: &mut Thread, prior: Option<&Data>, status: u8, next: &Data) -> bool {
    // A task that is resumed after one that we do not know goes on with its open record.
    let is_running = |thread: &Thread| {
        running_task(thread).is_some_and(|(_, task)| task.arg(1) == identify(Some(next)).id)
    };
    end_running_task(thread, prior, status, Some(next)) || is_running(thread)
}

#[inline(never)]
extern "C" fn finish(prior: Option<&Data>, status: u8, next: Option<&Data>) {
    let fast_path = |thread: &mut FastPath| {
        // The slow path would give it the same status.
        segment_before(thread, next)?.set_variant(status);
        scope::try_close::<2>(thread, Op::OMP_TASK, thread.now())
    };
    if Thread::if_fast_path(fast_path).is_none() {
        finish_slow_path(prior, status, next);
    }
}

/// Returns the innermost scope, if it is a segment with no attributes that interrupted `next`.
#[inline(always)]
fn segment_before(thread: &Thread, next: Option<&Data>) -> Option<&'static Slot> {
    let top = scope::top(thread);
    (scope::top_is(thread, Op::OMP_TASK) && top.source_data() == address(next)).then_some(top)
}

#[inline(never)]
extern "C" fn finish_slow_path(prior: Option<&Data>, status: u8, next: Option<&Data>) {
    Thread::with(interest(Op::OMP_TASK) | interest(Op::OMP_TASK_SCHEDULE), |thread, contexts| {
        if let Some(segment) = segment_before(thread, next) {
            segment.set_variant(status);
            scope::close::<2>(thread, clock::now());
        } else {
            finish_unusually(thread, contexts, prior, status, next);
        }
    });
}

#[cold]
#[inline(never)]
fn finish_unusually(
    thread: &mut Thread,
    contexts: ContextSet,
    prior: Option<&Data>,
    status: u8,
    next: Option<&Data>,
) {
    if next.is_none() || !end_running_task(thread, prior, status, next) {
        // It ends without running here: fulfilled, discarded, or a `taskwait depend`.
        let contexts = contexts & interest(Op::OMP_TASK_SCHEDULE);
        thread.instant(
            Event::new(Op::OMP_TASK_SCHEDULE, contexts, identify(prior).to_args()).variant(status),
        );
    }
    let value = prior.map_or(0, Data::get);
    match status {
        status::TASKWAIT_COMPLETE => taskwaits().end(),
        status::COMPLETE | status::CANCEL | status::DETACH if value & HAS_RANGE != 0 => {
            RANGES.remove(value >> ID_SHIFT);
        }
        _ => {}
    }
}

/// Returns the explicit task that this thread is running, and how many scopes are around it.
#[inline(always)]
fn running_task(thread: &Thread) -> Option<(usize, &'static Slot)> {
    if scope::top_is(thread, Op::OMP_IMPLICIT_TASK) {
        return None;
    }
    scope::innermost(thread, scope::is_task).filter(|(_, task)| task.header().op() == Op::OMP_TASK)
}

/// Ends the running task if `next` is the one that it interrupted.
fn end_running_task(
    thread: &mut Thread,
    prior: Option<&Data>,
    status: u8,
    next: Option<&Data>,
) -> bool {
    if running_task(thread).is_some_and(|(_, task)| interrupted(task) == address(prior)) {
        close_left_behind(thread, prior.map_or(std::ptr::null(), std::ptr::from_ref), clock::now());
    }
    let Some((depth, task)) =
        running_task(thread).filter(|(_, task)| interrupted(task) == address(next))
    else {
        return false;
    };
    task.set_variant(status);
    scope::close_above(thread, depth, clock::now());
    true
}

/// Ends the segments that interrupted `current`, or any task if that is null.
///
/// When the last part of an untied task outruns the part before it, libomp reports no end for it.
/// It is over once the task that it interrupted has another event.
pub(crate) fn close_left_behind(thread: &mut Thread, current: *const Data, now: Ticks) {
    while let Some((depth, running)) = running_task(thread)
        && (current.is_null() || interrupted(running) == current.addr() as u64)
    {
        scope::close_above(thread, depth, now);
    }
}

pub(crate) extern "C" fn dependences(task: Option<&Data>, list: *const Dependence, count: c_int) {
    if list.is_null() || interest(Op::OMP_DEPENDENCES).is_empty() {
        return;
    }
    let TaskRef { code, id } = identify(task);
    // SAFETY: the runtime passes that many, for the length of the call.
    for dependence in unsafe { std::slice::from_raw_parts(list, count.max(0) as usize) } {
        // `omp_all_memory` is the variable at address zero.
        let kind = match dependence.kind as u8 {
            dependence::OUT_ALL_MEMORY => dependence::OUT,
            dependence::INOUT_ALL_MEMORY => dependence::INOUT,
            kind => kind,
        };
        scope::instant(Op::OMP_DEPENDENCES, kind, [code, id, dependence.variable]);
    }
}

pub(crate) extern "C" fn task_dependence(source: Option<&Data>, sink: Option<&Data>) {
    let TaskRef { code, id } = identify(sink);
    scope::instant(Op::OMP_TASK_DEPENDENCE, 0, [code, id, identify(source).id]);
}

pub(crate) extern "C" fn cancel(task: Option<&Data>, flags: c_int, code: Code) {
    scope::instant(Op::OMP_CANCEL, 0, [code, identify(task).id, flags as u64]);
}
