//! What rocprof-compute runs, imports and preloads, in each of its three ways of collecting.

use super::*;
use crate::launch::plain;
use std::process::Command;

/// It defines all counters itself, and a metric for each channel.
const DEFINITIONS: &str = "rocprofiler-sdk:
  counters:
  - {name: SQ_WAVES, definitions: [{architectures: [gfx90a], block: SQ, event: 4}]}
  - {name: TCC_HIT, definitions: [{architectures: [gfx90a], block: TCC, event: 17}]}
  - name: TCC_HIT[1]
    definitions:
    - architectures: [gfx90a]
      expression: select(TCC_HIT,[DIMENSION_INSTANCE=[1]])
";

fn shipped(path: &str) -> String {
    built("prefix/libexec/rocprof-rs").join(path).display().to_string()
}

/// Returns a directory that has the definitions in a file of that name.
fn definitions_in(file: &str) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join(file), DEFINITIONS).unwrap();
    directory
}

/// Requires the one channel's true count for each kernel, in the file that rocprof-compute reads.
#[track_caller]
fn assert_counted(run: &Run) {
    let pattern = ["-c", "cat out/pmc_1/*/*_counter_collection.csv"];
    let text = output_of(Command::new("sh").args(pattern).current_dir(run.path(".")));
    let column = cells(text.lines().next().unwrap()).iter().position(|it| it == "Counter_Value");
    let rows = text.lines().filter(|line| line.contains("TCC_HIT[1]"));
    let values: Vec<f64> = rows.map(|row| cells(row)[column.unwrap()].parse().unwrap()).collect();
    let truth = |kernel: &Truth| 18.0 * expected("SQ_WAVES", kernel) + 1.0;
    assert_eq!(values, kernels_of(run).iter().map(truth).collect::<Vec<_>>());
    assert_eq!(values.len(), 4);
}

#[test]
fn rocprofv3_counts_a_channel_from_an_input_file() {
    let directory = definitions_in("counter_defs.yaml");
    let input = directory.path().join("pmc_perf_0.txt");
    std::fs::write(&input, "pmc: SQ_WAVES TCC_HIT[1]\n\ngpu:\nrange:\nkernel:\n").unwrap();
    let flags = "-d out --kernel-trace --output-format csv -- @7 @hsa_dispatch 3";
    let line = format!("{} -A absolute -i {} {flags}", shipped("bin/rocprofv3"), input.display());
    let job = plain(&words(&line)).env("SIMGPU_LOG", "simgpu.log");
    assert_counted(&job.env("ROCPROFILER_METRICS_PATH", directory.path().display()).run());
}

#[test]
fn the_preloaded_tool_library_does_the_same_from_variables() {
    let directory = definitions_in("config.yaml");
    let tool = shipped("lib/rocprofiler-sdk/librocprofiler-sdk-tool.so");
    let run = counting("hsa_dispatch 3", "pmc: SQ_WAVES TCC_HIT[1]")
        .env("LD_PRELOAD", format!("{tool}:{}", shipped("lib/librocprofiler-sdk.so")))
        .env("ROCP_TOOL_LIBRARIES", &tool)
        .env("ROCPROF_COUNTER_COLLECTION", 1)
        .env("ROCPROF_KERNEL_TRACE", 1)
        .env("ROCPROF_OUTPUT_FORMAT", "csv")
        .env("ROCPROF_OUTPUT_PATH", "out/pmc_1")
        .env("ROCPROFILER_METRICS_PATH", directory.path().display())
        .run();
    assert_counted(&run);
    assert!(!run.stderr.contains("rocprofiler_configure"), "{}", run.stderr);
}

#[test]
fn its_python_modules_list_each_gpus_counters() {
    let directory = definitions_in("counter_defs.yaml");
    let library = shipped("lib/rocprofiler-sdk/librocprofv3-list-avail.so");
    for (place, package) in
        [("bin", "rocprofv3_avail_module"), ("lib/python3/site-packages", "rocprofv3")]
    {
        let program = format!(
            "import ctypes; from {package} import avail
avail.loadLibrary.libname = '/opt/rocm/lib/rocprofiler-sdk/librocprofv3-list-avail.so'
library = ctypes.CDLL('{library}'); library.pc_sample_config
for gpu, counters in avail.get_counters().items():
    print(library.get_number_of_pc_sample_configs(gpu), end='')
    for it in counters:
        if hasattr(it, 'block') or hasattr(it, 'expression'):
            print('', it.name, it.block if hasattr(it, 'block') else it.expression[:6], end='')
    print()"
        );
        let job = plain(&["/usr/bin/python3", "-B", "-c", &program].map(String::from)).rocm(7);
        let job = job.env("PYTHONPATH", shipped(place)).env("SIMGPU_DEVICES", 2);
        let run = job.env("ROCPROFILER_METRICS_PATH", directory.path().display()).run();
        assert_eq!(run.stdout, "0 SQ_WAVES SQ TCC_HIT TCC TCC_HIT[1] select\n".repeat(2));
    }
}

#[test]
fn rocprof_lists_counters_in_legacy_form_with_status_1() {
    let listing = |flag: &str| {
        let run = plain(&[shipped("bin/rocprof"), flag.to_owned()]).rocm(7).run_to_any_end();
        assert_eq!(run.status.code(), Some(1), "{}", run.stderr);
        run.stdout
    };
    let [basic, derived] = ["--list-basic", "--list-derived"].map(listing);
    assert_contains(&basic, "\n  gpu-agent0 : TCC_HIT[0-31] : Hits");
    assert_contains(&basic, "\n      block TCC has 4 counters\n");
    assert_contains(&derived, "\n      VALUInsts = SQ_INSTS_VALU/SQ_WAVES\n");
    assert!(!basic.contains("VALUInsts") && !derived.contains(": SQ_WAVES :"));
}
