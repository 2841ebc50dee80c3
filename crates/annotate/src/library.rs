//! Finds the library's C functions at run time. The headers in `include/` document them.

use crate::Stream;
use crate::timer::RawReading;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::{Once, OnceLock};

pub(crate) type Handle = *mut c_void;

macro_rules! functions {
    ($($name:ident: fn($($parameter:ty),*) $(-> $result:ty)?,)*) => {
        #[allow(non_snake_case)]
        pub(crate) struct Functions {
            $(pub(crate) $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Functions {
            fn open(path: &CStr, flags: c_int) -> Result<Self, LoadError> {
                // SAFETY: the names are C strings, and the library's functions have these types.
                unsafe {
                    let library = found(libc::dlopen(path.as_ptr(), flags | libc::RTLD_LAZY))?;
                    Ok(Self {$(
                        $name: std::mem::transmute::<Handle, unsafe extern "C" fn($($parameter),*) $(-> $result)?>(
                            found(libc::dlsym(library, concat!(stringify!($name), "\0").as_ptr().cast()))?,
                        ),
                    )*})
                }
            }
        }
    };
}

functions! {
    roctxRangePushA: fn(*const c_char) -> c_int,
    roctxRangeStartA: fn(*const c_char) -> u64,
    roctxProfilerPause: fn(u64) -> c_int,
    roctxProfilerResume: fn(u64) -> c_int,
    roctxNameOsThread: fn(*const c_char) -> c_int,
    rocprof_rs_mark_after: fn(*const c_char, i32, Stream) -> i32,
    rocprof_rs_range_pop_after: fn(i32, Stream) -> i32,
    rocprof_rs_range_stop_after: fn(u64, i32, Stream) -> i32,
    rocprof_rs_status_text: fn(i32) -> *const c_char,
    rocprof_rs_timer_create: fn() -> Handle,
    rocprof_rs_timer_destroy: fn(Handle),
    rocprof_rs_timer_begin: fn(Handle, Stream, &mut u64) -> i32,
    rocprof_rs_timer_end: fn(Handle, u64) -> i32,
    rocprof_rs_timer_poll: fn(Handle, &mut RawReading) -> i32,
    rocprof_rs_timer_wait: fn(Handle, &mut RawReading) -> i32,
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// The dynamic loader's reason for not loading the library.
#[derive(Debug)]
pub struct LoadError(String);

impl std::fmt::Display for LoadError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "cannot load rocprof-rs: {}", self.0)
    }
}

impl std::error::Error for LoadError {}

fn found(address: Handle) -> Result<Handle, LoadError> {
    if !address.is_null() {
        return Ok(address);
    }
    // SAFETY: the loader's error is a C string, or null.
    let reason = unsafe { NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr())) };
    Err(LoadError(reason.unwrap_or_default().to_string_lossy().into_owned()))
}

#[inline]
pub(crate) fn functions() -> Option<&'static Functions> {
    static LOOK: Once = Once::new();
    LOOK.call_once(|| {
        if let Ok(functions) = Functions::open(c"librocprof_rs.so", libc::RTLD_NOLOAD) {
            _ = FUNCTIONS.set(functions);
        }
    });
    FUNCTIONS.get()
}

/// Returns whether this crate's calls reach the library.
pub fn is_loaded() -> bool {
    functions().is_some()
}

/// Loads the library, unless it is already loaded. This starts no trace, but makes new timers work.
///
/// # Safety
/// The file's constructors run, and its functions are trusted to be those of `librocprof_rs.so`.
pub unsafe fn load(path: impl AsRef<Path>) -> Result<(), LoadError> {
    if !is_loaded() {
        let path = CString::new(path.as_ref().as_os_str().as_bytes());
        _ = FUNCTIONS.set(Functions::open(&path.map_err(|e| LoadError(e.to_string()))?, 0)?);
    }
    Ok(())
}
