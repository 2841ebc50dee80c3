//! Python's frames in stacks, compared with those that the script gets from `traceback`.

use super::scripts::{Frame, expected, python_frames, script, stacks};
use crate::harness::*;
use std::collections::BTreeSet;

const LAUNCHER: &str = "libpython_launches.so";

/// Returns the names of a stack's Python functions, with the launching library in its places.
fn outline(frames: &[Frame]) -> Vec<&str> {
    let names = frames.iter().filter_map(|frame| match frame {
        Frame::Native(file) => (file == LAUNCHER).then_some(LAUNCHER),
        Frame::Python((function, ..)) => Some(&**function),
        _ => panic!("{frame:?}"),
    });
    let mut names = Vec::from_iter(names);
    names.dedup();
    names
}

fn every_frame_is_the_one_that_traceback_gives(python: &str) {
    let run = script(python, "frames.py").run();
    let (expected, stacks) = (expected(&run), stacks(&run));
    for launch in &expected {
        let (case, frames) = (&launch.case, &stacks[&launch.kernels[0]]);
        assert_eq!(python_frames(frames), launch.frames, "{case}");
        let is_interpreter =
            |frame: &Frame| matches!(frame, Frame::Native(it) if it.starts_with("python"));
        assert!(!frames.iter().any(is_interpreter), "{case}: {frames:?}");
        if case == "callback" {
            let names =
                ["<module>", "main", "calls_back", LAUNCHER, "called_back", "leaf", LAUNCHER];
            assert_eq!(outline(frames), names);
        }
    }
    let cases = BTreeSet::from_iter(expected.iter().map(|launch| &launch.case));
    assert_eq!((cases.len(), expected.len()), (16, stacks.len()), "{cases:?}");
    assert!(!run.stderr.contains("not seen: python"), "{}", run.stderr);
}

fn a_daemon_thread_may_launch_while_python_is_finalized(python: &str) {
    let stacks = stacks(&script(python, "daemon.py").run());
    assert_eq!(outline(&stacks[&1]), ["<module>", LAUNCHER]);
    assert_eq!(outline(&stacks[&2]), [LAUNCHER]);
}

macro_rules! on_each_python {
    ($($name:ident $python:literal)*) => {$(
        mod $name {
            #[test]
            fn every_frame_is_the_one_that_traceback_gives() {
                super::every_frame_is_the_one_that_traceback_gives($python);
            }

            #[test]
            fn a_daemon_thread_may_launch_while_python_is_finalized() {
                super::a_daemon_thread_may_launch_while_python_is_finalized($python);
            }
        }
    )*};
}

on_each_python! {
    cpython_3_10 "3.10"
    cpython_3_11 "3.11"
    cpython_3_12 "3.12"
    cpython_3_13 "3.13"
    cpython_3_14 "3.14"
    cpython_3_15 "3.15"
    of_debian "/usr/bin/python3"
}

#[test]
fn a_python_of_another_layout_is_named_and_keeps_its_native_stacks() {
    let run = script("3.14t", "daemon.py").run();
    assert_eq!(outline(&stacks(&run)[&1]), [LAUNCHER]);
    let summary = run.summary();
    assert_contains(&summary, "not seen: python: CPython 3.14.");
    assert_contains(&summary, " is a free-threaded build, so stacks have no Python frames\n");
}
