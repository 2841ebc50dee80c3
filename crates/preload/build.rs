#[path = "../../packaging/sysroot.rs"]
mod sysroot;

use std::fmt::Write;

const HEADERS: [&str; 2] =
    ["../../include/rocprofiler-sdk/rocprofiler.h", "../../include/rocprofiler-sdk-roctx/roctx.h"];
/// The headers declare these functions, but the library does not define them.
const NOT_OURS: [&str; 3] = [
    "rocprofiler_configure",
    "rocprofiler_configure_attach",
    "rocprofiler_record_header_compute_hash",
];
/// The headers do not declare these functions. Runtimes look up the first four, and a client that
/// was built against AMD's headers may refer to the others.
const UNDECLARED: [&str; 9] = [
    "ompt_start_tool",
    "rocprofiler_set_api_table",
    "rocprofiler_attach",
    "rocprofiler_detach",
    "rocprofiler_iterate_spm_supported_counters",
    "rocprofiler_configure_callback_spm_dispatch_service",
    "rocprofiler_configure_buffer_spm_dispatch_service",
    "rocprofiler_configure_spm_device_counting_service",
    "rocprofiler_spm_dispatch_counting_service_set_agents",
];

fn main() {
    sysroot::main();
    // ROCr and libomp `dlclose` their tools, while our threads and exit handler need the code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // The address of one of our own exports must be ours, whoever else defines the name.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    // A program that links us under another name then shares the preloaded instance.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librocprof_rs.so");
    // Where `library_names::claim` finds our other names, ahead of `LD_LIBRARY_PATH`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--disable-new-dtags,-rpath,$ORIGIN/rocprof-rs");

    let mut functions: Vec<String> = UNDECLARED.map(String::from).into();
    for header in HEADERS {
        println!("cargo::rerun-if-changed={header}");
        functions.extend(declared_in(&std::fs::read_to_string(header).unwrap()));
    }
    let mut aliases = String::new();
    for name in functions {
        writeln!(aliases, "alias!({name});").unwrap();
    }
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/aliases.rs", aliases).unwrap();
}

fn declared_in(header: &str) -> Vec<String> {
    let lines = header.lines().filter(|line| !line.starts_with(['#', '/', ' ', '\t']));
    let names = lines.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    names
        .filter(|name| name.starts_with("roc") && !NOT_OURS.contains(name))
        .map(String::from)
        .collect()
}
