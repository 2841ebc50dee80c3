//! Catches a `std::exception`, which Rust cannot do.
//!
//! The library links no C++ runtime. It uses the one that threw: that runtime's personality routine
//! reads a table of ours, which says what `catch (std::exception &)` would.

use crate::exception_barrier::{CONTINUE_UNWINDING, Trampoline, call_inside, is_of_cxx};
use crate::objects::in_each_object;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The address of the `type_info` of `std::exception`, where the table refers to it.
static CAUGHT_TYPE: AtomicUsize = AtomicUsize::new(0);

/// The start of an `_Unwind_Exception`.
#[repr(C)]
struct Exception {
    class: u64,
    /// A function of the runtime that threw.
    cleanup: usize,
}

type Personality = unsafe extern "C" fn(c_int, c_int, u64, *const Exception, *mut c_void) -> c_int;

/// The start of a `std::exception`.
#[repr(C)]
struct StandardException(&'static VirtualFunctions);

#[repr(C)]
struct VirtualFunctions {
    destructors: [usize; 2],
    what: unsafe extern "C" fn(*const StandardException) -> *const c_char,
}

/// Holds what a handler needs of libstdc++ or libc++abi.
struct Runtime {
    personality: Personality,
    begin_catch: unsafe extern "C" fn(*const Exception) -> *const StandardException,
    end_catch: unsafe extern "C" fn(),
    standard_exception: usize,
}

impl Runtime {
    /// Returns `None` if the runtime that threw is linked statically, and exports nothing.
    fn of(exception: &Exception) -> Option<Self> {
        let names = [
            c"__gxx_personality_v0",
            c"__cxa_begin_catch",
            c"__cxa_end_catch",
            c"_ZTISt9exception",
        ];
        let found = in_each_object(|object| {
            object.contains(exception.cleanup).then(|| names.map(|name| object.definition(name)))
        });
        let [personality, begin_catch, end_catch, standard_exception] = *found.first()?;
        // SAFETY: the C++ ABI fixes the signatures of these functions.
        #[allow(clippy::missing_transmute_annotations)]
        Some(unsafe {
            Self {
                personality: std::mem::transmute(personality?),
                begin_catch: std::mem::transmute(begin_catch?),
                end_catch: std::mem::transmute(end_catch?),
                standard_exception: standard_exception?,
            }
        })
    }
}

/// Runs `work`, and returns the `what()` of a `std::exception` that leaves it. Any other exception
/// goes on. `work` must call C++ through an `extern "C-unwind"` pointer.
pub fn catch_exception(work: impl FnOnce()) -> Option<String> {
    // SAFETY: the handler returns null, or an exception that the runtime has matched with
    // `std::exception`. That stays alive until the end of the catch.
    unsafe {
        let exception = call_inside(handler, work).as_ref()?;
        let runtime = Runtime::of(exception)?;
        let caught = (runtime.begin_catch)(exception);
        let text = ((*caught).0.what)(caught).as_ref().map(|text| CStr::from_ptr(text));
        let text = text.unwrap_or_default().to_string_lossy().into_owned();
        (runtime.end_catch)();
        Some(text)
    }
}

unsafe extern "C" fn personality(
    version: c_int,
    actions: c_int,
    class: u64,
    exception: &Exception,
    context: *mut c_void,
) -> c_int {
    let Some(runtime) = is_of_cxx(class).then(|| Runtime::of(exception)).flatten() else {
        return CONTINUE_UNWINDING;
    };
    CAUGHT_TYPE.store(runtime.standard_exception, SeqCst);
    // SAFETY: the unwinder's own call, passed on.
    unsafe { (runtime.personality)(version, actions, class, exception, context) }
}

#[unsafe(naked)]
unsafe extern "C-unwind" fn handler(closure: *mut c_void, call: Trampoline) -> *const Exception {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        ".cfi_lsda 0x1b, .Lrocprof_handler_table",
        "2: push rax",
        ".cfi_adjust_cfa_offset 8",
        "call rsi",
        "xor eax, eax",
        // A caught exception arrives here, with its address in rax.
        "3: pop rcx",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        ".pushsection .gcc_except_table, \"a\", @progbits",
        ".Lrocprof_handler_table:",
        // Landing pads are relative to the function. Types are given by offsets to pointers, and
        // their list ends 12 bytes on. Call sites are in LEB128, and take 4 bytes.
        ".byte 0xff, 0x9b, 12, 1, 4",
        // All the code before the landing pad is one call site, with the first action.
        ".byte 0, 3b - 2b, 3b - 2b, 1",
        // That action catches the first type, and is the last.
        ".byte 1, 0",
        ".long {caught_type} - .",
        ".popsection",
        personality = sym personality,
        caught_type = sym CAUGHT_TYPE,
    );
}
