//! Runs a function on a stack of our own, on the calling thread.
//!
//! The demangler recurses as deeply as a name is nested, and in the library it runs on a thread of
//! the program's, whose stack may be almost full. Another thread will not do: kernels are often
//! loaded from a constructor inside `dlopen`, where waiting for a new thread can deadlock.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const GUARD_BYTES: usize = 64 << 10;

/// A mapping of `BYTES` bytes with a guard at its low end. Only the pages in use take memory.
pub(crate) struct Stack<const BYTES: usize>(NonNull<c_void>);

/// Keeps one stack between calls, which saves mapping it and faulting its pages in for each symbol.
/// It takes no lock, so a fork at any moment at worst loses the stack.
pub(crate) struct SpareStack<const BYTES: usize>(AtomicPtr<c_void>);

impl<const BYTES: usize> SpareStack<BYTES> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// Runs `work` on the spare stack, or on a new one if that is in use. Returns `None` if no stack
    /// can be mapped.
    pub(crate) fn run<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        let spare = NonNull::new(self.0.swap(null_mut(), Acquire));
        let mut stack: Stack<BYTES> = spare.map(Stack).or_else(Stack::map)?;
        let result = stack.run(work);
        if self.0.compare_exchange(null_mut(), stack.0.as_ptr(), AcqRel, Acquire).is_ok() {
            std::mem::forget(stack);
        }
        Some(result)
    }
}

impl<const BYTES: usize> Stack<BYTES> {
    /// Maps a stack. Returns `None` if the address space is used up.
    pub(crate) fn map() -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: a new mapping overlaps nothing, and the guard is part of it.
        unsafe {
            let base =
                libc::mmap(null_mut(), BYTES, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            let stack = Self(NonNull::new(base).filter(|_| base != libc::MAP_FAILED)?);
            (libc::mprotect(base, GUARD_BYTES, libc::PROT_NONE) == 0).then_some(stack)
        }
    }

    /// Runs `work` on this stack. A panic goes on from the caller's stack.
    pub(crate) fn run<R>(&mut self, work: impl FnOnce() -> R) -> R {
        extern "C" fn enter(call: &mut &mut dyn FnMut()) {
            call();
        }

        let (mut work, mut result) = (Some(work), None);
        let mut call = || result = work.take().map(|work| catch_unwind(AssertUnwindSafe(work)));
        // SAFETY: the end of the mapping is aligned, `&mut self` keeps other calls off the stack,
        // and `call` does not unwind.
        unsafe { call_on_stack(&mut (&mut call as _), enter, self.0.as_ptr().byte_add(BYTES)) };
        result.expect("the call has run").unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl<const BYTES: usize> Drop for Stack<BYTES> {
    fn drop(&mut self) {
        // SAFETY: this value owns the mapping, and nothing runs on it.
        unsafe { libc::munmap(self.0.as_ptr(), BYTES) };
    }
}

/// Calls `function(argument)` with the stack pointer at `top`. The unwind directives let a debugger
/// or a backtrace find the way back to the caller's stack.
///
/// # Safety
/// `top` is the end of a writable region that nothing else uses, and is aligned to 16 bytes.
#[unsafe(naked)]
unsafe extern "C" fn call_on_stack(
    argument: &mut &mut dyn FnMut(),
    function: extern "C" fn(&mut &mut dyn FnMut()),
    top: *mut c_void,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_call_gets_another_stack_and_a_panic_reaches_the_caller() {
        let spare = SpareStack::<{ 1 << 20 }>::new();
        let address = || std::ptr::from_ref(std::hint::black_box(&[0u8; 8].clone())).addr();
        let (outer, inner) = spare.run(|| (address(), spare.run(address).unwrap())).unwrap();
        assert!(outer.abs_diff(inner) > 1 << 19);
        assert!(catch_unwind(|| spare.run(|| panic!("on the other stack"))).is_err());
        assert_eq!(spare.run(|| 7), Some(7));
    }
}
