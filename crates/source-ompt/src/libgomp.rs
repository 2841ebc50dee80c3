//! GCC's OpenMP runtime never calls a tool. Without a warning, its users would get an empty trace
//! and no reason.

use crate::{relay, runtime};
use rocprof_os::{Object, in_each_object, next_symbol, warn};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static FOUND: AtomicBool = AtomicBool::new(false);

pub(crate) fn was_found() -> bool {
    FOUND.load(Relaxed)
}

/// Warns once, if OpenMP is to be traced and libgomp is the runtime that is loaded.
pub fn warn_about_libgomp() {
    if !was_found() && relay::is_wanted() && runtime::VERSION.get().is_none() && is_the_runtime() {
        FOUND.store(true, Relaxed);
        warn(
            "this program uses GCC's libgomp, which has no OMPT, so its OpenMP is not traced; \
             link it with LLVM's libomp, or add libomp.so.5 to LD_PRELOAD",
        );
    }
}

fn is_the_runtime() -> bool {
    let is_libgomp = |object: &Object| object.file_name().starts_with(b"libgomp").then_some(());
    let is_loaded = !in_each_object(is_libgomp).is_empty();
    // libomp may replace it, preloaded or under its name.
    is_loaded && next_symbol(c"__kmpc_fork_call").is_none()
}
