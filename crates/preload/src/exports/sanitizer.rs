//! Lets a program that was built with AddressSanitizer start.

use std::ffi::c_char;

/// Turns off the check with which GCC's sanitizer ends the program if any library was loaded before
/// it. That guards against another `malloc`, which we do not define. The program's own definition
/// and `ASAN_OPTIONS` take precedence.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
