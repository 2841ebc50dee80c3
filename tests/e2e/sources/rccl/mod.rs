//! RCCL: the real library on two simulated GPUs, in one process and in two.

mod habits;
mod processes;
mod simulator;
mod tools;

use crate::harness::{Event, Timeline};

fn operations(timeline: &Timeline) -> Vec<&Event> {
    timeline.named("rccl_operation")
}

/// Returns a field that the export leaves out if it is zero.
fn number(event: &Event, field: &str) -> u64 {
    if event.args.contains_key(field) { event.number(field) } else { 0 }
}

#[track_caller]
fn kernel_of<'a>(timeline: &'a Timeline, operation: &Event) -> &'a Event {
    let key = |event: &Event| (event.pid, event.number("dispatch_id"));
    let kernel = timeline.of_kind("kernel").into_iter().find(|it| key(it) == key(operation));
    kernel.filter(|kernel| kernel.name.contains("ncclDevKernel")).unwrap()
}
