//! Detours: addresses that run a function of ours and then jump on to another library's function,
//! with its arguments and its return address as the caller left them.
//!
//! A detour's target never changes, so a thread that is slow to pass through one still arrives,
//! whatever has been patched meanwhile.

use crate::guard::catch_panic;
use crate::reentrant_lock::ReentrantLock;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

const COUNT: usize = 256;
/// The size of one entry point: a `mov` and a `jmp`.
const ENTRY_BYTES: usize = 11;

static ALL: [OnceLock<Detour>; COUNT] = [const { OnceLock::new() }; _];
static USED: AtomicUsize = AtomicUsize::new(0);

/// Describes a call that is passing through a detour.
#[repr(C)]
pub struct Call {
    /// The integer arguments that are passed in registers.
    pub arguments: [usize; 6],
    /// The address in the caller to which the target will return.
    pub return_address: usize,
}

/// Calls `before` with each call and with `data`, and then continues at `target`.
#[derive(Clone, Copy)]
pub struct Detour {
    /// The function to run first.
    pub before: fn(&Call, usize),
    /// The second argument of `before`.
    pub data: usize,
    /// The address of the function that the caller meant.
    pub target: usize,
}

impl Detour {
    /// Returns the address to call in place of the target, or `None` if all are in use.
    pub fn address(self) -> Option<usize> {
        let is_same = |known: &Self| {
            std::ptr::fn_addr_eq(known.before, self.before)
                && (known.data, known.target) == (self.data, self.target)
        };
        let index =
            ALL.iter().position(|known| known.get().is_some_and(is_same)).or_else(|| {
                let index = USED.fetch_add(1, SeqCst);
                ALL.get(index)?.set(self).ok().map(|()| index)
            })?;
        Some((entry_points as *const ()).expose_provenance() + index * ENTRY_BYTES)
    }
}

extern "C" fn run_detour(call: &Call, index: usize) -> usize {
    let detour = ALL[index].get().expect("a detour is set before its address is given out");
    catch_panic(|| (detour.before)(call, detour.data));
    detour.target
}

/// Each entry point puts its index in `r11`, which carries no argument.
#[unsafe(naked)]
extern "C" fn entry_points() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".set .Ldetour, 0",
        ".rept {count}",
        "movl $.Ldetour, %r11d",
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".set .Ldetour, .Ldetour + 1",
        ".endr",
        "2:",
        ".irp register, r9, r8, rcx, rdx, rsi, rdi, rax",
        "push %\\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "sub $128, %rsp",
        ".cfi_adjust_cfa_offset 128",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups %xmm\\n, 16 * \\n(%rsp)",
        ".endr",
        "lea 136(%rsp), %rdi",
        "mov %r11, %rsi",
        "call {run_detour}",
        "mov %rax, %r11",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movups 16 * \\n(%rsp), %xmm\\n",
        ".endr",
        "add $128, %rsp",
        ".cfi_adjust_cfa_offset -128",
        ".irp register, rax, rdi, rsi, rdx, rcx, r8, r9",
        "pop %\\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp *%r11",
        ".cfi_endproc",
        count = const COUNT,
        run_detour = sym run_detour,
        options(att_syntax),
    );
}

/// The lock that is held while a running runtime's tables are probed and patched.
///
/// The loader's lock must not be taken under it: a constructor may be waiting here with that one.
pub static ATTACHING: ReentrantLock = ReentrantLock::new();

/// Returns whether `call` goes through a slot of a dispatch table. Other threads may be calling
/// through it meanwhile.
///
/// # Safety
/// Whoever reads the slot may be given a detour to the address in it.
pub unsafe fn is_called_through(slot: &AtomicUsize, call: impl FnOnce()) -> bool {
    static PROBED: AtomicUsize = AtomicUsize::new(0);
    static WAS_CALLED: AtomicBool = AtomicBool::new(false);

    fn note_call(_: &Call, slot: usize) {
        WAS_CALLED.fetch_or(slot == PROBED.load(SeqCst), SeqCst);
    }

    let Some(_attaching) = ATTACHING.take() else { return false };
    let (data, target) = (slot.as_ptr().addr(), slot.load(SeqCst));
    PROBED.store(data, SeqCst);
    WAS_CALLED.store(false, SeqCst);
    if target != 0
        && let Some(detour) = (Detour { before: note_call, data, target }).address()
        && slot.compare_exchange(target, detour, SeqCst, SeqCst).is_ok()
    {
        call();
        let _ = slot.compare_exchange(detour, target, SeqCst, SeqCst);
    }
    WAS_CALLED.load(SeqCst)
}

#[cfg(test)]
mod tests {
    use super::*;

    type Function = extern "C" fn(usize, usize, usize, usize, usize, usize, usize, f64) -> f64;

    extern "C" fn weigh(
        a: usize,
        b: usize,
        c: usize,
        d: usize,
        e: usize,
        f: usize,
        g: usize,
        x: f64,
    ) -> f64 {
        [a, b, c, d, e, f, g].iter().fold(0, |sum, digit| sum * 10 + digit) as f64 + x
    }

    fn call(address: usize) -> f64 {
        // SAFETY: the tests pass `weigh`, or a detour to it.
        unsafe { std::mem::transmute::<usize, Function>(address)(1, 2, 3, 4, 5, 6, 7, 0.5) }
    }

    #[test]
    fn a_detour_sees_the_arguments_and_passes_them_all_on() {
        static SEEN: OnceLock<([usize; 6], usize, String)> = OnceLock::new();
        let before = |call: &Call, data| {
            SEEN.get_or_init(|| (call.arguments, data, (data as f64 / 2.0).to_string()));
        };
        let detour = Detour { before, data: 9, target: weigh as *const () as usize };
        assert_eq!(call(detour.address().unwrap()), 1_234_567.5);
        assert_eq!(SEEN.get(), Some(&([1, 2, 3, 4, 5, 6], 9, "4.5".into())));
        assert_eq!(detour.address(), detour.address());
    }

    #[test]
    fn threads_that_probe_at_once_each_get_their_own_answer_and_leave_the_slots_as_they_were() {
        let real = weigh as *const () as usize;
        let slots = [AtomicUsize::new(real), AtomicUsize::new(real)];
        let use_first = || assert_eq!(call(slots[0].load(SeqCst)), 1_234_567.5);
        let probe = |index: usize| {
            for _ in 0..2000 {
                // SAFETY: the slots hold functions.
                assert_eq!(unsafe { is_called_through(&slots[index], use_first) }, index == 0);
                use_first();
            }
        };
        std::thread::scope(|scope| [0, 0, 1].map(|index| _ = scope.spawn(move || probe(index))));
        assert_eq!(slots.map(AtomicUsize::into_inner), [real; 2]);
    }
}
