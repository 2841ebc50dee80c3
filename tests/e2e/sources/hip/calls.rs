//! HIP calls are recorded with their arguments, however the runtime is loaded.

use super::{calls_mode, habit};
use crate::harness::*;
use crate::on_each_rocm;

on_each_rocm!(
    calls_have_their_arguments_and_results,
    a_range_leads_to_its_hip_call_and_that_to_its_hsa_calls_and_kernel,
    a_runtime_that_a_module_brings_in_is_traced,
    a_runtime_that_is_opened_by_name_is_traced,
    settings_leave_out_arguments_and_add_the_compilers_calls,
);

fn assert_calls(run: &Run) {
    let timeline = run.timeline();
    let names: Vec<&str> = timeline.of_kind("hip").iter().map(|call| &*call.name).collect();
    let expected = "hipMalloc hipSetDevice hipGetLastError hipGetLastError hipGetErrorName \
        hipCreateChannelDesc hipModuleLoad hipModuleGetFunction hipModuleLaunchKernel \
        hipDeviceSynchronize hipFree";
    assert_eq!(names.join(" "), expected);

    let argument = |call, name| timeline.only(call).args[name].clone();
    assert_eq!(argument("hipMalloc", "size"), 4096);
    assert_eq!(argument("hipMalloc", "result"), 0);
    assert_eq!(argument("hipFree", "ptr"), run.stdout.trim().strip_prefix("memory ").unwrap());
    assert_eq!(argument("hipSetDevice", "deviceId"), -7);
    assert_eq!(argument("hipSetDevice", "result"), 101);
    assert_eq!(argument("hipCreateChannelDesc", "w"), 32);
    // The program has written over both strings since.
    assert_eq!(argument("hipModuleLoad", "fname"), built("kernels.hsaco").to_str().unwrap());
    assert_eq!(argument("hipModuleGetFunction", "kname"), "scale");
    let launch = ["gridDimX", "gridDimY", "blockDimX"];
    assert_eq!(launch.map(|name| argument("hipModuleLaunchKernel", name)), [3, 2, 64]);
    assert_eq!(
        timeline.only("scale").correlation_id(),
        timeline.only("hipModuleLaunchKernel").correlation_id()
    );
}

fn calls_have_their_arguments_and_results(rocm: u32) {
    let run = habit(rocm, &calls_mode()).run();
    assert_calls(&run);
    assert_contains(&run.summary(), "hipModuleLaunchKernel");
}

fn a_range_leads_to_its_hip_call_and_that_to_its_hsa_calls_and_kernel(rocm: u32) {
    let run = habit(rocm, &calls_mode()).env("ROCPROF_TRACE", "all").run();
    let timeline = run.timeline();
    let [range, call, kernel] =
        ["solve", "hipModuleLaunchKernel", "scale"].map(|name| timeline.only(name));
    assert_eq!(call.number("ancestor_id"), range.correlation_id());
    assert_eq!(kernel.correlation_id(), call.correlation_id());
    assert_eq!(kernel.number("range_id"), range.correlation_id());
    assert!(call.start() <= kernel.launched() && kernel.launched() <= call.end());

    let mut stores = timeline.of_kind("hsa");
    stores.retain(|hsa| hsa.name.starts_with("hsa_signal_store") && call.contains(hsa));
    assert!(stores.iter().any(|hsa| hsa.number("ancestor_id") == call.correlation_id()));
    let truth = run.truth().into_iter().find(|truth| truth.kernel == "scale").unwrap();
    assert_same_times(kernel.times(), truth.times());
    timeline.assert_nested();
}

fn a_runtime_that_a_module_brings_in_is_traced(rocm: u32) {
    let module = built(&format!("libhip_habits_{rocm}.so"));
    let line = format!("hip_opened module {} {}", module.display(), calls_mode());
    assert_calls(&Job::new(&line).rocm(rocm).run());
}

fn a_runtime_that_is_opened_by_name_is_traced(rocm: u32) {
    let run = Job::new(&format!("hip_opened runtime libamdhip64.so.{rocm}")).rocm(rocm).run();
    assert_eq!(run.timeline().counts("hip"), [("hipFree", 1), ("hipMalloc", 1)].into());
}

fn settings_leave_out_arguments_and_add_the_compilers_calls(rocm: u32) {
    let job = habit(rocm, "ranges").env("ROCPROF_TRACE", "hip").env("ROCPROF_HIP_ARGUMENTS", "off");
    let timeline = job.env("ROCPROF_EXCLUDE", "hipstream*").run().timeline();
    let counts = timeline.counts("hip");
    assert_eq!(counts["__hipRegisterFunction"], 1);
    assert_eq!([counts["__hipPushCallConfiguration"], counts["hipLaunchKernel"]], [9, 9]);
    assert!(!counts.contains_key("hipStreamCreate") && timeline.of_kind("kernel").is_empty());
    let arguments: Vec<&String> = timeline.named("hipLaunchKernel")[0].args.keys().collect();
    assert_eq!(arguments, ["correlation_id", "result"]);
}
