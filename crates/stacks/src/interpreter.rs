//! Adds the frames that are not native to a stack: those of Python, and PyTorch's operators.
//!
//! Each of them has an address on the native stack, which says between which native frames it goes.

use crate::kept::KeptStack;
use crate::operators::OpenOperator;
use crate::unwinder::NativeFrame;
use rocprof_core::Thread;
use rocprof_os::{is_memory_exhausted, transparently};
use rocprof_python::{Interpreter, mix};
use rocprof_record::stack::{Frame, Frames, StackWriter};

/// Returns a number that stands for the frames which [`write()`] would add now, or zero for none.
#[inline(always)]
pub(crate) fn key(thread: &Thread) -> u64 {
    let of_python = Interpreter::get().map_or(0, Interpreter::key);
    OpenOperator::all(thread).fold(of_python, |key, operator| mix(key, operator.key()))
}

/// Writes the native frames, which come innermost first, with the others in their places.
///
/// The interpreter's own native frames are left out, unless it runs no Python code. What is outside a
/// backward operator is only the autograd engine, so the stack of its forward operator takes that place.
pub(crate) fn write(thread: &Thread, native: &[NativeFrame], writer: &mut StackWriter) {
    let mut python = Interpreter::get().into_iter().flat_map(Interpreter::frames).peekable();
    let hidden = python.peek().and(Interpreter::get());
    let is_shown =
        |frame: &&NativeFrame| hidden.is_none_or(|it| !it.has_code_at(frame.return_address));
    let mut native = native.iter().filter(is_shown).peekable();
    let (mut operators, mut has_room) = (OpenOperator::all(thread).peekable(), true);
    while has_room {
        let of_python = python.peek().map_or(usize::MAX, |frame| frame.stack_address);
        let of_operator = operators.peek().map_or(usize::MAX, |it| it.stack_address());
        if let Some(next) = native.next_if(|next| next.place <= of_python.min(of_operator)) {
            has_room = writer.push(next.frame);
        } else if let Some(operator) = operators.next_if(|_| of_operator <= of_python) {
            let Some(name) = operator.name().map(String::from_utf8_lossy) else { continue };
            has_room =
                writer.push(Frame::Operator { name: &name, is_backward: operator.is_backward() });
            if let Some(forward) = operator.forward() {
                forward.frames().all(|frame| writer.push(frame));
                return;
            }
        } else if let Some(rocprof_python::Frame { function, file, line, .. }) = &python.next() {
            has_room = writer.push(Frame::Python { function, file, line: *line });
        } else {
            return;
        }
    }
}

impl KeptStack {
    /// Keeps the calling thread's Python frames and operators. Returns `None` if there is no room.
    #[inline(always)]
    pub fn of_caller(thread: &Thread) -> Option<Self> {
        Self::with_key(key(thread), || {
            (!is_memory_exhausted()).then(|| transparently(|| keep(thread)))??
        })
    }
}

#[inline(never)]
fn keep(thread: &Thread) -> Option<KeptStack> {
    let mut writer = StackWriter::default();
    write(thread, &[], &mut writer);
    let frames = Vec::from_iter(Frames::of(str::from_utf8(writer.text().bytes).ok()?));
    frames.into_iter().try_rfold(None, |caller, frame| KeptStack::new(frame, caller).map(Some))?
}
