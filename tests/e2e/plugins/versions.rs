//! The operations that the ABI gained after version 1.0, and the clients that are given them.

use super::client_log::*;
use super::{lines, with_plugins};
use crate::harness::*;
use std::process::Command;

const LIBRARIES: [&str; 2] = ["libamdhip64.so.7", "libhsa-runtime64.so.1"];

fn newer_calls(directory: &str) -> Job {
    let [hip, hsa] = LIBRARIES;
    Job::new(&format!("hip_newer_calls {directory}{hip} {directory}{hsa}")).rocm(7)
}

#[test]
fn newer_functions_come_with_their_arguments_and_enumerators_with_their_names() {
    let kinds = "HIP_RUNTIME_API HIP_RUNTIME_API_EXT HSA_AMD_EXT_API";
    let (_, log) = run_logged(newer_calls(""), kinds);
    for calls in [log.calls("HIP_RUNTIME_API", EXIT), log.records("HIP_RUNTIME_API_EXT")] {
        let names = ["hipMalloc", "hipStreamGetId", "hipMemAdvise_v2", "hipMemcpy"];
        assert_eq!(texts(&calls, "operation"), names);
        let advice = ["arg_count", "arg_advice", "arg_location"].map(|name| calls[2].text(name));
        assert_eq!(advice, ["4096", "3", "{type=Device, id=5}"]);
        assert_eq!(calls[3].text("arg_kind"), "HostToDevice");
    }
    let read = log.calls("hsa_amd_ais_file_read", ENTER)[0];
    assert_eq!(["arg_size", "arg_file_offset"].map(|name| read.text(name)), ["512", "-8"]);
    assert_eq!(log.records("hsa_amd_ais_file_read").len(), 1);
}

#[test]
fn a_client_of_version_1_0_is_given_nothing_past_the_ends_of_its_arrays_and_structures() {
    // The other client gets the newer calls in the same process.
    let job = with_plugins(newer_calls(""), &["libclient_of_1_0.so", "liblogging_client.so"]);
    let run = job.env("LOGGED_KINDS", "HIP_RUNTIME_API").run();
    let expected = [
        "kinds: 22 by callback, 33 by buffer",
        "operations: 477 of HIP, 74 of HSA, 37 of RCCL, 7 runtimes",
        "a counter's description has 88 bytes",
        "hipMalloc",
        "hipMemcpy",
    ];
    assert_eq!(lines(&run.stdout), expected);
    assert_eq!(ClientLog::of(&run).records("hipStreamGetId").len(), 1);
}

#[test]
fn a_client_with_amds_headers_gets_the_functions_that_amds_installed_sdk_would_give_it() {
    let lay_out = r#". "$0/scripts/environment" && touch librocprofiler-sdk.so.1 &&
        for name; do ln -s "$ROCM7/usr/lib/x86_64-linux-gnu/$name"; done"#;
    let rocm = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    output_of(shell.args(["-c", lay_out]).arg(repository()).args(LIBRARIES).current_dir(&rocm));
    let job = newer_calls(&format!("{}/", rocm.path().display()));
    let run = with_plugins(job, &["libclient_of_1_0.so"]).run();
    let calls =
        ["hipMalloc", "hipStreamGetId", "hipMemAdvise_v2", "hsa_amd_ais_file_read", "hipMemcpy"];
    assert_eq!(lines(&run.stdout)[3..], calls);
}

#[test]
fn plugins_in_c_and_in_rust_carry_the_version_that_they_were_built_for() {
    for plugin in ["libslow_ranges.so", "libkernel_times.so"] {
        let notes = output_of(Command::new("readelf").arg("--notes").arg("-W").arg(built(plugin)));
        let ours = notes.lines().find(|line| line.trim_start().starts_with("rocprof-rs"));
        // These are the bytes of 10401.
        assert!(ours.is_some_and(|line| line.contains("a1 28 00 00")), "{notes}");
    }
}
