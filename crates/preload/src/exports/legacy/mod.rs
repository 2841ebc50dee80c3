//! The functions behind our `libroctx64.so.4` and `libroctracer64.so.4`, and the bridge that keeps
//! AMD's roctracer working although the program's ROCTx calls come to us.
//!
//! Our two libraries find each function here as `rocprof_rs_legacy_NAME`.

mod roctracer;
pub(super) mod roctracer_bridge;
mod search;

use rocprof_os::Object;
use std::ffi::CStr;

/// A symbol that our two libraries define and AMD's do not, whichever prefix they come from.
const DROP_IN: &CStr = c"rocprof_rs_drop_in";

fn is_drop_in(object: &Object) -> bool {
    object.definition(DROP_IN).is_some()
}

/// Returns the major version of ROCTx and of roctracer, which are both at 4.1.
#[unsafe(export_name = "rocprof_rs_legacy_roctx_version_major")]
extern "C" fn version_major() -> u32 {
    4
}

#[unsafe(export_name = "rocprof_rs_legacy_roctx_version_minor")]
extern "C" fn version_minor() -> u32 {
    1
}
