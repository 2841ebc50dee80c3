//! Finds the name that a renamed kernel takes.
//!
//! That is the text of the thread's last mark in its innermost range, or else that of the range
//! that the kernel belongs to. So a mark names kernels until its range ends, except for those of the
//! ranges inside that one.

use rocprof_core::{StackKind, Thread};
use rocprof_record::{CorrelationId, TextId};
use std::cell::Cell;

/// The ranges from this depth on share the last entry, since thread-local storage is scarce.
const DEPTHS: usize = 5;

thread_local! {
    /// The last mark at each depth of ranges, with the ID of the range that it was made in.
    static MARKS: [Cell<(CorrelationId, TextId)>; DEPTHS] =
        const { [const { Cell::new((CorrelationId(0), TextId::NONE)) }; DEPTHS] };
}

fn depth_of(thread: &Thread) -> usize {
    thread.stack(StackKind::Ranges).depth().min(DEPTHS - 1)
}

/// Notes the text of a mark, as the name for this thread's next kernels.
pub fn name_next_kernels(thread: &Thread, text: TextId) {
    MARKS.with(|marks| marks[depth_of(thread)].set((thread.range().id, text)));
}

/// Returns the name for a kernel that this thread launches now, if a mark or a range gives it one.
pub(super) fn new_name(thread: &Thread, range: TextId) -> Option<TextId> {
    let (marked_in, mark) = MARKS.with(|marks| marks[depth_of(thread)].get());
    let mark = (marked_in == thread.range().id).then_some(mark);
    mark.into_iter().chain([range]).find(|&text| text != TextId::NONE)
}
