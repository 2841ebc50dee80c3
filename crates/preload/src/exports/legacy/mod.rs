//! What stands behind our `libroctx64.so.4` and `libroctracer64.so.4`, and what keeps AMD's
//! roctracer working although its program's calls come to us.
//!
//! Those two libraries find a function here as `rocprof_rs_legacy_NAME`.

pub(super) mod echo;
mod roctracer;
mod search;

use rocprof_os::Object;
use std::ffi::CStr;

/// Tells those two from AMD's, whichever prefix they come from.
const DROP_IN: &CStr = c"rocprof_rs_drop_in";

fn is_drop_in(object: &Object) -> bool {
    object.definition(DROP_IN).is_some()
}

/// Both interfaces are at 4.1.
#[unsafe(export_name = "rocprof_rs_legacy_roctx_version_major")]
extern "C" fn version_major() -> u32 {
    4
}

#[unsafe(export_name = "rocprof_rs_legacy_roctx_version_minor")]
extern "C" fn version_minor() -> u32 {
    1
}
