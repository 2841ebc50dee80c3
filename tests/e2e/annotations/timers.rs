//! Stream timers and synchronizing markers, on the real HIP.

use super::*;
use crate::on_each_rocm;

on_each_rocm!(
    a_timer_and_markers_in_c_agree_with_the_gpu,
    a_timer_works_with_nothing_traced,
    nothing_waits_that_was_not_asked_to,
    hips_last_error_and_device_are_kept,
    a_capture_is_left_as_it_was,
);

/// The GPU's clock ticks every 40 ns, and HIP gives milliseconds as an `f32`.
const TOLERANCE_NANOS: u64 = 2000;

pub(super) fn on_slow_gpu(job: Job, rocm: u32) -> Job {
    job.rocm(rocm).env("SIMGPU_WORKGROUP_NS", 1_000_000)
}

fn timers(case: &str, rocm: u32) -> Job {
    on_slow_gpu(Job::new(&format!("timers_{rocm} {case}")), rocm)
}

fn launches(run: &Run) -> Vec<Truth> {
    run.truth().into_iter().filter(|entry| entry.kernel == "_Z4workv").collect()
}

/// Requires each timed interval to hold its kernel, and nothing of the kernels before and after it.
pub(super) fn assert_times_agree(run: &Run) {
    let printed: Vec<u64> = run.stdout.split_whitespace().map(|n| n.parse().unwrap()).collect();
    let [3, 0, 0, total, min, max, last] = printed[..] else { panic!("{printed:?}") };
    let launches = launches(run);
    let bounds = [1, 3, 5].map(|index| {
        let [before, timed, after] = &launches[index - 1..=index + 1] else { unreachable!() };
        [timed.end - timed.start - TOLERANCE_NANOS, after.start - before.end + TOLERANCE_NANOS]
    });
    let assert_within = |found: u64, combine: fn([u64; 3]) -> u64| {
        let [least, most] = [0, 1].map(|side| combine(bounds.map(|pair| pair[side])));
        assert!((least..=most).contains(&found), "{found} is not {least} to {most}: {bounds:?}");
    };
    assert_within(total, |times| times.iter().sum());
    assert_within(min, |times| *times.iter().min().unwrap());
    assert_within(max, |times| *times.iter().max().unwrap());
    assert_within(last, |times| times[2]);
}

pub(super) fn assert_markers_waited(run: &Run) {
    let (timeline, launches) = (run.timeline(), launches(run));
    let markers = ["pop after stream", "stop after device", "mark after stream"];
    for (name, workgroups) in markers.into_iter().zip(21..) {
        let kernel = launches.iter().find(|kernel| kernel.grid[0] == workgroups).unwrap();
        let end = timeline.only(name).end();
        assert!(end + TOLERANCE_NANOS >= kernel.end, "{name} ends at {end}, before {kernel:?}");
    }
}

fn a_timer_and_markers_in_c_agree_with_the_gpu(rocm: u32) {
    let run = timers("measure", rocm).run();
    assert_times_agree(&run);
    assert_markers_waited(&run);
}

fn a_timer_works_with_nothing_traced(rocm: u32) {
    let run = timers("measure", rocm).untraced().run();
    assert_times_agree(&run);
    assert!(!run.path("trace").exists());
}

fn nothing_waits_that_was_not_asked_to(rocm: u32) {
    assert_eq!(marker_names(&timers("no_waiting", rocm).run()), ["only its own stream"]);
}

fn hips_last_error_and_device_are_kept(rocm: u32) {
    assert_eq!(marker_names(&timers("keep_state", rocm).env("SIMGPU_DEVICES", 2).run()), ["mark"]);
}

fn a_capture_is_left_as_it_was(rocm: u32) {
    assert_eq!(marker_names(&timers("capture", rocm).run()), ["stream", "device", "other"]);
}

#[test]
fn threads_share_a_timer() {
    assert_eq!(launches(&Job::new("timers_6 share").rocm(6).run()).len(), 800);
}

#[test]
fn bad_arguments_get_a_status() {
    assert_eq!(marker_names(&timers("misuse", 6).run()), ["made anyway"]);
}

#[test]
fn with_no_gpu_a_timer_gives_hips_reason() {
    let run = Job::new("timers_5 no_gpu").env("HIP_VISIBLE_DEVICES", -1).untraced().run();
    assert!(run.stdout.starts_with("hipError"), "{}", run.stdout);
}

fn in_rust(more: &[&str]) -> Job {
    let work = built("libwork_6.so").display().to_string();
    on_slow_gpu(Job::of(&[&["annotated", &work], more].concat()), 6)
}

#[test]
fn a_timer_and_markers_in_rust_agree_with_the_gpu() {
    let run = in_rust(&[]).run();
    assert_times_agree(&run);
    assert_markers_waited(&run);
    assert_eq!(marker_names(&run)[3..], ["long ".repeat(100)]);
    assert!(run.timeline().named("thread_name").iter().any(|name| name.args["name"] == "driver"));
}

#[test]
fn the_rust_crate_does_nothing_until_the_library_is_loaded() {
    assert_eq!(in_rust(&[]).untraced().run().stdout, "0 0 0 0 0 0 0\n");
    let run = in_rust(&[library().to_str().unwrap()]).untraced().run();
    assert_times_agree(&run);
    assert!(!run.path("trace").exists());
}
