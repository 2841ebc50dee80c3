//! The steps of a main loop.

use super::*;
use crate::formats::synthetic::{SECOND, SyntheticTrace};
use rocprof_record::{ContextSet, Header, Op, TextRole};
use serde_json::json;
use std::path::Path;

const MS: u64 = 1_000_000;

/// Writes the trace of a program with one thread, whose time passes only as the test says.
struct Program {
    trace: SyntheticTrace,
    now: u64,
    last_id: u64,
}

impl Program {
    fn new(rank: u32) -> Self {
        Self { trace: SyntheticTrace::new("host", rank, SECOND), now: 0, last_id: 1 << 32 }
    }

    fn range(&mut self, name: &str, inside: impl FnOnce(&mut Self)) {
        self.last_id += 1;
        let (id, start) = (self.last_id, SECOND + self.now);
        inside(self);
        let name = self.trace.text(name.as_bytes(), TextRole::Message);
        let header = Header::new(Op::RANGE, ContextSet::ALL, 1).0;
        self.trace.words(&[header, 7, id, 0, start, SECOND + self.now, name]);
        self.now += 1;
    }

    fn spend(&mut self, name: &str, nanos: u64) {
        self.range(name, |program| program.now += nanos);
    }
}

/// Stores a run of 40 steps of 10 ms, after a longer loop of another kind. Steps 1 and 2 warm up,
/// and steps 17 and 30 write a checkpoint.
fn training() -> tempfile::TempDir {
    let mut program = Program::new(0);
    program.range("main", |program| {
        (0..4).for_each(|_| program.spend("load shard", 400 * MS));
        for step in 1..=40 {
            program.range("step", |program| {
                program.spend("forward", [0, 104, 24].get(step).unwrap_or(&4) * MS - 1);
                program.range("update", |program| {
                    program.now += 6 * MS - 1;
                    match step {
                        17 => program.spend("save", 300 * MS - 1),
                        30 => program.spend("save", 200 * MS - 1),
                        _ => {}
                    }
                });
            });
        }
    });
    program.trace.stored()
}

fn finding(answers: &Value) -> Option<&Value> {
    list(&answers["findings"]).iter().find(|finding| finding["topic"] == "slow_steps")
}

fn column(rows: &Value, key: &str) -> Vec<u64> {
    list(rows).iter().map(|row| number(&row[key])).collect()
}

#[test]
fn the_warm_up_and_the_slow_steps_are_told_from_the_steady_state() {
    let trace = training();
    let answers = answers_with(trace.path(), &[]);
    let steps = &answers["steps"];
    let mut times = vec![10 * MS; 40];
    (times[0], times[1], times[16], times[29]) = (110 * MS, 30 * MS, 310 * MS, 210 * MS);
    assert_eq!(steps["name"], "step");
    assert_eq!(column(&steps["each"]["rows"], "time_ns"), times);
    assert_eq!(column(&steps["each"]["rows"], "number"), Vec::from_iter(1..=40));
    assert_eq!([&steps["warm_up"]["count"], &steps["warm_up"]["total_ns"]], [2, 140 * MS]);
    assert_eq!([&steps["steady"]["count"], &steps["steady"]["total_ns"]], [38, 880 * MS]);
    assert_eq!([&steps["slow"], &steps["slow_extra_ns"]], [2, 500 * MS]);

    let slowest = &steps["slowest"];
    assert_eq!(column(slowest, "number"), [17, 30, 1]);
    assert_eq!(column(slowest, "extra_ns"), [300 * MS, 200 * MS, 100 * MS]);
    let names = |slow: &Value| {
        Value::from_iter(list(&slow["differences"]).iter().map(|it| it["name"].clone()))
    };
    assert_eq!(
        [names(&slowest[0]), names(&slowest[2])],
        [json!(["save", "update"]), json!(["forward"])]
    );
    assert_eq!(column(&slowest[0]["differences"], "extra_ns"), [300 * MS - 1, 300 * MS]);

    let finding = finding(&answers).unwrap();
    assert_eq!(finding["saving_ns"], 500 * MS);
    assert_contains(
        finding["text"].as_str().unwrap(),
        "Step 17 takes 300.00 ms more, 300.00 ms of it in save.",
    );
    let summary = summary_of(trace.path());
    assert_contains(&summary, "range save (+300.00 ms, not in a typical step)\n");
    assert_contains(&summary, "warm-up: range forward (+100.00 ms)\n");
}

#[test]
fn steps_that_only_vary_get_no_finding_and_a_program_with_no_loop_has_no_steps() {
    let mut program = Program::new(0);
    (0..500).for_each(|step| program.spend("iteration", (5 + step * 7 % 11) * MS));
    let answers = answers_with(program.trace.stored().path(), &[]);
    let steps = &answers["steps"];
    assert_eq!(
        [&steps["slow"], &steps["warm_up"]["count"], &steps["steady"]["count"]],
        [0, 0, 500]
    );
    assert_eq!(finding(&answers), None);

    let mut program = Program::new(0);
    for seq in 0..20 {
        program.spend(&format!("aten::mm, seq = {seq}"), if seq % 5 == 4 { 90 * MS } else { MS });
    }
    assert_eq!(answers_with(program.trace.stored().path(), &[])["steps"], Value::Null);

    // Three threads push one range each.
    let run = Job::new("roctx_tree shapes").run();
    assert_eq!(answers_with(&run.path("trace"), &[])["steps"], Value::Null);
    let (status, _, stderr) = tool(&[&"summary", &run.path("trace"), &"--steps", &"1-2"]);
    assert!(!status.success() && stderr.contains("the trace has no steps"), "{stderr}");
}

#[test]
fn the_steps_in_epochs_are_numbered_through_and_counted_beyond_those_that_are_listed() {
    let mut program = Program::new(0);
    for epoch in 0..4 {
        program.range(&format!("epoch {epoch}"), |program| {
            for step in 0..10_000 {
                let millis = if (epoch, step) == (3, 9000) {
                    50
                } else {
                    1 + 4 * u64::from(step % 100 == 99)
                };
                program.spend(&format!("step {step}"), millis * MS);
            }
        });
    }
    let steps = &answers_with(program.trace.stored().path(), &[])["steps"];
    assert_eq!(steps["name"], "step *");
    assert_eq!(
        [&steps["each"]["of"], &steps["slow"], &steps["slowest"][0]["number"]],
        [40_000, 401, 39_000]
    );
    assert_eq!(column(&steps["each"]["rows"], "number"), Vec::from_iter(0..10_000));
    assert_eq!(steps["steady"]["total_ns"], (40_000 + 400 * 4 + 49) * MS);
    let extra = (400 * 4 + 49) * MS;
    assert!(
        number(&steps["slow_extra_ns"]).abs_diff(extra) < extra / 50,
        "{}",
        steps["slow_extra_ns"]
    );
}

#[test]
fn the_rank_that_holds_up_a_step_is_named() {
    let directory = tempfile::tempdir().unwrap();
    for rank in 0..4 {
        let mut program = Program::new(rank);
        for step in 0..20 {
            let late = if step == 12 { 100 * MS } else { 0 };
            program.range(&format!("step {step}"), |program| {
                program.spend("chemistry", 8 * MS + if rank == 2 { late } else { 0 });
                program.spend("exchange", 2 * MS + if rank == 2 { 0 } else { late + 1000 });
            });
        }
        program.trace.store(directory.path());
    }
    let answers = answers_with(directory.path(), &[]);
    let steps = &answers["steps"];
    assert_eq!([&steps["processes"], &steps["each"]["of"], &steps["steady"]["count"]], [4, 20, 80]);
    assert_eq!(column(&steps["slowest"], "processes"), [3, 1]);
    let finding = finding(&answers).unwrap();
    assert_eq!(finding["saving_ns"], 100 * MS);
    assert_contains(
        finding["text"].as_str().unwrap(),
        "Step 12 on rank 2 takes 100.00 ms more, 100.00 ms of it in chemistry.",
    );
    let selected = answers_with(directory.path(), &["--steps", "12", "--rank", "1-2"]);
    assert_eq!(tree_of(&selected)["step */chemistry"]["inclusive_ns"], 116 * MS);
}

fn run_on(trace: &Path, line: &str) -> (Option<i32>, String) {
    let mut command = std::process::Command::new(executable());
    let words =
        line.split(' ').map(|word| if word == "DIR" { trace.as_os_str() } else { word.as_ref() });
    let (status, stdout, stderr) = execute(command.args(words));
    (status.code(), stdout + &stderr)
}

#[test]
fn every_reader_keeps_only_the_selected_steps() {
    let trace = training();
    let answers = answers_with(trace.path(), &["--steps", "10-20"]);
    assert_eq!(column(&answers["steps"]["each"]["rows"], "number"), Vec::from_iter(10..=20));
    assert_eq!(answers["elapsed_ns"], 410 * MS + 10);
    let calls: Vec<_> =
        tree_of(&answers).into_iter().map(|(path, row)| (path, number(&row["calls"]))).collect();
    let expected =
        [("step", 11), ("step/forward", 11), ("step/update", 11), ("step/update/save", 1)];
    assert_eq!(calls, expected.map(|(path, calls)| (path.to_owned(), calls)));
    let by_name = answers_with(trace.path(), &["--steps", "18-", "--name", "save"]);
    assert_eq!(by_name["sections"]["ranges"]["total_ns"], 200 * MS - 1);

    let run = |line| run_on(trace.path(), line);
    let exported = run("export DIR --steps 17 --format chrome -o -").1;
    let names = ["step", "save", "main"]
        .map(|name| exported.matches(&format!("\"name\":\"{name}\"")).count());
    assert_eq!(names, [1, 1, 0]);
    let page = run("report DIR --steps 3-16 -o -").1;
    assert!(page.contains("steps of range step") && !page.contains("load shard"));
    let baseline = trace.path().join("steady.json");
    std::fs::write(&baseline, answers_with(trace.path(), &["--steps", "3-9"]).to_string()).unwrap();
    for (steps, status) in [("10-16", 0), ("11-17", 3)] {
        let line = format!("diff {} DIR --threshold 1 --steps {steps}", baseline.display());
        assert_eq!(run_on(trace.path(), &line).0, Some(status));
    }

    assert_contains(&run("summary DIR --steps 41-50").1, "those of the range step go from 1 to 40");
    assert_eq!(run("summary DIR --steps 20-10").0, Some(2));
}

#[test]
fn a_step_lasts_until_its_gpu_work_has_ended_though_the_host_never_waits() {
    let run = framework(6, "steps").env("SIMGPU_WORKGROUP_NS", 2 * MS).run();
    let (answers, mut truth) = (answers_with(&run.path("trace"), &[]), launched(&run));
    let checkpoint = truth.remove(13);
    let (steps, work) = (&answers["steps"], &truth[1..]);
    assert_eq!(column(&steps["each"]["rows"], "number"), Vec::from_iter(100..120));
    let timeline = run.timeline();
    let mut last_end = 0;
    for (step, kernel) in list(&steps["each"]["rows"]).iter().zip(work) {
        let extra = (step["number"] == 111).then_some(&checkpoint);
        assert_gpu_time(&step["gpu_ns"], [kernel].into_iter().chain(extra));
        let range = timeline.only(&format!("ProfilerStep#{}", step["number"]));
        let end = extra.unwrap_or(kernel).end.max(range.end());
        let nanos = end - range.start().max(std::mem::replace(&mut last_end, end));
        assert!(number(&step["time_ns"]).abs_diff(nanos) < 3000, "{step} is not {nanos}");
    }

    let slow = list(&steps["slowest"]).iter().find(|slow| slow["number"] == 111).unwrap();
    assert_eq!(slow["differences"][0]["name"], "checkpoint()");
    assert_gpu_time(&slow["differences"][0]["extra_ns"], [&checkpoint]);
    let selected = answers_with(&run.path("trace"), &["--steps", "110-112"]);
    assert_gpu_time(
        &selected["sections"]["kernels"]["total_ns"],
        work[10..13].iter().chain([&checkpoint]),
    );
}
