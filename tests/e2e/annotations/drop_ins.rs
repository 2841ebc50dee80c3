//! Our `libroctx64` and `libroctracer64`, in place of AMD's and beside them.

use super::*;

pub(super) const GATED_OUTPUT: &str = "0 1 0 roctx 4.1 roctracer 4.1\n";

const SEEN_BY_ROCTRACER: &str = "roctracer_start\npush range\nstart first\nstart second\nmark mark\n\
    stop first\npop\nroctracer_stop\nstart third\nstop second\nstop third\n";

#[test]
fn a_linked_program_that_is_not_profiled_leaves_no_sign() {
    let run = Job::new("gated").untraced().run();
    assert_eq!((&*run.stdout, &*run.stderr, run.files(".")), (GATED_OUTPUT, "", Vec::new()));
}

#[test]
fn start_and_stop_gate_collection() {
    let run = Job::new("gated").run();
    assert_eq!(run.stdout, GATED_OUTPUT);
    assert_eq!(marker_names(&run), ["before", "outer", "started", "after"]);
    assert!(!run.timeline().of_kind("marker").iter().any(|event| event.is_unfinished()));
}

#[test]
fn a_setting_starts_with_collection_off() {
    let run = Job::new("gated").env("ROCPROF_START_PAUSED", 1).run();
    assert_eq!(marker_names(&run), ["outer", "started", "after"]);
}

#[test]
fn a_linked_program_is_traced_by_a_variable_alone() {
    let run = Job::new("gated").untraced().env("ROCPROF_TRACE", "marker").run();
    assert_eq!(marker_names(&run), ["before", "outer", "started", "after"]);
}

/// On ROCm 7, whose directory has AMD's `libroctx64`.
#[test]
fn a_library_that_is_opened_by_name_is_ours() {
    for name in ["libroctx64.so.4", "libroctx64.so", "librocprofiler-sdk-roctx.so.1"] {
        assert_eq!(marker_names(&Job::of(&["by_handle", name]).rocm(7).run()), ["by handle"]);
    }
}

#[track_caller]
fn assert_both_have_the_markers(job: impl Fn() -> Job) {
    assert_eq!(job().untraced().run().stdout, SEEN_BY_ROCTRACER);
    let run = job().run();
    assert_eq!(run.stdout, SEEN_BY_ROCTRACER);
    assert_eq!(marker_names(&run), ["unheard", "range", "first", "second", "mark"]);
}

#[test]
fn a_program_linked_with_amds_roctx_is_traced_and_its_roctracer_keeps_its_markers() {
    assert_both_have_the_markers(|| Job::new("listener_of_amds").rocm(7));
}

#[test]
fn the_rest_of_roctracer_is_found_behind_ours() {
    let directory = built("roctracer");
    assert_both_have_the_markers(|| {
        Job::new("listener").env("LD_LIBRARY_PATH", directory.display())
    });
}

#[test]
fn with_no_other_roctracer_the_rest_fails_and_says_why() {
    let run = Job::new("listener").run();
    assert!(run.stdout.starts_with("-8: this libroctracer64 serves only"), "{}", run.stdout);
    assert_eq!(marker_names(&run), ["unheard", "range", "first", "second", "mark"]);
}
