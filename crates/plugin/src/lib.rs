//! Write a plugin in safe Rust: implement [`Plugin`], name it in [`export!`], and build a `cdylib`.
//! `examples/kernel_times.rs` is a whole one.
//!
//! The plugin links no library. It finds rocprofiler-sdk's functions in the process, so the runtime
//! must be preloaded or linked into the program. A panic in a plugin's code ends that one call.
//! [`abi`] has the rest of the C interface.

mod call;
mod context;
mod kind;
mod record;
mod setup;
mod status;

pub use call::{Call, KernelSymbol, Phase};
pub use context::{Buffer, Context};
pub use kind::Kind;
pub use record::{Batch, Detail, Record};
pub use rocprof_sdk_sys as abi;
pub use setup::Setup;
pub use status::{Error, Result};

use abi::*;
use std::ffi::{CStr, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

pub trait Plugin: Send + Sized + 'static {
    const NAME: &CStr;

    /// Makes the plugin's contexts. An error is printed, and the program goes on.
    fn initialize(setup: &Setup) -> Result<Self>;

    /// At exit. Every record has been delivered, and no callback runs any more.
    fn finalize(self) {}
}

/// Makes the library a plugin of that type.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        #[unsafe(no_mangle)]
        extern "C" fn rocprofiler_configure(
            _version: u32,
            _runtime_version: *const ::std::ffi::c_char,
            _priority: u32,
            id: &mut $crate::abi::rocprofiler_client_id_t,
        ) -> *mut $crate::abi::rocprofiler_tool_configure_result_t {
            $crate::configure::<$plugin>(id)
        }
    };
}

/// Nanoseconds, on the clock of the records.
pub fn now() -> u64 {
    let mut now = 0;
    // SAFETY: it only writes that word.
    unsafe { rocprofiler_get_timestamp(&mut now) };
    now
}

/// Keeps a panic out of the program. The panic hook has reported it.
fn contain(call: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(call));
}

#[doc(hidden)]
pub fn configure<P: Plugin>(
    id: &mut rocprofiler_client_id_t,
) -> *mut rocprofiler_tool_configure_result_t {
    type Place<P> = Mutex<Option<P>>;

    unsafe extern "C" fn initialize<P: Plugin>(
        _: rocprofiler_client_finalize_t,
        place: *mut c_void,
    ) -> c_int {
        // SAFETY: it is the place that `configure` leaked.
        let place = unsafe { &*place.cast::<Place<P>>() };
        contain(|| match P::initialize(&Setup::new()) {
            Ok(plugin) => *place.lock().unwrap_or_else(PoisonError::into_inner) = Some(plugin),
            Err(error) => eprintln!("{}: {error}", P::NAME.to_string_lossy()),
        });
        0
    }

    unsafe extern "C" fn finalize<P: Plugin>(place: *mut c_void) {
        // SAFETY: as above.
        let plugin = unsafe { &*place.cast::<Place<P>>() }
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        contain(|| plugin.into_iter().for_each(P::finalize));
    }

    id.name = P::NAME.as_ptr();
    Box::leak(Box::new(rocprofiler_tool_configure_result_t {
        size: size_of::<rocprofiler_tool_configure_result_t>(),
        initialize: Some(initialize::<P>),
        finalize: Some(finalize::<P>),
        tool_data: Box::into_raw(Box::new(Place::<P>::new(None))).cast(),
    }))
}
