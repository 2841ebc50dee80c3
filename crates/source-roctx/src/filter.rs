//! `ROCPROF_RANGE`: a context records only what begins inside ranges with certain names.
//!
//! The core asks [`is_inside`] at each event. Ranges are matched even while nobody traces them,
//! since tracing may be resumed inside one.

use crate::message::Message;
use crate::nesting::range_nesting;
use rocprof_core::{Context, Thread};
use rocprof_os::transparently;
use rocprof_record::{Kind, Op};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use wildmatch::WildMatch;

static FILTER: OnceLock<NameFilter> = OnceLock::new();
/// How many process-wide ranges that passed the filter are open. Each counts for every thread.
static OPEN_PROCESS_RANGES: AtomicUsize = AtomicUsize::new(0);
/// The number of those, and of the threads that are in a recorded range that passed the filter.
static OPEN_RANGES: AtomicUsize = AtomicUsize::new(0);

struct NameFilter {
    as_given: String,
    patterns: Vec<WildMatch>,
    has_matched: AtomicBool,
    on_change: fn(bool),
}

/// Makes `context` record only inside ranges that match `names`. Call it before the first event.
///
/// The names may have `*` and `?`. They are separated by `;`, because C++ names have commas.
/// `on_change` learns whether any such range is open in the process.
pub fn filter_by_range(context: Context, names: &str, on_change: fn(bool)) {
    let patterns = names.split(';').map(str::trim).filter(|name| !name.is_empty());
    let patterns: Vec<WildMatch> = patterns.map(WildMatch::new).collect();
    if patterns.is_empty() {
        return;
    }
    let filter =
        NameFilter { as_given: names.to_owned(), patterns, has_matched: false.into(), on_change };
    if FILTER.set(filter).is_ok() {
        on_change(false);
        context.set_range_filter(is_inside);
        // Work that another thread submits is known to be inside by its range's record.
        context.select([Op::RANGE]);
    }
}

/// Returns the filter's names, if no range has matched any of them.
pub fn unmatched_names() -> Option<&'static str> {
    FILTER.get().filter(|filter| !filter.has_matched.load(Relaxed)).map(|filter| &*filter.as_given)
}

pub(crate) fn describe(thread: &mut Thread) {
    if let Some(filter) = FILTER.get() {
        let message = format!("work is traced only under ranges named {}", filter.as_given);
        thread.note(Kind::Marker.name(), false, &message);
    }
}

#[inline(always)]
pub(crate) fn is_set() -> bool {
    FILTER.get().is_some()
}

fn is_inside() -> Option<bool> {
    let (depth, filter_depth) = (range_nesting().depth.get(), range_nesting().filter_depth.get());
    let is_inside = (1..=depth).contains(&filter_depth) || OPEN_PROCESS_RANGES.load(Relaxed) != 0;
    (is_inside || depth > 0).then_some(is_inside)
}

/// Returns whether there is a filter, and a range of this name passes it.
#[cold]
#[inline(never)]
pub(crate) fn matches(message: Message) -> bool {
    let Some(filter) = FILTER.get() else { return false };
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
    let filter_depth = &range_nesting().filter_depth;
    if is_set() && !(1..depth).contains(&filter_depth.get()) {
        filter_depth.set(if matches(message) { depth } else { 0 });
    }
}

/// Notes a push that has a record. A range without one is popped by a path that calls nothing.
#[inline(always)]
pub(crate) fn recorded(depth: u32) {
    let nesting = range_nesting();
    if (1..=depth).contains(&nesting.filter_depth.get()) && nesting.counted_depth.get() == 0 {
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
    let Some(filter) = FILTER.get() else { return };
    _ = if opens { OPEN_RANGES.fetch_add(1, SeqCst) } else { OPEN_RANGES.fetch_sub(1, SeqCst) };
    let mut is_any_open = OPEN_RANGES.load(SeqCst) > 0;
    // Another thread's report may cross this one, so it is repeated until it is still true.
    loop {
        (filter.on_change)(is_any_open);
        if is_any_open == (OPEN_RANGES.load(SeqCst) > 0) {
            return;
        }
        is_any_open = !is_any_open;
    }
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
