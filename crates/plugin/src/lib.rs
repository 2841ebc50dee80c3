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

/// A plugin, whose value lives from the runtime's start to the program's exit.
pub trait Plugin: Send + Sized + 'static {
    /// The name that the runtime uses for the plugin in its messages.
    const NAME: &CStr;

    /// Makes the plugin's contexts. An error is printed, and the program goes on.
    fn initialize(setup: &Setup) -> Result<Self>;

    /// Runs at exit, when every record has been delivered and no callback runs any more.
    fn finalize(self) {}
}

/// Exports the entry point that makes this library a plugin of the given type.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        #[used]
        #[unsafe(link_section = ".note.rocprof-rs")]
        static ABI_VERSION_NOTE: $crate::abi::VersionNote = $crate::abi::VersionNote::CURRENT;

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

/// Returns the time in nanoseconds, on the clock of the records.
pub fn now() -> u64 {
    let mut now = 0;
    // SAFETY: the function only writes to `now`.
    unsafe { rocprofiler_get_timestamp(&mut now) };
    now
}

/// Keeps a panic out of the program. The panic hook has reported it.
fn catch_panic(call: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(call));
}

#[doc(hidden)]
pub fn configure<P: Plugin>(
    id: &mut rocprofiler_client_id_t,
) -> *mut rocprofiler_tool_configure_result_t {
    type PluginSlot<P> = Mutex<Option<P>>;

    unsafe extern "C" fn initialize<P: Plugin>(
        _: rocprofiler_client_finalize_t,
        slot: *mut c_void,
    ) -> c_int {
        // SAFETY: this is the mutex that `configure` leaked.
        let slot = unsafe { &*slot.cast::<PluginSlot<P>>() };
        catch_panic(|| match P::initialize(&Setup::new()) {
            Ok(plugin) => *slot.lock().unwrap_or_else(PoisonError::into_inner) = Some(plugin),
            Err(error) => eprintln!("{}: {error}", P::NAME.to_string_lossy()),
        });
        0
    }

    unsafe extern "C" fn finalize<P: Plugin>(slot: *mut c_void) {
        // SAFETY: as above.
        let plugin = unsafe { &*slot.cast::<PluginSlot<P>>() }
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        if let Some(plugin) = plugin {
            catch_panic(|| plugin.finalize());
        }
    }

    id.name = P::NAME.as_ptr();
    Box::leak(Box::new(rocprofiler_tool_configure_result_t {
        size: size_of::<rocprofiler_tool_configure_result_t>(),
        initialize: Some(initialize::<P>),
        finalize: Some(finalize::<P>),
        tool_data: Box::into_raw(Box::new(PluginSlot::<P>::new(None))).cast(),
    }))
}
