//! Real HIP programs on each runtime, compared with what the simulated GPU did.

mod calls;
mod chosen_ranges;
pub mod graphs;
mod hazards;
mod work;

use crate::harness::*;

pub fn habit(rocm: u32, arguments: &str) -> Job {
    Job::new(&format!("hip_habits_{rocm} {arguments}")).rocm(rocm)
}

pub fn calls_mode() -> String {
    format!("calls {}", built("kernels.hsaco").display())
}

/// With `AMD_DIRECT_DISPATCH=0`, threads of HIP's own submit the work after its call has returned.
fn directly_and_deferred(job: impl Fn() -> Job) -> [Run; 2] {
    [1, 0].map(|direct| job().env("AMD_DIRECT_DISPATCH", direct).run())
}

/// Returns the program's kernels, and requires the trace to have all that ran.
fn steps<'a>(run: &Run, timeline: &'a Timeline) -> Vec<&'a Event> {
    let kernels = timeline.named("_Z4stepv");
    let ran = run.truth().iter().filter(|truth| truth.kernel == "_Z4stepv").count();
    assert_eq!((kernels.len(), timeline.dropped()), (ran, 0));
    kernels
}

fn grid(kernel: &Event) -> [u64; 2] {
    ["grid_x", "grid_y"].map(|name| kernel.number(name))
}
