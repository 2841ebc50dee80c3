//! Finds the name that a renamed kernel takes.
//!
//! That is the text of the thread's last mark in its innermost range, or else that of the range
//! that the kernel belongs to. So a mark names kernels until its range ends, except for those of the
//! ranges inside that one.

use rocprof_core::{StackKind, Thread};
use rocprof_os::{fast_local, transparently};
use rocprof_record::{CorrelationId, TextId};
use std::cell::Cell;
use std::ptr::NonNull;

/// The ranges from this depth on share the last entry.
const DEPTHS: usize = 64;

/// The last mark at each depth of ranges, with the ID of the range that it was made in.
type Marks = [Cell<(CorrelationId, TextId)>; DEPTHS];

// They are on the heap from the thread's first mark on, since thread-local storage is scarce.
fast_local!(fn last_marks() -> &Cell<Option<NonNull<Marks>>>);

fn entry_of(thread: &Thread) -> Option<&Cell<(CorrelationId, TextId)>> {
    // SAFETY: only this thread has the pointer, and it frees the marks only as it exits.
    last_marks().get().map(|marks| &unsafe { marks.as_ref() }[depth_of(thread)])
}

/// Frees the marks of a thread that exits.
pub(crate) fn forget_marks() {
    // SAFETY: it is the box that `name_next_kernels` has leaked.
    drop(last_marks().take().map(|marks| unsafe { Box::from_raw(marks.as_ptr()) }));
}

fn depth_of(thread: &Thread) -> usize {
    thread.stack(StackKind::Ranges).depth().min(DEPTHS - 1)
}

/// Notes the text of a mark, as the name for this thread's next kernels.
pub fn name_next_kernels(thread: &Thread, text: TextId) {
    if last_marks().get().is_none() {
        let none = || Box::new([const { Cell::new((CorrelationId(0), TextId::NONE)) }; DEPTHS]);
        last_marks().set(transparently(|| NonNull::from(Box::leak(none()))));
    }
    entry_of(thread).inspect(|entry| entry.set((thread.range().id, text)));
}

/// Returns the name for a kernel that this thread launches now, if a mark or a range gives it one.
pub(super) fn new_name(thread: &Thread, range: TextId) -> Option<TextId> {
    let last = entry_of(thread).map(Cell::get);
    let mark = last.and_then(|(marked_in, mark)| (marked_in == thread.range().id).then_some(mark));
    mark.into_iter().chain([range]).find(|&text| text != TextId::NONE)
}
