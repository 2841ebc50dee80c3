//! The library as a file, and what it costs a program that never calls it.

use crate::harness::*;
use crate::reliability::torture::totals_in;
use std::process::Command;

fn inspect(program: &str, options: &[&str]) -> String {
    let (status, stdout, stderr) = execute(Command::new(program).args(options).arg(library()));
    assert!(status.success(), "{stderr}");
    stdout
}

#[test]
fn it_links_no_rocm_or_cxx_library_and_is_never_unloaded() {
    let dynamic = inspect("readelf", &["--dynamic"]);
    let needed = dynamic
        .lines()
        .filter(|line| line.contains("(NEEDED)"))
        .filter_map(|line| line.split(['[', ']']).nth(1));
    let allowed = ["libc.so", "libgcc_s.so", "ld-linux", "libpthread.so", "libdl.so"];
    let unexpected: Vec<&str> =
        needed.filter(|name| !allowed.iter().any(|allowed| name.starts_with(allowed))).collect();
    assert!(unexpected.is_empty(), "{unexpected:?}");
    assert_contains(&dynamic, "NODELETE");
}

/// glibc spares about 1,700 bytes for all the libraries that a program opens.
#[test]
fn its_thread_local_storage_is_small_enough_to_be_opened() {
    let segments = inspect("readelf", &["--segments", "--wide"]);
    let size = segments
        .lines()
        .find(|line| line.trim().starts_with("TLS"))
        .unwrap()
        .split_whitespace()
        .nth(5)
        .unwrap();
    assert!(u64::from_str_radix(size.trim_start_matches("0x"), 16).unwrap() <= 448, "{size}");
}

#[test]
fn a_program_with_no_traced_call_gets_no_thread_file_or_output() {
    let run = Job::new("/bin/cat /proc/self/status").run();
    assert_contains(&run.stdout, "Threads:\t1\n");
    assert_eq!((run.files("."), &*run.stderr), (Vec::new(), ""));

    // Starting HSA is not a traced call by default.
    let run = Job::new("hsa_api_loop 10").rocm(6).run();
    assert!(!run.path("trace").exists() && run.messages().is_empty());
}

#[test]
fn memory_does_not_grow_with_events_or_with_names() {
    let run = with_private_memory(32, "roctx_numbered 2000000").run();
    assert_contains(&run.stderr, "4,000,002 records, 0 dropped");
    assert!(!run.stderr.contains("cannot get memory"), "{}", run.stderr);
}

#[test]
fn a_program_whose_memory_runs_out_at_any_point_keeps_its_status_and_its_count_of_records() {
    for mebibytes in (4..=30).step_by(2) {
        let run = with_private_memory(mebibytes, "roctx_numbered 50000").run();
        let [records, dropped] = run.messages().into_iter().find_map(totals_in).unwrap();
        assert_eq!(records + dropped, 100_002, "{mebibytes} MiB: {}", run.stderr);
        assert!(dropped == 0 || run.stderr.contains("cannot get memory"), "{}", run.stderr);
    }
}

#[test]
fn rings_of_dead_threads_are_reused() {
    let stdout = Job::new("short_threads growth").run().stdout;
    // One page for each of 1,800 rings would be more than this.
    assert!(stdout.lines().next().unwrap().parse::<u64>().unwrap() < 4 << 10, "{stdout}");
}

#[test]
fn only_a_program_that_can_open_libraries_has_our_other_names_loaded() {
    let has_them = |line: &[&str]| Job::of(line).run().stdout.contains("libroctx64");
    assert!(!has_them(&["/bin/cat", "/proc/self/maps"]));
    assert!(has_them(&["/bin/bash", "-c", "cat /proc/$$/maps; :"]));
}
