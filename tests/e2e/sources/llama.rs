//! Debian's llama.cpp, unmodified, with the ROCm that Debian builds it for.

use crate::answers::answers_with;
use crate::formats::readers::{list, number};
use crate::harness::*;
use std::collections::BTreeMap;
use std::process::Command;

/// `script` is one of `tests/llama`, and `library` is preloaded by it.
fn llama(script: &str, library: &str, arguments: &str) -> Run {
    shared_directory("llama", |_| {
        // The download may take longer than `execute` allows.
        let status = Command::new(repository().join("scripts/setup")).arg("llama").status();
        assert!(status.unwrap().success());
    });
    let script = repository().join("tests/llama").join(script);
    let words = [script.to_str().unwrap(), library].into_iter().chain(arguments.split(' '));
    Job::of(&Vec::from_iter(words)).untraced().env("SIMGPU_LOG", "simgpu.log").run()
}

/// The row of the summary's copies in which the simulator's transfer belongs.
fn copy_row(work: &Truth) -> &'static str {
    match (work.kernel.contains("fill") || work.kind == "fill", work.src_device, work.dst_device) {
        (true, ..) => "fill",
        (_, -1, -1) => "copy_host_to_host",
        (_, -1, _) => "copy_host_to_device",
        (_, _, -1) => "copy_device_to_host",
        _ => "copy_device_to_device",
    }
}

#[test]
#[ignore = "it fetches Debian's llama.cpp, 480 MB"]
fn every_kernel_and_copy_of_llama_cpp_is_traced() {
    let bench = "llama-bench -m tiny.gguf -p 64 -n 32 -r 2 -t 1";
    let run = llama("run", library().to_str().unwrap(), bench);
    let (timeline, mut truth) = (run.timeline(), run.truth());
    // ROCr loads code objects with copies of its own, which the program has not asked for.
    truth.retain(|work| !work.kernel.starts_with("<rocr"));
    assert!(truth.len() > 4000, "{}", truth.len());
    for (kind, is_kernel) in [("kernel", true), ("copy", false)] {
        let mut traced = timeline.of_kind(kind);
        traced.sort_by_key(|event| event.start());
        let ran: Vec<_> =
            truth.iter().filter(|work| (work.kind == "dispatch") == is_kernel).collect();
        assert_eq!(traced.len(), ran.len(), "{kind}");
        traced
            .iter()
            .zip(ran)
            .for_each(|(traced, ran)| assert_same_times(traced.times(), ran.times()));
    }

    let mut expected: BTreeMap<&str, [u64; 2]> = BTreeMap::new();
    for work in truth.iter().filter(|work| work.bytes > 0) {
        let [count, bytes] = expected.entry(copy_row(work)).or_default();
        (*count, *bytes) = (*count + 1, *bytes + work.bytes);
    }
    let answers = answers_with(&run.path("trace"), &[]);
    let rows = list(&answers["sections"]["copies"]["rows"]).iter();
    let found = rows.map(|row| {
        (row["name"].as_str().unwrap(), ["count", "bytes"].map(|key| number(&row[key])))
    });
    assert_eq!(BTreeMap::from_iter(found), expected);
    assert!(answers["dropped"] == 0 && list(&answers["warnings"]).is_empty(), "{}", run.stderr);
}

#[test]
#[ignore = "it fetches Debian's llama.cpp, 480 MB"]
fn two_requests_of_a_running_llama_server_are_captured() {
    let run = llama("two_requests", library().to_str().unwrap(), executable().to_str().unwrap());
    let (timeline, log, span) =
        (run.timeline(), run.truth(), printed_times(&run.stdout, "capture")[0]);
    crate::control::assert_kernels_between(&timeline, &log, span);
    let count = |times: std::ops::Range<u64>| {
        log.iter().filter(|work| work.is_programs_kernel() && times.contains(&work.start)).count()
    };
    let last_request = count(span[1]..u64::MAX);
    assert!(last_request > 100 && count(0..span[0]) >= last_request);
    assert_eq!(timeline.of_kind("kernel").len(), 2 * last_request);
}

#[test]
#[ignore = "it fetches Debian's llama.cpp, 480 MB"]
fn an_idle_llama_server_uses_no_more_cpu_than_untraced() {
    const SECONDS: u64 = 5;
    let [untraced, traced] =
        ["-", library().to_str().unwrap()].map(|it| llama("idle_server", it, &SECONDS.to_string()));
    assert!(!traced.timeline().of_kind("kernel").is_empty());
    let [untraced, traced] =
        [untraced, traced].map(|run| run.stdout.trim().parse::<u64>().unwrap());
    println!("CPU time in {SECONDS} idle seconds: {traced} ns, and {untraced} ns untraced");
    let hundredth_of_a_core = SECONDS * 10_000_000;
    assert!(traced <= untraced + hundredth_of_a_core);
}
