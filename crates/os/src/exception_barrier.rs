//! Keeps a plugin's C++ exception out of the library's frames.
//!
//! Rust aborts when such an exception reaches `catch_unwind` or an `extern "C"` function, and its
//! message says nothing of the exception. So a frame of ours tells the unwinder that there is no
//! handler. C++ then calls `std::terminate`, which prints the exception's type and `what()`, with
//! the stack still as it was at the `throw`. Backtraces and Rust's panics pass that frame.

use std::ffi::{c_int, c_void};

/// The unwinder's `_UA_SEARCH_PHASE`.
const SEARCH_PHASE: c_int = 1;
/// Its `_URC_FATAL_PHASE1_ERROR`.
const NO_HANDLER: c_int = 3;
/// Its `_URC_CONTINUE_UNWIND`.
pub(crate) const CONTINUE_UNWINDING: c_int = 8;

/// Takes the address of the closure that it is to call.
pub(crate) type Trampoline = unsafe extern "C-unwind" fn(*mut c_void);
/// A function in assembly that calls a [`Trampoline`] with the address.
pub(crate) type Frame<T> = unsafe extern "C-unwind" fn(*mut c_void, Trampoline) -> T;

/// Runs `work`. A C++ exception that leaves it ends the process as an uncaught one does.
pub fn stop_exceptions<R>(work: impl FnOnce() -> R) -> R {
    let mut result = None;
    call_inside(barrier, || result = Some(work()));
    result.expect("the barrier returns only if the work does")
}

pub(crate) fn call_inside<T, F: FnOnce()>(frame: Frame<T>, work: F) -> T {
    unsafe extern "C-unwind" fn call<F: FnOnce()>(work: *mut c_void) {
        // SAFETY: it is the address below.
        if let Some(work) = unsafe { (*work.cast::<Option<F>>()).take() } {
            work();
        }
    }

    let mut work = Some(work);
    // SAFETY: the frame passes the address on to the function.
    unsafe { frame((&raw mut work).cast(), call::<F>) }
}

/// Returns whether an exception's class names C++. It is four letters for the vendor, `C++`, and a
/// last byte that varies.
pub(crate) fn is_of_cxx(class: u64) -> bool {
    class.to_be_bytes()[4..7] == *b"C++"
}

extern "C" fn personality(_version: c_int, actions: c_int, class: u64) -> c_int {
    if actions & SEARCH_PHASE != 0 && is_of_cxx(class) { NO_HANDLER } else { CONTINUE_UNWINDING }
}

#[unsafe(naked)]
unsafe extern "C-unwind" fn barrier(closure: *mut c_void, call: Trampoline) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        // 0x1b is the encoding of a signed 32-bit offset from here.
        ".cfi_personality 0x1b, {personality}",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call rsi",
        "pop rax",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        personality = sym personality,
    );
}
