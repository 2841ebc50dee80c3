//! Pauses and resumes the tracer when the program or the command asks for it.

use crate::pause_log::{self, Reason};
use crate::{TRACER, Tracer};
use rocprof_record::Tid;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The number of calls that have left the state in which tracing began, and have not been undone.
/// They are resumptions if it began paused, and otherwise pauses.
static DEPTH: AtomicUsize = AtomicUsize::new(0);

/// Pauses or resumes tracing for one thread, or with `None` for all.
pub fn set_paused(thread: Option<Tid>, paused: bool) {
    let Some(tracer) = TRACER.get() else { return };
    tracer.was_paused.fetch_or(paused, SeqCst);
    match thread {
        Some(tid) => {
            pause_log::set_thread(tid, paused);
            tracer.context.mute(tid, paused);
        }
        None if tracer.settings.nests_pauses => nest(tracer, paused),
        None => apply(tracer, paused),
    }
}

/// Notes whether any of the ranges to which tracing is limited is open.
pub(crate) fn note_chosen_ranges(is_any_open: bool) {
    pause_log::set(Reason::OutsideRanges, !is_any_open);
}

/// Pauses or resumes the whole process, however the program's own calls nest.
pub(crate) fn apply(tracer: &Tracer, paused: bool) {
    tracer.was_paused.fetch_or(paused, SeqCst);
    pause_log::set(Reason::Paused, paused);
    if paused { tracer.context.stop() } else { tracer.context.start() }
}

/// Counts a call, so that only the outermost pair takes effect. A call that undoes none is ignored.
fn nest(tracer: &Tracer, paused: bool) {
    let starts_paused = tracer.settings.starts_paused;
    if paused == starts_paused {
        let _ = DEPTH.try_update(SeqCst, SeqCst, |depth| depth.checked_sub(1));
    } else {
        DEPTH.fetch_add(1, SeqCst);
    }
    // Another thread may change the depth meanwhile, and apply its state before this one does.
    let should_pause = || (DEPTH.load(SeqCst) == 0) == starts_paused;
    loop {
        let paused = should_pause();
        apply(tracer, paused);
        if should_pause() == paused {
            break;
        }
    }
}
