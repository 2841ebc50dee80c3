//! PyTorch's operators, on the real PyTorch for the CPU, whose matrix products launch HIP kernels.

use super::scripts::{Frame, expected, python_frames, script, stacks};
use crate::harness::*;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

const HINT: &str = "not seen: torch: PyTorch is loaded; --trace default,torch or";

fn traced() -> Run {
    script("3.12", "train.py").env("ROCPROF_TRACE", "default,torch").run_shared("pytorch")
}

fn results(run: &Run) -> Value {
    serde_json::from_str(run.stdout.lines().last().unwrap()).unwrap()
}

/// Returns a stack's operators, outermost first. A backward one has a star.
fn operators(frames: &[Frame]) -> String {
    let names = frames.iter().filter_map(|frame| match frame {
        Frame::Operator(name) => Some(name.clone()),
        Frame::Backward(name) => Some(format!("*{name}")),
        _ => None,
    });
    Vec::from_iter(names).join(" ")
}

fn is_operator(event: &&Event) -> bool {
    event.ph == "X" && event.args.contains_key("sequence")
}

#[test]
fn a_kernel_has_its_operators_under_the_python_frames_that_called_them() {
    let run = traced();
    let (stacks, mut seen) = (stacks(&run), BTreeSet::new());
    for launch in expected(&run).iter().filter(|launch| launch.case != "backward") {
        let [kernel] = launch.kernels[..] else { panic!("{}: {:?}", launch.case, launch.kernels) };
        let frames = &stacks[&kernel];
        let names = match &*launch.case {
            "linear" => "aten::linear aten::addmm",
            "mm" => "aten::mm",
            "custom" => "Scale",
            "graph" => "aten::addmm_",
            _ => "",
        };
        assert_eq!(operators(frames), names, "{}", launch.case);
        let outside = frames.split(|frame| matches!(frame, Frame::Operator(_))).next().unwrap();
        let mut callers = python_frames(outside);
        callers.retain(|(_, file, _)| !file.contains("/site-packages/torch/"));
        assert_eq!(callers, launch.frames, "{}", launch.case);
        seen.insert(launch.case.clone());
    }
    assert_eq!(Vec::from_iter(seen), ["custom", "graph", "linear", "mm", "outside"]);
}

#[test]
fn a_backward_kernel_has_the_stack_of_its_forward_operator_on_any_thread() {
    let run = traced();
    let (expected, stacks) = (expected(&run), stacks(&run));
    let steps = Vec::from_iter(expected.chunks_exact(4).filter(|step| step[3].case == "backward"));
    assert_eq!(steps.len(), 5);
    for step in steps {
        let (linear, mm) = ("aten::linear aten::addmm *AddmmBackward0", "aten::mm *MmBackward0");
        let (linear, mm) = ((0, format!("{linear} aten::mm")), (1, format!("{mm} aten::mm")));
        let causes = [(2, "Scale *ScaleBackward".into()), mm.clone(), mm, linear.clone(), linear];
        assert_eq!(step[3].kernels.len(), causes.len());
        for (kernel, (forward, names)) in step[3].kernels.iter().zip(causes) {
            let frames = &stacks[kernel];
            assert_eq!(operators(frames), names);
            assert!(python_frames(frames).starts_with(&step[forward].frames), "{frames:?}");
        }
    }
}

#[test]
fn a_kernel_descends_from_its_operator_and_a_backward_operator_names_its_forward_one() {
    let run = traced();
    let (timeline, stacks) = (run.timeline(), stacks(&run));
    let by_id = |event| ((Event::correlation_id(event), event.pid), event);
    let records = BTreeMap::from_iter(timeline.events.iter().filter(is_operator).map(by_id));
    let pid = records.values().find(|event| event.name == "aten::linear").unwrap().pid;

    let kernels = timeline.events.iter().filter(|it| it.ph == "X" && it.name.contains("numbered"));
    let mut checked = 0;
    for kernel in kernels.filter(|kernel| !kernel.args.contains_key("graph_node")) {
        let ancestor =
            kernel.args.get("ancestor_id").and_then(|id| records.get(&(id.as_u64()?, pid)));
        let names = operators(&stacks[&kernel.number("grid_x")]);
        assert_eq!(ancestor.map_or("", |it| &it.name), names.rsplit([' ', '*']).next().unwrap());
        checked += 1;
    }
    assert_eq!(checked, stacks.len() - 1);

    let mut ties = BTreeMap::new();
    for backward in
        records.values().filter(|it| it.args.get("forward_id").is_some_and(|id| id != 0))
    {
        let forward = records[&(backward.number("forward_id"), pid)];
        assert_eq!(forward.number("sequence"), backward.number("sequence"));
        ties.entry((&*forward.name, &*backward.name))
            .or_insert_with(BTreeSet::new)
            .insert(forward.start());
    }
    let pairs = [
        ("Scale", "ScaleBackward"),
        ("aten::addmm", "AddmmBackward0"),
        ("aten::mm", "MmBackward0"),
        ("aten::sum", "SumBackward0"),
        ("aten::t", "TBackward0"),
    ];
    let counts = Vec::from_iter(ties.iter().map(|(&pair, forwards)| (pair, forwards.len())));
    assert_eq!(counts, pairs.map(|pair| (pair, 5)));
}

#[test]
fn the_operators_are_those_that_torch_profiler_counts_beside_us() {
    let run = traced();
    let timeline = run.timeline();
    let start_of = |name| timeline.events.iter().find(|it| it.name == name).unwrap().start();
    let mut counts = BTreeMap::new();
    for event in timeline.events.iter().filter(is_operator) {
        if start_of("aten::erf") < event.start() && event.start() < start_of("aten::erfc") {
            *counts.entry(&event.name).or_insert(0) += 1;
        }
    }
    assert!(counts.len() > 20, "{counts:?}");
    assert_eq!(serde_json::to_value(counts).unwrap(), results(&run)["profiler"]);
}

#[test]
fn an_operator_may_pause_resume_or_fork() {
    let timeline = traced().timeline();
    let records = Vec::from_iter(timeline.events.iter().filter(is_operator));
    let named = |name| Vec::from_iter(records.iter().filter(|event| event.name == name));
    let names = ["Pauses", "aten::cosh", "Resumes", "aten::tanh", "Forks", "aten::sinh"];
    assert_eq!(names.map(|name| named(name).len()), [1, 0, 0, 1, 1, 1]);
    assert_ne!(named("Forks")[0].pid, named("aten::sinh")[0].pid);
    assert!(!records.iter().any(|event| event.is_unfinished()));
    assert!(!timeline.events.iter().any(|event| event.name == "__hipPushCallConfiguration"));
}

#[test]
fn with_the_kind_off_the_results_are_the_same_and_one_line_says_how_to_turn_it_on() {
    let (on, off) = (traced(), script("3.12", "train.py").run());
    assert_eq!(results(&on), results(&off));
    assert!(stacks(&off).values().all(|frames| operators(frames).is_empty()));
    assert!(!off.timeline().events.iter().any(|event| is_operator(&event)));
    let (on, off) = (on.summary(), off.summary());
    assert_eq!([&on, &off].map(|summary| summary.matches(HINT).count()), [0, 1]);
    assert_contains(&on, "attached: torch: PyTorch 2.13.");
    assert_contains(&on, "PyTorch operators");
}

#[test]
fn a_pytorch_that_is_newer_or_laid_out_otherwise_is_named_and_left_alone() {
    for (stand_in, cause) in
        [("newer", "2.99.0 is newer than 2."), ("other", "2.10.0 is not laid out")]
    {
        let stand_in = built(&format!("lib{stand_in}_torch/libtorch_cpu.so"));
        let preloaded = format!("{}:{}", library().display(), stand_in.display());
        let job = Job::new("roctx_loop 1").env("LD_PRELOAD", preloaded).env("ROCPROF_TRACE", "all");
        let summary = job.run().summary();
        assert_contains(&summary, &format!("not seen: torch: PyTorch {cause}"));
        assert_contains(&summary, ", so its operators are not recorded\n");
    }
}

#[test]
fn the_summary_gives_each_operator_the_gpu_time_of_both_its_passes() {
    let run = traced();
    let timeline = run.timeline();
    let kernels = timeline.events.iter().filter(|it| it.ph == "X" && it.name.contains("numbered"));
    let nanos = BTreeMap::from_iter(kernels.map(|it| (it.number("grid_x"), it.duration())));
    let mut times = BTreeMap::<_, [u64; 3]>::new();
    for launch in expected(&run) {
        let (names, pass): (&[_], _) = match &*launch.case {
            "linear" => (&["aten::linear"], 1),
            "mm" => (&["aten::mm"], 1),
            "custom" => (&["Scale"], 1),
            "graph" => (&["aten::addmm_"], 1),
            "backward" => (&["Scale", "aten::mm", "aten::mm", "aten::linear", "aten::linear"], 2),
            _ => continue,
        };
        for (&name, kernel) in names.iter().zip(&launch.kernels) {
            let row = times.entry(name).or_default();
            (row[0], row[pass]) = (row[0] + 1, row[pass] + nanos[kernel]);
        }
    }

    let (_, json, _) = tool(&[&"summary", &"--json", &run.path("trace")]);
    let answers: Value = serde_json::from_str(&json).unwrap();
    let rows = answers["source_lines"]["operators"]["rows"].as_array().unwrap().iter().map(|row| {
        let figures = ["count", "forward_ns", "backward_ns"].map(|key| row[key].as_u64().unwrap());
        (row["name"].as_str().unwrap(), figures)
    });
    assert_eq!(BTreeMap::from_iter(rows), times);
    assert_contains(&run.summary(), "GPU time by operator");
}
