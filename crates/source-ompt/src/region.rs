//! Threads, parallel regions and implicit tasks.
//!
//! libomp reports the end of a worker's last barrier, and of its implicit task, only when the next
//! region wakes it. So the primary thread leaves the region's end with each member of its team,
//! and the member ends those scopes there.

use crate::abi::{Code, Data, TASK_INITIAL, THREAD_INITIAL, endpoint};
use crate::runtime::is_in_libomp;
use crate::scope::{self, is_any_traced};
use rocprof_core::{Event, FastPath, RangeRef, Slot, StackKind::Scopes, Thread, clock, interest};
use rocprof_os::{fast_local, transparently};
use rocprof_record::{ContextSet, CorrelationId, Op, Ticks};
use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::cell::Cell;
use std::ffi::{c_int, c_uint, c_void};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

/// The operations that need regions to be tracked: the scopes that a region's end bounds, or whose
/// own end may never come.
pub(crate) const NEED_REGIONS: &[Op] = &[
    Op::OMP_PARALLEL,
    Op::OMP_IMPLICIT_TASK,
    Op::OMP_SYNC_REGION,
    Op::OMP_SYNC_REGION_WAIT,
    Op::OMP_WORK,
];

/// The most members that a team is given. It is far above any real team, but a program may ask for
/// more.
const MAX_TEAM: usize = 1 << 16;

/// Holds what a region's members need to know. The region's `ompt_data_t` points at it.
#[derive(Default)]
#[repr(align(64))]
struct Team {
    id: CorrelationId,
    code: Code,
    range: RangeRef,
    members: Vec<AtomicPtr<RegionEnd>>,
}

/// Holds the time at which a worker's last region ended. Each worker has one, which is never freed.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct RegionEnd(AtomicU64);

impl RegionEnd {
    #[inline(always)]
    pub(crate) fn get(&self) -> Ticks {
        Ticks(self.0.load(Relaxed))
    }
}

/// The teams that a thread leads, by the depth of the region's scope. They are boxed, as members
/// hold their addresses.
type Teams = Vec<Option<Box<Team>>>;

struct RegionState {
    teams: Cell<Option<NonNull<Teams>>>,
    region_end: Cell<Option<&'static RegionEnd>>,
    /// The address of the team in which this thread was last a worker.
    last_team: Cell<u64>,
    /// The time at which an implicit task last began here, or a late end was last reported.
    latest: Cell<Ticks>,
    /// Whether this thread forked the process. libomp reports such a thread again, inside `fork`.
    /// Recording that would give every child a thread and a trace, even one that only calls `exec`.
    has_forked: Cell<bool>,
}

fast_local!(fn region_state() -> &RegionState);

pub(crate) fn forked() {
    region_state().has_forked.set(true);
}

/// Gives the calling worker the place at which primary threads leave the ends of its regions.
pub(crate) fn await_ends_in(place: Option<&'static RegionEnd>) {
    region_state().region_end.set(place);
}

/// Returns the start of the implicit task that has just begun on this thread.
#[inline(always)]
pub(crate) fn start_of_task() -> Ticks {
    region_state().latest.get()
}

/// Starts fetching a team, given the value of its region's `ompt_data_t`. A worker that wakes needs
/// that and its last region's end, and another core has just written both.
#[inline(always)]
pub(crate) fn prefetch_team(team: u64) {
    // SAFETY: a prefetch changes nothing, and never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(team as usize)) };
}

pub(crate) fn thread_exits() {
    if let Some(teams) = region_state().teams.take() {
        // SAFETY: it came from a box, and an exiting thread has no region left to lead.
        drop(unsafe { Box::from_raw(teams.as_ptr()) });
    }
}

pub(crate) extern "C" fn thread_begin(kind: c_int, _thread: *const Data) {
    if !(kind == THREAD_INITIAL && region_state().has_forked.get()) {
        scope::instant(Op::OMP_THREAD_BEGIN, kind as u8, []);
    }
}

pub(crate) extern "C" fn thread_end(_thread: *const Data) {
    if !region_state().has_forked.get() {
        scope::instant(Op::OMP_THREAD_END, 0, []);
    }
}

/// Returns whether a region that begins now must be tracked.
#[inline(always)]
fn is_region_tracked() -> bool {
    scope::is_inside() || is_any_traced(NEED_REGIONS)
}

pub(crate) extern "C" fn parallel_begin(
    _task: *const Data,
    _frame: *const c_void,
    region: Option<&Data>,
    requested: c_uint,
    flags: c_int,
    code: Code,
) {
    #[inline(never)]
    extern "C" fn slow_path(region: Option<&Data>, details: u64, code: Code) {
        Thread::with(interest(Op::OMP_PARALLEL), |thread, contexts| {
            // libomp's helper team outlasts any range that is open when its own thread begins it.
            let is_libomps = thread.may_take_process_range() && is_in_libomp(code as usize);
            let range = if is_libomps { thread.range() } else { thread.range_of_work() };
            let event = describe(range, contexts, details, code);
            let depth = depth_of(thread);
            let scope = scope::open(thread, event)?;
            team_at(depth, size_in(details))?.assign_region(scope, region)
        });
    }

    #[inline(never)]
    extern "C" fn traced(region: Option<&Data>, details: u64, code: Code) {
        let fast_path = |thread: &mut FastPath| {
            if thread.may_take_process_range() {
                return None;
            }
            let team = known_team_at(depth_of(thread), size_in(details))?;
            let event = describe(thread.range(), interest(Op::OMP_PARALLEL), details, code);
            Some(team.assign_region(scope::try_open(thread, event)?, region))
        };
        if Thread::if_fast_path(fast_path).is_none() {
            slow_path(region, details, code);
        }
    }

    #[inline(always)]
    fn describe(range: RangeRef, contexts: ContextSet, details: u64, code: Code) -> Event<4> {
        let [range_id, range] = range.to_words();
        Event::new(Op::OMP_PARALLEL, contexts, [code, details, range_id, range])
    }

    #[inline(always)]
    fn depth_of(thread: &Thread) -> usize {
        thread.stack(Scopes).depth()
    }

    #[inline(always)]
    fn size_in(details: u64) -> usize {
        (details as u32 as usize).min(MAX_TEAM)
    }

    if is_region_tracked() {
        traced(region, u64::from(requested) | u64::from(flags as u32) << 32, code);
    }
}

impl Team {
    /// Makes this the team of the region that has that scope.
    #[inline(always)]
    fn assign_region(&mut self, scope: &Slot, region: Option<&Data>) -> Option<()> {
        (self.id, self.code, self.range) =
            (scope.id(), scope.arg(0), RangeRef::from_words([scope.arg(2), scope.arg(3)]));
        region.map(|region| region.set(std::ptr::from_mut(self).expose_provenance() as u64))
    }
}

#[inline(always)]
fn known_team_at(depth: usize, size: usize) -> Option<&'static mut Team> {
    // SAFETY: only this thread uses the list, and the team at this depth is in no region.
    let teams = unsafe { region_state().teams.get()?.as_mut() };
    teams.get_mut(depth)?.as_deref_mut().filter(|team| team.members.len() >= size)
}

#[inline(always)]
fn team_at(depth: usize, size: usize) -> Option<&'static mut Team> {
    #[cold]
    fn grow(depth: usize, size: usize) -> &'static mut Team {
        let teams = &region_state().teams;
        let mut pointer = teams.get().unwrap_or_else(|| Box::leak(Box::<Teams>::default()).into());
        teams.set(Some(pointer));
        // SAFETY: as in `known_team_at`.
        let teams = unsafe { pointer.as_mut() };
        teams.resize_with(teams.len().max(depth + 1), || None);
        let team = teams[depth].get_or_insert_default();
        team.members.resize_with(size, AtomicPtr::default);
        team
    }

    known_team_at(depth, size).or_else(|| transparently(|| grow(depth, size)))
}

pub(crate) extern "C" fn parallel_end(
    _region: *const Data,
    _task: *const Data,
    _flags: c_int,
    _code: Code,
) {
    #[inline(never)]
    extern "C" fn slow_path() {
        Thread::with_own(|thread| {
            let now = clock::now();
            if scope::top_is(thread, Op::OMP_PARALLEL) {
                scope::close::<4>(thread, now);
            } else if let Some((depth, _)) = scope::innermost(thread, |op| op == Op::OMP_PARALLEL) {
                scope::close_above(thread, depth, now);
            }
        });
    }

    let fast_path =
        |thread: &mut FastPath| scope::try_close::<4>(thread, Op::OMP_PARALLEL, thread.now());
    if scope::is_inside() && Thread::if_fast_path(fast_path).is_none() {
        slow_path();
    }
}

/// Returns a region's team, or `None` for a region that began while nobody was tracing.
#[inline(always)]
fn team_of(region: Option<&Data>) -> Option<&Team> {
    // SAFETY: the data is zero or was set by `parallel_begin`, and the region is in progress.
    unsafe { std::ptr::with_exposed_provenance::<Team>(region?.get() as usize).as_ref() }
}

/// Returns the region's code address, if the region is tracked.
#[inline(always)]
pub(crate) fn code_of(region: Option<&Data>) -> Option<Code> {
    team_of(region).map(|team| team.code)
}

/// Returns the true end of a scope that libomp may be reporting late.
#[inline(always)]
pub(crate) fn clamp_to_region_end(now: impl FnOnce() -> Ticks) -> Ticks {
    let local = region_state();
    // A worker's next region most often has the same team.
    let end = local.region_end.get().inspect(|_| prefetch_team(local.last_team.get()));
    let end = end.map(RegionEnd::get);
    // A worker may also report early, so an end that is behind its last report is of no use.
    let end = end.filter(|&end| end >= local.latest.get()).unwrap_or_else(now);
    local.latest.set(end);
    end
}

pub(crate) extern "C" fn implicit_task(
    endpoint: c_int,
    region: Option<&Data>,
    _task: *const Data,
    team_size: c_uint,
    index: c_uint,
    flags: c_int,
) {
    if endpoint != endpoint::BEGIN {
        if scope::is_inside() || flags & TASK_INITIAL != 0 && rocprof_core::is_tracing() {
            end_task(flags);
        }
    } else if let Some(team) = team_of(region) {
        begin_task(team, team_size, index);
    } else if flags & TASK_INITIAL != 0 {
        begin_initial_task();
    }
}

#[cold]
extern "C" fn begin_initial_task() {
    let contexts = interest(Op::OMP_INITIAL_TASK);
    if !contexts.is_empty() && !region_state().has_forked.get() {
        Thread::with(contexts, |thread, contexts| {
            thread.begin(Scopes, Event::new(Op::OMP_INITIAL_TASK, contexts, []))
        });
    }
}

#[inline(never)]
extern "C" fn begin_task(team: &Team, team_size: c_uint, index: c_uint) {
    #[inline(never)]
    extern "C" fn slow_path(team: &Team, team_size: c_uint, index: c_uint) {
        let (range, own) = ((index != 0).then_some(team.range), &region_state().region_end);
        Thread::with_range(interest(Op::OMP_IMPLICIT_TASK), range, |thread, contexts| {
            if index != 0 && own.get().is_none() {
                own.set(transparently(|| &*Box::leak(Box::default())));
            }
            thread.pack_with_team();
            let (now, mut correlation) = (clock::now(), thread.correlation());
            correlation.ancestor = team.id;
            region_state().latest.set(now);
            let event = describe(contexts, team, team_size, index);
            team.add_member(scope::opened(thread.begin_as(Scopes, event, correlation, now))?, index)
        });
    }

    #[inline(always)]
    fn describe(contexts: ContextSet, team: &Team, size: c_uint, index: c_uint) -> Event<2> {
        let position = u64::from(index) | u64::from(size) << 32;
        Event::new(Op::OMP_IMPLICIT_TASK, contexts, [team.code, position])
    }

    let fast_path = |thread: &mut FastPath| {
        if index != 0 && region_state().region_end.get().is_none() || thread.is_due_to_pack() {
            return None;
        }
        let event = describe(interest(Op::OMP_IMPLICIT_TASK), team, team_size, index);
        let task = scope::opened(thread.begin_under(Some(team.id), Scopes, event))?;
        region_state().latest.set(task.start());
        if index != 0 {
            thread.inherit_range(team.range);
        }
        Some(team.add_member(task, index))
    };
    if Thread::if_fast_path(fast_path).is_none() {
        slow_path(team, team_size, index);
    }
}

impl Team {
    /// Enters the calling thread in the team. The primary thread's task keeps the team's address,
    /// and a worker says where to leave the region's end.
    #[inline(always)]
    fn add_member(&self, task: &Slot, index: c_uint) -> Option<()> {
        if index == 0 {
            task.set_source_data(std::ptr::from_ref(self).expose_provenance() as u64);
            return Some(());
        }
        task.set_source_data(0);
        region_state().last_team.set(std::ptr::from_ref(self).addr() as u64);
        let member = self.members.get(index as usize)?;
        let own = std::ptr::from_ref(region_state().region_end.get()?).cast_mut();
        // A team keeps its members from region to region, so this line stays shared.
        if member.load(Relaxed) != own {
            member.store(own, Release);
        }
        Some(())
    }
}

#[inline(never)]
extern "C" fn end_task(flags: c_int) {
    #[inline(never)]
    extern "C" fn slow_path(flags: c_int) {
        Thread::with_own(|thread| {
            let now = clamp_to_region_end(clock::now);
            if scope::top_is(thread, Op::OMP_IMPLICIT_TASK) || unwind_to_task(thread, flags, now) {
                if !publish_region_end(scope::top(thread), now) {
                    thread.inherit_range(RangeRef::NONE);
                }
                scope::close::<2>(thread, now);
            }
        });
    }

    let fast_path = |thread: &mut FastPath| {
        let now = clamp_to_region_end(|| thread.now());
        try_end_task(thread, now)
    };
    if Thread::if_fast_path(fast_path).is_none() {
        slow_path(flags);
    }
}

/// Ends the innermost scope if it is an implicit task.
#[inline(always)]
pub(crate) fn try_end_task(thread: &mut FastPath, now: Ticks) -> Option<()> {
    let task = scope::top(thread);
    scope::try_close::<2>(thread, Op::OMP_IMPLICIT_TASK, now)?;
    // A slot that has just been freed has lost only its header.
    if !publish_region_end(task, now) {
        thread.inherit_range(RangeRef::NONE);
    }
    Some(())
}

/// Ends the scopes that the task leaves open, and an initial task itself. Returns true if an
/// implicit task is then on top.
#[cold]
#[inline(never)]
fn unwind_to_task(thread: &mut Thread, flags: c_int, now: Ticks) -> bool {
    let Some((depth, task)) =
        scope::innermost(thread, |op| scope::is_task(op) && op != Op::OMP_TASK)
    else {
        return false;
    };
    let is_implicit = task.header().op() == Op::OMP_IMPLICIT_TASK;
    // Without the flag, this is the end of an implicit task that began untraced.
    let ends_initial_task = !is_implicit && flags & TASK_INITIAL != 0;
    scope::close_above(thread, depth + usize::from(!ends_initial_task), now);
    is_implicit
}

/// Gives each worker the region's end, if `task` is the primary thread's. Returns false for a
/// worker's task.
///
/// It runs before the workers can go to another team, which `parallel_end` does not.
#[inline(always)]
fn publish_region_end(task: &Slot, now: Ticks) -> bool {
    let data = Data::new(task.source_data());
    let Some(team) = team_of(Some(&data)) else { return false };
    let size = (task.arg(1) >> 32) as usize;
    for member in (1..size).map_while(|index| team.members.get(index)) {
        // SAFETY: the pointer is null, or to a cell that is never freed.
        if let Some(end) = unsafe { member.load(Acquire).as_ref() } {
            end.0.store(now.0, Relaxed);
        }
    }
    true
}
