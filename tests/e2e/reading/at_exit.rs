//! The summary and the export at exit, for which the library runs the command.

use super::*;
use crate::launch::{script, text_of};
use std::os::unix::fs::PermissionsExt;

const ADVICE: &str = "the tree of ranges, run: ";

#[test]
fn a_large_trace_gets_a_summary_of_its_stored_totals_and_the_line_that_gives_the_rest() {
    let run = Job::new("roctx_tree many 600000").run();
    assert_eq!(counts(&run.stderr, "ranges by name"), [("main", 1), ("step", 1_200_000)]);
    let line = run.stderr.split_once(ADVICE).unwrap().1.lines().next().unwrap();
    let (_, summary, _) = execute(std::process::Command::new("sh").args(["-c", line]));
    assert_eq!(
        counts(&summary, "ranges"),
        [("    step", 600_000), ("  step", 600_000), ("main", 1)]
    );
    assert!(!Job::new("roctx_tree many 10").run().stderr.contains(ADVICE));
}

/// Returns the path of a copy of the library, which has that script for a command.
fn library_with_command(script: Option<&str>) -> (tempfile::TempDir, String) {
    let directory = tempfile::tempdir().unwrap();
    let [copy, command] =
        ["librocprof_rs.so", "rocprof-rs"].map(|name| directory.path().join(name));
    std::fs::copy(library(), &copy).unwrap();
    if let Some(script) = script {
        std::fs::write(&command, format!("#!/bin/sh\n{script}\n")).unwrap();
        std::fs::set_permissions(&command, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    (directory, copy.display().to_string())
}

fn is_running(pid: &str) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pid.trim()));
    status.is_ok_and(|status| !status.contains("zombie"))
}

#[test]
fn a_preload_and_the_launcher_export_the_same_and_nothing_large_unasked() {
    for (variables, ranges, expected) in [
        ("", 10, "pftrace\n"),
        ("", 1_000_000, ""),
        ("PMI_RANK=0 PMI_SIZE=2", 10, ""),
        ("ROCPROF_MARKER_API_TRACE=1", 10, "db\n"),
        ("ROCPROF_OUTPUT_FORMAT=chrome", 10, "json\n"),
    ] {
        for way in ["LD_PRELOAD=$(rocprof-rs path)", "rocprof-rs --"] {
            let exports = "find . -type f ! -name '*.rptrace' ! -name .began | sed 's/.*[.]//'";
            let run =
                script(&format!("{variables} {way} roctx_loop {ranges} >/dev/null; {exports}"))
                    .run();
            assert_eq!(run.stdout, expected, "{variables} {way}: {}", run.stderr);
            assert_eq!(run.stderr.contains("for Perfetto, run: "), expected.is_empty());
        }
    }
}

#[test]
fn an_export_that_hangs_is_ended_and_has_none_of_the_jobs_descriptors() {
    let hang = "echo $$ >pid; ls -l /proc/$$/fd >descriptors; exec /bin/sleep 1000";
    let (_directory, copy) = library_with_command(Some(hang));
    let run =
        script(&format!("touch lock; LD_PRELOAD={copy} roctx_lifetime <lock >lock 9>lock")).run();
    assert_contains(
        &run.stderr,
        "no export: the command did not finish in time; for Perfetto, run: ",
    );
    assert!(!is_running(&text_of(run.path("pid"))));
    let descriptors = text_of(run.path("descriptors"));
    assert!(descriptors.contains("pipe:") && !descriptors.contains("/lock"), "{descriptors}");
}

#[test]
fn the_command_dies_with_a_job_that_is_killed_during_its_export() {
    let (_directory, copy) =
        library_with_command(Some("echo $$ >pid; kill -9 $PPID; exec /bin/sleep 1000"));
    let run = script(&format!("LD_PRELOAD={copy} roctx_lifetime")).run_to_any_end();
    let pid = text_of(run.path("pid"));
    wait_until(|| !is_running(&pid));
}

#[test]
fn an_interrupted_export_leaves_no_hidden_file() {
    let run = script(
        "LD_PRELOAD=$(rocprof-rs path) ROCPROF_OUTPUT_PATH=trace roctx_loop 3000000 >/dev/null
         mkdir out; rocprof-rs export trace -f rocpd -o out/run.db &
         until [ -n \"$(find out -size +0 -type f)\" ]; do sleep 0.01; done
         kill $!; wait $! || echo $?; ls -A out",
    )
    .run();
    assert_eq!(run.stdout, "143\n");
}

#[test]
fn a_command_that_is_missing_fails_or_hangs_costs_only_the_tables() {
    for script in [None, Some("echo half a summary; exit 1"), Some("exec /bin/sleep 1000")] {
        let (_directory, copy) = library_with_command(script);
        let run = Job::new("omp_places").env("LD_PRELOAD", copy).run();
        let summary = run.summary();
        assert_eq!(run.messages()[0], summary.lines().next().unwrap());
        assert_contains(&run.stderr, "attached: ompt");
        assert_contains(&run.stderr, "for the summary, run: ");
        assert!(!run.stderr.contains("half a summary") && run.stdout.is_empty());
    }
}

#[test]
fn only_the_command_has_the_code_that_reads_dwarf_analyzes_and_exports() {
    let mentions = |file, name: &[u8]| {
        std::fs::read::<std::path::PathBuf>(file)
            .unwrap()
            .windows(name.len())
            .any(|bytes| bytes == name)
    };
    for name in [&b"rocprof_export"[..], b"rocprof_symbols", b"rocprof_analysis"] {
        assert!(mentions(executable(), name) && !mentions(library(), name));
    }
}
