//! The entry points that take the place of libgomp's functions.
//!
//! A process may have several copies of libgomp, so a wrapper cannot keep its function in a static.
//! Each function of each copy has an entry point of its own, which tells the wrapper what was called
//! and from where. All these functions take and return only integers and pointers.

use crate::abi::Code;
use crate::scope;
use rocprof_core::Thread;
use rocprof_os::in_each_object;
use rocprof_record::Op;
use std::mem::transmute;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

/// This is enough for sixteen copies of libgomp.
const COUNT: usize = 896;
/// The size of one entry point: a `lea` and a `jmp`.
const ENTRY_POINT_BYTES: usize = 12;
const REGISTER_ARGUMENTS: usize = 6;

static FUNCTIONS: [Function; COUNT] = [const { Function::unused() }; _];
static USED: AtomicUsize = AtomicUsize::new(0);
/// The start and the length of this library.
static OWN_CODE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];

/// Runs in place of a function. It may unwind, since a thread can be cancelled in a region.
pub(super) type Wrapper = extern "C-unwind" fn(Call) -> usize;

/// The function into which the compiler has moved the body of a region or a task.
pub(super) type Body = unsafe extern "C-unwind" fn(usize);

/// Returns the code address that stands for a region or a task.
///
/// GCC's line table has no line for the call that begins one, but has the directive's at the start
/// of the body. A code address is looked up one byte earlier, as a return address must be.
#[inline(always)]
pub(super) fn code_of_body(body: usize) -> Code {
    body as Code + 1
}

/// Describes one function of one copy of libgomp.
#[repr(C)]
pub(super) struct Function {
    wrapper: AtomicUsize,
    pub(super) original: AtomicUsize,
    /// The other functions of that copy which the wrapper needs.
    related: [AtomicUsize; 3],
    /// Tells apart the functions that share a wrapper.
    kind: AtomicU8,
}

impl Function {
    const fn unused() -> Self {
        Self {
            wrapper: AtomicUsize::new(0),
            original: AtomicUsize::new(0),
            related: [const { AtomicUsize::new(0) }; _],
            kind: AtomicU8::new(0),
        }
    }

    /// Returns `None` if all entry points are in use.
    pub(super) fn new(wrapper: Wrapper, kind: u8, related: &[usize]) -> Option<&'static Self> {
        let function = FUNCTIONS.get(USED.fetch_add(1, Relaxed))?;
        function.wrapper.store(wrapper as usize, Relaxed);
        function.kind.store(kind, Relaxed);
        for (cell, &address) in function.related.iter().zip(related) {
            cell.store(address, Relaxed);
        }
        Some(function)
    }

    /// Returns the address that callers get in place of the function's.
    pub(super) fn entry_point(&'static self) -> usize {
        let offset = std::ptr::from_ref(self).addr() - FUNCTIONS.as_ptr().addr();
        let first = (entry_points as *const ()).expose_provenance();
        first + offset / size_of::<Self>() * ENTRY_POINT_BYTES
    }
}

pub(super) fn find_own_code() {
    let address = (entry_points as *const ()).addr();
    for own in in_each_object(|object| object.contains(address).then(|| object.extent())) {
        OWN_CODE[0].store(own.start, Relaxed);
        OWN_CODE[1].store(own.len(), Relaxed);
    }
}

/// Points to what an entry point has on its stack during a call: the [`Function`], the arguments
/// that came in registers, the return address, and any further arguments.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Call(*const usize);

impl Call {
    #[inline(always)]
    fn word(self, index: usize) -> usize {
        // SAFETY: a `Call` is used only by the wrapper that got it, which asks for no more arguments
        // than the newest form of its function has. An older form leaves other words of the caller's
        // frame in their place.
        unsafe { self.0.add(index).read() }
    }

    #[inline(always)]
    fn function(self) -> &'static Function {
        // SAFETY: the entry point has stored the address of one of `FUNCTIONS`.
        unsafe { &*std::ptr::with_exposed_provenance(self.word(0)) }
    }

    #[inline(always)]
    pub(super) fn kind(self) -> u8 {
        self.function().kind.load(Relaxed)
    }

    /// Returns the address of a related function, or zero.
    #[inline(always)]
    pub(super) fn related(self, index: usize) -> usize {
        self.function().related[index].load(Relaxed)
    }

    /// Returns the first arguments. The bits above an argument's own width are undefined.
    #[inline(always)]
    pub(super) fn arguments<const N: usize>(self) -> [usize; N] {
        std::array::from_fn(|index| self.word(1 + index + usize::from(index >= REGISTER_ARGUMENTS)))
    }

    /// Returns the place of the call in the program. The last call of a body may be a jump, which
    /// returns to us. It has the place of that region or task.
    #[inline(always)]
    pub(super) fn code(self) -> Code {
        #[inline(never)]
        fn of_running_body() -> Option<Code> {
            let has_body = |op| matches!(op, Op::OMP_TASK | Op::OMP_IMPLICIT_TASK);
            let find = |thread: &mut Thread| Some(scope::innermost(thread, has_body)?.1.arg(0));
            scope::is_inside().then(|| Thread::with_own(find))??
        }

        let address = self.word(1 + REGISTER_ARGUMENTS);
        if address.wrapping_sub(OWN_CODE[0].load(Relaxed)) < OWN_CODE[1].load(Relaxed) {
            return of_running_body().unwrap_or(0);
        }
        address as Code
    }

    /// Makes the call as the program meant it, for a function of at most `N` arguments.
    #[inline(always)]
    pub(super) fn pass_on<const N: usize>(self) -> usize {
        // SAFETY: they are the caller's own arguments.
        unsafe { self.pass_on_with(self.arguments::<N>()) }
    }

    /// Calls libgomp's function with other arguments.
    ///
    /// # Safety
    /// The function accepts them.
    #[inline(always)]
    pub(super) unsafe fn pass_on_with<const N: usize>(self, arguments: [usize; N]) -> usize {
        type W = usize;
        type Short = unsafe extern "C-unwind" fn(W) -> W;
        type Medium = unsafe extern "C-unwind" fn(W, W, W, W, W) -> W;
        type Long = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W) -> W;

        const { assert!(N <= 11) };
        let original = self.function().original.load(Relaxed);
        let [a, b, c, d, e, f, g, h, i, j, k] =
            std::array::from_fn(|index| if index < N { arguments[index] } else { 0 });
        // SAFETY: the caller's promise, and a C function ignores the arguments after its own.
        unsafe {
            match N {
                ..=1 => transmute::<W, Short>(original)(a),
                2..=5 => transmute::<W, Medium>(original)(a, b, c, d, e),
                _ => transmute::<W, Long>(original)(a, b, c, d, e, f, g, h, i, j, k),
            }
        }
    }
}

/// Each entry point puts the address of its [`Function`] in `r11`, which carries no argument.
#[unsafe(naked)]
extern "C-unwind" fn entry_points() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".set .Lgomp_function, 0",
        ".rept {count}",
        "lea {functions} + .Lgomp_function(%rip), %r11",
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".set .Lgomp_function, .Lgomp_function + {size}",
        ".endr",
        "2:",
        ".irp register, r9, r8, rcx, rdx, rsi, rdi, r11",
        "push %\\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov %rsp, %rdi",
        "call *(%r11)",
        "add $56, %rsp",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
        count = const COUNT,
        size = const size_of::<Function>(),
        functions = sym FUNCTIONS,
        options(att_syntax),
    );
}
