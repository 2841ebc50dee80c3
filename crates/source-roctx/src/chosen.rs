//! The ranges, chosen by name, to which a context is confined.

use crate::Message;
use rocprof_core::{Context, RangeFilter, Thread};
use rocprof_os::transparently;
use rocprof_record::{Kind, Op};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wildmatch::WildMatch;

static CHOICE: OnceLock<Choice> = OnceLock::new();

struct Choice {
    as_given: String,
    patterns: Vec<WildMatch>,
    has_matched: AtomicBool,
}

/// `names` have `*` and `?`, and `;` between them: C++ names have commas. Only before the first event.
pub fn filter_by_range(context: Context, names: &str) {
    let patterns = names.split(';').map(str::trim).filter(|name| !name.is_empty());
    let patterns: Vec<WildMatch> = patterns.map(WildMatch::new).collect();
    if !patterns.is_empty() && RangeFilter::begin(context, [Op::RANGE, Op::PROCESS_RANGE]).is_some()
    {
        // Work that another thread submits is known to be inside by its range's record.
        context.select([Op::RANGE]);
        let _ =
            CHOICE.set(Choice { as_given: names.to_owned(), patterns, has_matched: false.into() });
    }
}

/// The names, if no range has had any of them.
pub fn unmatched_names() -> Option<&'static str> {
    CHOICE.get().filter(|choice| !choice.has_matched.load(Relaxed)).map(|choice| &*choice.as_given)
}

pub(crate) fn describe(thread: &mut Thread) {
    if let Some(choice) = CHOICE.get() {
        let message = format!("work is traced only under ranges named {}", choice.as_given);
        thread.note(Kind::Marker.name(), false, &message);
    }
}

impl Choice {
    #[cold]
    #[inline(never)]
    fn has(&self, message: Message) -> bool {
        // Its start, where the rest is not UTF-8: converting would allocate.
        let name = message.kept_bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let is_chosen =
            transparently(|| self.patterns.iter().any(|it| it.matches(name))) == Some(true);
        if is_chosen && !self.has_matched.load(Relaxed) {
            self.has_matched.store(true, Relaxed);
        }
        is_chosen
    }
}

/// Before the range's own record begins. `depth` counts it.
#[inline(always)]
pub(crate) fn pushing(message: Message, depth: u32) {
    if let Some(choice) = CHOICE.get()
        && !(1..depth).contains(&RangeFilter::depth().get())
    {
        RangeFilter::depth().set(if choice.has(message) { depth } else { 0 });
    }
}

#[inline(always)]
pub(crate) fn popped(left: u32) {
    if RangeFilter::depth().get() > left {
        RangeFilter::depth().set(0);
    }
}

/// Returns true if the range is chosen, and so must be [`stopped`].
#[inline(always)]
pub(crate) fn starting(message: Message) -> bool {
    let is_chosen = CHOICE.get().is_some_and(|choice| choice.has(message));
    if is_chosen {
        RangeFilter::open_for_all_threads();
    }
    is_chosen
}

#[inline(always)]
pub(crate) fn stopped(was_chosen: bool) {
    if was_chosen {
        RangeFilter::close_for_all_threads();
    }
}
