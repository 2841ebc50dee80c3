//! Runs a function after the last exit handler, whenever that one was registered.
//!
//! No handler can be sure of being the last. But `exit` flushes the streams after all of them, so
//! the function is the writer of a stream of our own, in which a handler leaves one byte.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};

/// The size of the stream's buffer. With a shorter one, glibc does not buffer at all.
const BUFFER_BYTES: usize = 128;

static STEP: OnceLock<fn()> = OnceLock::new();
static STREAM: AtomicPtr<libc::FILE> = AtomicPtr::new(null_mut());
static IS_REQUESTED: AtomicBool = AtomicBool::new(false);

/// A `cookie_io_functions_t`.
#[repr(C)]
struct StreamFunctions {
    read: *const (),
    write: extern "C" fn(*mut c_void, *const c_char, usize) -> isize,
    seek: *const (),
    close: *const (),
}

unsafe extern "C" {
    fn fopencookie(
        cookie: *mut c_void,
        mode: *const c_char,
        functions: StreamFunctions,
    ) -> *mut libc::FILE;
}

/// Makes the stream that will run `step`. That needs the program's allocator, which may be gone at
/// exit.
pub(super) fn prepare(step: fn()) {
    let none = std::ptr::null();
    let functions = StreamFunctions { read: none, write, seek: none, close: none };
    let _ = STEP.set(step);
    // SAFETY: the mode is a C string, and the library is never unloaded, so the function stays.
    STREAM.store(unsafe { fopencookie(null_mut(), c"w".as_ptr(), functions) }, SeqCst);
}

/// Leaves the byte that makes `exit` run the step. Call it from an exit handler.
pub(super) fn request() {
    let stream = STREAM.load(SeqCst);
    if stream.is_null() {
        return run_step();
    }
    if !IS_REQUESTED.swap(true, SeqCst) {
        let buffer = Box::into_raw(Box::new([0; BUFFER_BYTES]));
        // SAFETY: the stream is never closed, and the buffer is never freed.
        unsafe {
            libc::setvbuf(stream, buffer.cast(), libc::_IOFBF, BUFFER_BYTES);
            libc::fputc(0, stream);
        }
    }
}

extern "C" fn write(_: *mut c_void, _: *const c_char, bytes: usize) -> isize {
    // If `exit` still takes handlers, this is the program's own `fflush(NULL)`. The new handler then
    // makes the request again.
    if IS_REQUESTED.swap(false, SeqCst) && !super::register_handler() {
        run_step();
    }
    bytes as isize
}

fn run_step() {
    if let Some(step) = STEP.get() {
        step();
    }
}
