//! `ROCPROF_RANGE`: a context records only what begins inside ranges with certain names.
//!
//! The core asks [`is_inside`] at each event. Ranges are matched even while nobody traces them,
//! since tracing may be resumed inside one. Each capture of a process on standby may have a filter
//! of its own, which knows only the ranges that begin after it.

use crate::message::Message;
use crate::nesting::range_nesting;
use rocprof_core::{Context, Thread};
use rocprof_os::{List, transparently};
use rocprof_record::Kind;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use wildmatch::WildMatch;

/// Every filter that has been used. None is freed, since a thread may be matching against it.
static FILTERS: List<NameFilter> = List::new();
/// The one of those that applies now, or null.
static FILTER: AtomicPtr<NameFilter> = AtomicPtr::new(std::ptr::null_mut());
/// How often [`FILTER`] has changed.
static CHANGES: AtomicU32 = AtomicU32::new(0);
static ON_CHANGE: OnceLock<fn(bool)> = OnceLock::new();
/// How many process-wide ranges that passed the filter are open. Each counts for every thread.
static OPEN_PROCESS_RANGES: AtomicUsize = AtomicUsize::new(0);
/// The number of those, and of the threads that are in a recorded range that passed the filter.
static OPEN_RANGES: AtomicUsize = AtomicUsize::new(0);

struct NameFilter {
    as_given: String,
    patterns: Vec<WildMatch>,
    has_matched: AtomicBool,
}

fn current() -> Option<&'static NameFilter> {
    // SAFETY: the pointer is null, or to one of the filters.
    unsafe { FILTER.load(Acquire).as_ref() }
}

/// Makes `context` record only inside ranges that match `names`, or everywhere if there are none.
/// The context must select ranges, by which other threads' work is known to be inside.
///
/// The names may have `*` and `?`. They are separated by `;`, because C++ names have commas.
/// `on_change` learns whether any such range is open in the process, and true if there are no names.
pub fn filter_by_range(context: Context, names: &str, on_change: fn(bool)) {
    let patterns = names.split(';').map(str::trim).filter(|name| !name.is_empty());
    let patterns: Vec<WildMatch> = patterns.map(WildMatch::new).collect();
    let filter = (!patterns.is_empty()).then(|| {
        let new = NameFilter { as_given: names.to_owned(), patterns, has_matched: false.into() };
        FILTERS.iter().find(|known| known.as_given == names).unwrap_or_else(|| FILTERS.push(new))
    });
    let pointer = filter.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut();
    if FILTER.swap(pointer, SeqCst) != pointer {
        CHANGES.fetch_add(1, SeqCst);
        ON_CHANGE.get_or_init(|| on_change);
        report_open_ranges();
        context.set_range_filter(filter.map(|_| is_inside as _));
    }
}

/// Returns the filter's names, if no range has matched any of them.
pub fn unmatched_names() -> Option<&'static str> {
    current().filter(|filter| !filter.has_matched.load(Relaxed)).map(|filter| &*filter.as_given)
}

pub(crate) fn describe(thread: &mut Thread) {
    if let Some(filter) = current() {
        let message = format!("work is traced only under ranges named {}", filter.as_given);
        thread.note(Kind::Marker.name(), false, &message);
    }
}

#[inline(always)]
pub(crate) fn is_set() -> bool {
    !FILTER.load(Relaxed).is_null()
}

/// Returns the depth inside this thread's outermost range that passed the present filter, or zero.
#[inline(always)]
fn filter_depth() -> u32 {
    let nesting = range_nesting();
    let is_current = nesting.filter_changes.get() == CHANGES.load(Relaxed);
    if is_current { nesting.filter_depth.get() } else { 0 }
}

fn is_inside() -> Option<bool> {
    let (depth, filter_depth) = (range_nesting().depth.get(), filter_depth());
    let is_inside = (1..=depth).contains(&filter_depth) || OPEN_PROCESS_RANGES.load(Relaxed) != 0;
    (is_inside || depth > 0).then_some(is_inside)
}

/// Returns whether there is a filter, and a range of this name passes it.
#[cold]
#[inline(never)]
pub(crate) fn matches(message: Message) -> bool {
    let Some(filter) = current() else { return false };
    // Only the part before the first invalid UTF-8 counts: converting would allocate.
    let name = message.bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let is_match =
        transparently(|| filter.patterns.iter().any(|it| it.matches(name))) == Some(true);
    if is_match && !filter.has_matched.load(Relaxed) {
        filter.has_matched.store(true, Relaxed);
    }
    is_match
}

/// Notes a push, before its record begins. `depth` counts the new range.
#[inline(always)]
pub(crate) fn pushed(message: Message, depth: u32) {
    if is_set() && !(1..depth).contains(&filter_depth()) {
        range_nesting().filter_changes.set(CHANGES.load(Relaxed));
        range_nesting().filter_depth.set(if matches(message) { depth } else { 0 });
    }
}

/// Notes a push that has a record. A range without one is popped by a path that calls nothing.
#[inline(always)]
pub(crate) fn recorded(depth: u32) {
    let nesting = range_nesting();
    if is_set() && (1..=depth).contains(&filter_depth()) && nesting.counted_depth.get() == 0 {
        nesting.counted_depth.set(depth);
        count(true);
    }
}

/// Notes the pop of a range with a record, after which `left` ranges are open.
#[inline(always)]
pub(crate) fn popped(left: u32) {
    if range_nesting().counted_depth.get() > left {
        range_nesting().counted_depth.set(0);
        count(false);
    }
}

#[cold]
#[inline(never)]
fn count(opens: bool) {
    _ = if opens { OPEN_RANGES.fetch_add(1, SeqCst) } else { OPEN_RANGES.fetch_sub(1, SeqCst) };
    report_open_ranges();
}

fn report_open_ranges() {
    let Some(on_change) = ON_CHANGE.get() else { return };
    let is_collecting = || OPEN_RANGES.load(SeqCst) > 0 || FILTER.load(SeqCst).is_null();
    let mut reported = is_collecting();
    // Another thread's report may cross this one, so it is repeated until it is still true.
    loop {
        on_change(reported);
        if reported == is_collecting() {
            return;
        }
        reported = !reported;
    }
}

/// Returns whether a process-wide range that passed any filter is open.
#[inline(always)]
pub(crate) fn has_process_ranges() -> bool {
    OPEN_PROCESS_RANGES.load(Relaxed) != 0
}

/// Notes the start of a process-wide range that [`matches()`].
pub(crate) fn process_range_started() {
    OPEN_PROCESS_RANGES.fetch_add(1, Relaxed);
    count(true);
}

pub(crate) fn process_range_stopped() {
    OPEN_PROCESS_RANGES.fetch_sub(1, Relaxed);
    count(false);
}
