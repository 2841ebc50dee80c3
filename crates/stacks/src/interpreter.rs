//! Adds the frames that are not native to a stack.

use crate::unwinder::NativeFrame;
use rocprof_core::Thread;
use rocprof_record::stack::StackWriter;

/// Returns a number that stands for the frames which [`write()`] would add now, or zero for none.
#[inline(always)]
pub(crate) fn key(_thread: &Thread) -> u64 {
    0
}

/// Writes the native frames, which come innermost first, with the others in their places.
pub(crate) fn write(_thread: &mut Thread, native: &[NativeFrame], writer: &mut StackWriter) {
    for frame in native {
        writer.push(frame.frame);
    }
}
