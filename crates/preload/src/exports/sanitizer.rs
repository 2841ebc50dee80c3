//! Lets a program that was built with AddressSanitizer start.

use std::ffi::c_char;

/// GCC's sanitizer ends the program if any library was loaded before it, in case that one replaces
/// `malloc`. We do not. The program's own definition and `ASAN_OPTIONS` take precedence.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
