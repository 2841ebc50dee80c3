//! The headers that clients include beside `rocprofiler.h`.

use super::*;
use std::process::Command;

fn compiler(name: &str) -> Command {
    let mut command = Command::new(name);
    command.args(["-pedantic", "-Wall", "-Wextra", "-Werror", "-I"]).arg(built("prefix/include"));
    command
}

#[test]
fn each_of_amds_c_headers_declares_what_clients_take_from_it() {
    let directory = tempfile::tempdir().unwrap();
    let mut compile = compiler("gcc");
    compile.args(["-std=c99", "-fsyntax-only", "-DROCPROF_RS_NO_HSA_HEADER"]);
    for (header, name) in [
        ("/defines.h", "ROCPROFILER_SDK_VERSION_MINOR"),
        ("/version.h", "ROCPROFILER_SDK_VERSION"),
        ("/marker/api_id.h", "ROCPROFILER_MARKER_CORE_API_ID_roctxMarkA"),
        ("/hip/api_id.h", "ROCPROFILER_HIP_RUNTIME_API_ID_hipMalloc"),
        ("/hsa/api_args.h", "rocprofiler_hsa_api_args_t"),
        ("/experimental/thread-trace/core.h", "rocprofiler_thread_trace_parameter_t"),
        ("-roctx/types.h", "roctx_range_id_t"),
        ("-roctx/api_trace.h", "roctxCoreApiTable_t"),
    ] {
        let file = directory.path().join(format!("{name}.c"));
        let source = format!("#include <rocprofiler-sdk{header}>\nint size = sizeof({name});\n");
        std::fs::write(&file, source).unwrap();
        compile.arg(file);
    }
    output_of(&mut compile);
}

#[test]
fn the_cxx_helpers_name_operations_and_compare_handles() {
    let directory = tempfile::tempdir().unwrap();
    let (program, lib) = (directory.path().join("program"), built("prefix/lib"));
    let mut compile = compiler("g++");
    compile.arg("-std=c++17").arg(repository().join("tests/clients/cxx_helpers.cpp"));
    output_of(compile.arg("-o").arg(&program).arg("-L").arg(&lib).arg("-lrocprofiler-sdk"));
    let job = Job::of(&[program.to_str().unwrap()]).untraced();
    assert_eq!(
        lines(&job.env("LD_LIBRARY_PATH", lib.display()).run().stdout),
        [
            "HIP_RUNTIME_API hipMalloc",
            "MARKER_CORE_API 1",
            "MEMORY_COPY_HOST_TO_DEVICE 11",
            "out of range",
            "210 1 3 65536 1"
        ]
    );
}
