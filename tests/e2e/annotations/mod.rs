//! The libraries and packages that programs annotate themselves with.

mod bad_input;
mod drop_ins;
mod library_names;
mod packages;
mod python;
mod roctx_module;
mod timers;

use crate::harness::*;
use std::path::PathBuf;
use std::process::Command;

/// What the library exports for `rocprof-rs/timer.h`, and for roctracer's two libraries.
pub fn exports() -> Vec<String> {
    let header = std::fs::read_to_string(built("prefix/include/rocprof-rs/timer.h")).unwrap();
    let declared = header.split('(').filter_map(|before| before.rsplit([' ', '*']).next());
    let for_drop_ins = "bind refuse roctracer_start roctracer_stop roctx_version_major \
        roctx_version_minor roctxRegisterTracerCallback RegisterApiCallback RemoveApiCallback \
        RangeStackIterate";
    (declared.filter(|name| name.starts_with("rocprof_rs_")))
        .chain(["roctracer_start", "roctracer_stop", "roctxRegisterTracerCallback"])
        .map(String::from)
        .chain(for_drop_ins.split(' ').map(|name| format!("rocprof_rs_legacy_{name}")))
        .collect()
}

fn source(name: &str) -> PathBuf {
    repository().join("tests/annotations").join(name)
}

fn marker_names(run: &Run) -> Vec<String> {
    run.timeline().of_kind("marker").iter().map(|event| event.name.clone()).collect()
}
