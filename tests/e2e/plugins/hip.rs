//! What clients receive from HIP.

use super::client_log::*;
use super::lines;
use crate::harness::*;
use crate::on_each_rocm;
use crate::sources::hip::{calls_mode, habit};
use std::collections::BTreeMap;
use std::process::Command;

on_each_rocm!(
    hip_calls_come_by_callback_and_by_buffer_with_their_arguments,
    kernels_have_their_hip_calls_id_and_a_stream_is_announced_around_it,
    a_copy_has_its_hsa_calls_id_only_for_a_client_that_traces_that_call,
    a_client_that_comes_after_hip_has_started_gets_its_calls,
);

fn hip_calls_come_by_callback_and_by_buffer_with_their_arguments(rocm: u32) {
    let kinds = "HIP_RUNTIME_API HIP_RUNTIME_API_EXT HIP_COMPILER_API RUNTIME_INITIALIZATION";
    let (run, log) = run_logged(habit(rocm, &calls_mode()), kinds);
    assert_eq!(run.messages(), [""; 0]);
    let entered = log.calls("HIP_RUNTIME_API", ENTER);
    assert_eq!(entered.len(), 11);
    let [plain, extended] = ["HIP_RUNTIME_API", "HIP_RUNTIME_API_EXT"].map(|it| log.records(it));
    for others in [&log.calls("HIP_RUNTIME_API", EXIT), &plain, &extended] {
        assert_eq!(texts(others, "operation"), texts(&entered, "operation"));
        assert_eq!(numbers(others, "id"), numbers(&entered, "id"));
    }

    for calls in [log.calls("HIP_RUNTIME_API", EXIT), extended] {
        let call = |name| calls.iter().find(|call| call.text("operation") == name).unwrap();
        assert_eq!(call("hipMalloc").text("arg_size"), "4096");
        assert_eq!(call("hipSetDevice").text("arg_deviceId"), "-7");
        assert_eq!(call("hipSetDevice").number("result"), 101);
        assert_eq!(call("hipModuleGetFunction").text("arg_kname"), "scale");
        assert_eq!(call("hipModuleLaunchKernel").text("arg_gridDimY"), "2");
    }
    assert_eq!(log.records("__hipRegisterFunction").len(), 1);
    let started = log.calls("RUNTIME_INITIALIZATION_HIP", ONLY);
    assert!(started.len() == 1 && started[0].number("version") / 10_000 == u64::from(rocm));
}

fn kernels_have_their_hip_calls_id_and_a_stream_is_announced_around_it(rocm: u32) {
    for direct in [1, 0] {
        let job = habit(rocm, "streams 20").env("AMD_DIRECT_DISPATCH", direct);
        let (_, log) = run_logged(job, "HIP_RUNTIME_API HIP_STREAM KERNEL_DISPATCH CODE_OBJECT");
        let hosts = log.calls("CODE_OBJECT_HOST_KERNEL_SYMBOL_REGISTER", ENTER);
        assert_eq!(texts(&hosts, "name"), ["_Z4stepv"]);
        let mut kernels = log.records("KERNEL_DISPATCH");
        kernels.retain(|kernel| kernel.number("kernel_id") == hosts[0].number("kernel_id"));
        let launches = log.calls("hipLaunchKernel", ENTER);
        assert_eq!(sorted(numbers(&kernels, "id")), sorted(numbers(&launches, "id")));
        assert_eq!(numbers(&log.calls("HIP_STREAM_CREATE", ONLY), "stream"), [1, 2, 3, 4, 5, 6, 9]);
        assert_eq!(numbers(&log.calls("HIP_STREAM_DESTROY", ONLY), "stream"), [1, 2, 3, 4, 5, 6]);

        let (mut current, mut streams) = (BTreeMap::new(), BTreeMap::new());
        for line in log.0.iter().filter(|line| line.text("by") == "callback") {
            match (line.text("operation"), line.number("phase"), line.number("on")) {
                ("HIP_STREAM_SET", ENTER, on) => _ = current.insert(on, line.number("stream")),
                ("HIP_STREAM_SET", _, on) => assert!(current.remove(&on).is_some()),
                ("hipLaunchKernel", ENTER, on) => {
                    _ = streams.insert(line.number("id"), current[&on])
                }
                _ => {}
            }
        }
        kernels.retain(|kernel| kernel.number("grid_x") <= 6);
        assert_eq!(kernels.len(), 120);
        assert!(kernels.iter().all(|it| streams[&it.number("id")] == it.number("grid_x")));
    }
}

fn a_copy_has_its_hsa_calls_id_only_for_a_client_that_traces_that_call(rocm: u32) {
    let job = || Job::new(&format!("hip_saxpy_{rocm}")).rocm(rocm).env("ROCPROF_TRACE", "all");
    for hsa in ["", " HSA_CORE_API HSA_AMD_EXT_API"] {
        let (run, log) = run_logged(job(), &format!("HIP_RUNTIME_API MEMORY_COPY{hsa}"));
        let mut ids = numbers(&log.records("MEMORY_COPY"), "id");
        // Records that different threads have collected come in any order.
        assert_eq!(sorted(numbers(&log.calls("MEMORY_COPY", ENTER), "id")), sorted(ids.clone()));
        if !hsa.is_empty() {
            let calls = [log.records("HSA_CORE_API"), log.records("HSA_AMD_EXT_API")].concat();
            for id in &mut ids {
                let call = calls.iter().find(|call| call.number("id") == *id).unwrap();
                assert_contains(call.text("operation"), "copy");
                *id = call.number("ancestor");
            }
        }
        let calls = numbers(&log.records("HIP_RUNTIME_API"), "id");
        assert!(!ids.is_empty() && ids.iter().all(|id| calls.contains(id)), "{ids:?}");
        let stored: Vec<u64> =
            run.timeline().of_kind("copy").iter().map(|copy| copy.correlation_id()).collect();
        assert_eq!(sorted(stored), sorted(ids));
    }
}

fn a_client_that_comes_after_hip_has_started_gets_its_calls(rocm: u32) {
    let run = Job::new(&format!("client_late_to_hip libamdhip64.so.{rocm}")).rocm(rocm);
    let expected = match rocm {
        // It has no table to offer.
        5 => vec!["traced hipMalloc of 2"],
        _ => vec!["table", "replaced hipMalloc of 2", "traced hipMalloc of 2"],
    };
    assert_eq!(lines(&run.untraced().run().stdout), expected);
}

#[test]
#[ignore = "it fetches PyPI's triton, 290 MB"]
fn proton_runs_unmodified_and_names_the_kernels() {
    let (status, _, stderr) =
        execute(Command::new(repository().join("scripts/setup")).arg("proton"));
    assert!(status.success(), "{stderr}");
    let script = format!(
        ". {root}/scripts/environment; PYTHONPATH=$TRITON exec /usr/bin/python3 \
         {root}/tests/clients/proton_launches.py {}",
        built("kernels.hsaco").display(),
        root = repository().display(),
    );
    let job = Job::of(&["/bin/sh", "-c", &script]).rocm(6).untraced();
    let run = job.env("LD_LIBRARY_PATH", built("prefix/lib").display()).run();

    let nanos = |kernel| -> u64 {
        run.truth().iter().filter(|it| it.kernel == kernel).map(|it| it.end - it.start).sum()
    };
    let expected = [("backward/offset 2", nanos("offset")), ("forward/scale 3", nanos("scale"))];
    let found: Vec<_> = lines(&run.stdout).iter().filter_map(|it| it.rsplit_once(' ')).collect();
    assert_eq!(found.len(), 2, "{}", run.stdout);
    for ((path, time), (expected_path, true_time)) in found.into_iter().zip(expected) {
        assert_eq!(path, expected_path);
        assert!(time.parse::<u64>().unwrap().abs_diff(true_time) < 100, "{time} for {true_time}");
    }
}
