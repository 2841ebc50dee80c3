//! The summary at exit, when the command cannot give it.

use super::*;
use std::os::unix::fs::PermissionsExt;

const ADVICE: &str = "the tree of ranges, run: ";

#[test]
fn a_large_trace_gets_the_librarys_totals_and_the_line_that_gives_the_rest() {
    let run = Job::new("roctx_tree many 600000").run();
    assert_eq!(counts(&run.stderr, "ranges"), [("main", 1), ("step", 1_200_000)]);
    let line = run.stderr.split_once(ADVICE).unwrap().1.lines().next().unwrap();
    let (_, summary, _) = execute(std::process::Command::new("sh").args(["-c", line]));
    assert_eq!(
        counts(&summary, "ranges"),
        [("    step", 600_000), ("  step", 600_000), ("main", 1)]
    );
    assert!(!Job::new("roctx_tree many 10").run().stderr.contains(ADVICE));
}

#[test]
fn a_command_that_is_missing_fails_or_hangs_costs_only_the_detail() {
    for script in [None, Some("echo half a summary; exit 1"), Some("exec /bin/sleep 1000")] {
        let directory = tempfile::tempdir().unwrap();
        let [copy, command] =
            ["librocprof_rs.so", "rocprof-rs"].map(|name| directory.path().join(name));
        std::fs::copy(library(), &copy).unwrap();
        if let Some(script) = script {
            std::fs::write(&command, format!("#!/bin/sh\n{script}\n")).unwrap();
            std::fs::set_permissions(&command, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        let run = Job::new("omp_places").env("LD_PRELOAD", copy.display()).run();
        assert_contains(&run.stderr, "omp_parallel at omp_places+0x");
        assert_contains(&run.stderr, ADVICE);
        assert!(!run.stderr.contains("half a summary") && run.stdout.is_empty());
    }
}

#[test]
fn only_the_command_has_the_code_that_reads_dwarf_and_demangles() {
    let mentions = |file, name: &[u8]| {
        std::fs::read::<std::path::PathBuf>(file)
            .unwrap()
            .windows(name.len())
            .any(|bytes| bytes == name)
    };
    for name in [&b"cpp_demangle"[..], b"rocprof_symbols", b"rocprof_analysis"] {
        assert!(mentions(executable(), name) && !mentions(library(), name));
    }
}
