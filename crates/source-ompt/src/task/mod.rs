//! Explicit tasks.
//!
//! All that we know of a task fits in its `ompt_data_t`: the ID of its creation, and where that
//! was. Each stretch that it runs is a record of its own, whose slot's note is the task that it
//! interrupted.
//!
//! A thread of a team has the range that was open around the region. A task that is created in
//! another range takes that along, and so does a target task, which runs outside the team.

mod sites;
mod waits;

use crate::abi::{Code, Data, Dependence, TASK_TARGET, TASK_TASKWAIT, dependence, status};
use crate::callbacks::is_watched;
use crate::ledger::Ledger;
use crate::scope;
use rocprof_core::{Event, FastPath, RangeRef, Slot, StackKind::Ranges, Thread, clock, interest};
use rocprof_record::{ContextSet, Op, Ticks};
use std::ffi::{c_int, c_void};
use waits::waits;

/// While none of these is traced, a task gets no ID, and other records do not name it.
/// A taskgroup needs one because it moves with its untied task, and a `nowait` region to tell
/// where it comes from.
pub(crate) const NEED_IDENTITY: &[Op] = &[
    Op::OMP_TASK_CREATE,
    Op::OMP_TASK,
    Op::OMP_TASK_SCHEDULE,
    Op::OMP_SYNC_REGION,
    Op::OMP_TARGET,
];

/// From the low bits up, a task's word has its traits, its site and its ID. The note of a stretch
/// has the same traits, so one that has any never ends by the short way.
const HAS_RANGE: u64 = 1;
const IS_TARGET: u64 = 2;
const TRAITS: u64 = HAS_RANGE | IS_TARGET;
const SITE_SHIFT: u32 = 2;
const ID_SHIFT: u32 = SITE_SHIFT + sites::BITS;
/// Past its record's arguments, a stretch's slot keeps the range that its thread had inherited.
const FORMER_RANGE_ARGS: [usize; 2] = [2, 3];

/// By ID, the ranges of the tasks that have one.
static RANGES: Ledger<2> = Ledger::new();

/// A task's code address and ID; zeros for an implicit task, or one that was created untraced.
#[inline(always)]
fn identify(task: Option<&Data>) -> [u64; 2] {
    identity_in(match task.map_or(0, Data::get) {
        0 => waits().word_of(task),
        word => word,
    })
}

#[inline(always)]
fn identity_in(word: u64) -> [u64; 2] {
    [sites::code_of(word >> SITE_SHIFT), word >> ID_SHIFT]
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
    extern "C" fn the_long_way(task: Option<&Data>, details: u64, code: Code) {
        Thread::with(interest(Op::OMP_TASK_CREATE), |thread, contexts| {
            let id = if contexts.is_empty() {
                thread.correlation().id
            } else {
                thread.instant(Event::new(Op::OMP_TASK_CREATE, contexts, [code, details]))
            };
            let site = sites::at_home(code).unwrap_or_else(|| sites::find(code));
            let (word, flags) = (id.0 << ID_SHIFT | site << SITE_SHIFT, details as c_int);
            match task {
                Some(task) if is_plain(thread, flags) => task.set(word),
                Some(task) if flags & TASK_TASKWAIT == 0 => {
                    task.set(with_traits(thread, word, flags))
                }
                _ => waits().begin(task, word),
            }
        });
    }

    #[inline(always)]
    fn traced(task: Option<&Data>, details: u64, code: Code) {
        let fast_path = |thread: &mut FastPath| {
            let (task, site) =
                (task.filter(|_| is_plain(thread, details as _))?, sites::at_home(code)?);
            let event =
                Event::new(Op::OMP_TASK_CREATE, interest(Op::OMP_TASK_CREATE), [code, details]);
            thread.instant(event).map(|id| task.set(id.0 << ID_SHIFT | site << SITE_SHIFT))
        };
        if Thread::if_fast_path(fast_path).is_none() {
            the_long_way(task, details, code);
        }
    }

    #[inline(always)]
    fn is_plain(thread: &Thread, flags: c_int) -> bool {
        flags & (TASK_TASKWAIT | TASK_TARGET) == 0 && thread.range().id.0 == 0
    }

    if is_watched(NEED_IDENTITY) {
        traced(task, u64::from(flags as u32) | u64::from(has_dependences != 0) << 32, code);
    }
}

#[inline(never)]
fn with_traits(thread: &Thread, word: u64, flags: c_int) -> u64 {
    let is_target = flags & TASK_TARGET != 0;
    // A thread's IDs rise, so a range that was pushed inside a task has the higher one.
    let is_in_another_range = || {
        scope::innermost(thread, scope::is_task).is_some_and(|(_, parent)| {
            thread.stack(Ranges).top().id() > parent.id()
                || parent.header().op() == Op::OMP_TASK && parent.source_data() & HAS_RANGE != 0
        })
    };
    let word = if is_target { word | IS_TARGET } else { word };
    let range = thread.range();
    if range.id.0 == 0 || !(is_target || is_in_another_range()) {
        return word;
    }
    RANGES.insert(word >> ID_SHIFT, range.to_words());
    word | HAS_RANGE
}

#[cold]
#[inline(never)]
fn take_on_traits(thread: &mut Thread, stretch: &Slot, word: u64) {
    stretch.set_source_data(stretch.source_data() | word & TRAITS);
    if word & HAS_RANGE != 0 {
        let range = RangeRef::from_words(RANGES.get(word >> ID_SHIFT).unwrap_or_default());
        let former = thread.inherit_range(range);
        for (arg, word) in FORMER_RANGE_ARGS.into_iter().zip(former.to_words()) {
            stretch.set_arg(arg, word);
        }
    }
}

/// For a stretch that ends.
pub(crate) fn restore_range(thread: &mut Thread, stretch: &Slot) {
    if stretch.source_data() & HAS_RANGE != 0 {
        thread.inherit_range(RangeRef::from_words(FORMER_RANGE_ARGS.map(|arg| stretch.arg(arg))));
    }
}

/// The address of the task that a stretch interrupted.
#[inline(always)]
fn interrupted(stretch: &Slot) -> u64 {
    stretch.source_data() & !TRAITS
}

/// The stretch that this thread is running, if it is of a `nowait` region's task.
pub(crate) fn running_target_task(thread: &Thread) -> Option<&'static Slot> {
    running_task(thread)
        .map(|(_, stretch)| stretch)
        .filter(|stretch| stretch.source_data() & IS_TARGET != 0)
}

pub(crate) extern "C" fn schedule(prior: Option<&Data>, status: c_int, next: Option<&Data>) {
    if scope::is_inside() || is_watched(&[Op::OMP_TASK, Op::OMP_TASK_SCHEDULE, Op::OMP_TARGET]) {
        match (status as u8, next) {
            (status::SWITCH | status::YIELD, Some(next)) => switch(prior, status as u8, next),
            _ => finish(prior, status as u8, next),
        }
    }
}

/// Either `next` interrupts `prior`, or an untied `prior` goes back to the task that it interrupted.
#[inline(never)]
extern "C" fn switch(prior: Option<&Data>, status: u8, next: &Data) {
    let fast_path = |thread: &mut FastPath| {
        let word = Some(next.get()).filter(|&word| word != 0 && word & TRAITS == 0)?;
        let needs_settling = running_task(thread).is_some_and(|(_, task)| {
            [address(prior), address(Some(next))].contains(&interrupted(task))
                || task.arg(1) == word >> ID_SHIFT
        });
        (!needs_settling).then_some(())?;
        let event = Event::new(Op::OMP_TASK, interest(Op::OMP_TASK), identity_in(word));
        scope::try_open(thread, event.variant(status::SWITCH))
            .map(|it| it.set_source_data(address(prior)))
    };
    if Thread::if_fast_path(fast_path).is_none() {
        switch_the_long_way(prior, status, next);
    }
}

#[inline(never)]
extern "C" fn switch_the_long_way(prior: Option<&Data>, status: u8, next: &Data) {
    Thread::with(interest(Op::OMP_TASK), |thread, contexts| {
        if running_task(thread).is_some() && settle_switch(thread, prior, status, next)
            || next.get() == 0
        {
            return;
        }
        let event =
            Event::new(Op::OMP_TASK, contexts, identify(Some(next))).variant(status::SWITCH);
        let Some(stretch) = scope::open(thread, event) else { return };
        stretch.set_source_data(address(prior));
        if next.get() & TRAITS != 0 {
            take_on_traits(thread, stretch, next.get());
        }
    });
}

/// Returns true if the switch starts no task.
#[inline(never)]
fn settle_switch(thread: &mut Thread, prior: Option<&Data>, status: u8, next: &Data) -> bool {
    // Back from a task that we do not know, it goes on with its open record.
    let is_running = |thread: &Thread| {
        running_task(thread).is_some_and(|(_, task)| task.arg(1) == identify(Some(next))[1])
    };
    end_running_task(thread, prior, status, Some(next)) || is_running(thread)
}

#[inline(never)]
extern "C" fn finish(prior: Option<&Data>, status: u8, next: Option<&Data>) {
    let fast_path = |thread: &mut FastPath| {
        // The long way would give it the same status.
        stretch_before(thread, next)?.set_variant(status);
        scope::try_close::<2>(thread, Op::OMP_TASK, thread.now())
    };
    if Thread::if_fast_path(fast_path).is_none() {
        finish_the_long_way(prior, status, next);
    }
}

/// The innermost scope, if it is a stretch with no traits that interrupted `next`.
#[inline(always)]
fn stretch_before(thread: &Thread, next: Option<&Data>) -> Option<&'static Slot> {
    let top = scope::top(thread);
    (scope::top_is(thread, Op::OMP_TASK) && top.source_data() == address(next)).then_some(top)
}

#[inline(never)]
extern "C" fn finish_the_long_way(prior: Option<&Data>, status: u8, next: Option<&Data>) {
    Thread::with(interest(Op::OMP_TASK) | interest(Op::OMP_TASK_SCHEDULE), |thread, contexts| {
        if let Some(stretch) = stretch_before(thread, next) {
            stretch.set_variant(status);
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
        thread
            .instant(Event::new(Op::OMP_TASK_SCHEDULE, contexts, identify(prior)).variant(status));
    }
    let word = prior.map_or(0, Data::get);
    match status {
        status::TASKWAIT_COMPLETE => waits().end(),
        status::COMPLETE | status::CANCEL | status::DETACH if word & HAS_RANGE != 0 => {
            RANGES.remove(word >> ID_SHIFT);
        }
        _ => {}
    }
}

/// The explicit task that this thread is running, and how many scopes are around it.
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

/// When the last part of an untied task outruns the part before it, libomp reports no end for it.
/// It is over once the task that it interrupted, `current`, is heard from; null stands for any.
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
    let [code, id] = identify(task);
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
    let [code, id] = identify(sink);
    scope::instant(Op::OMP_TASK_DEPENDENCE, 0, [code, id, identify(source)[1]]);
}

pub(crate) extern "C" fn cancel(task: Option<&Data>, flags: c_int, code: Code) {
    scope::instant(Op::OMP_CANCEL, 0, [code, identify(task)[1], flags as u64]);
}
