//! Kernels' names.

use super::*;
use std::process::Command;

fn run_with(job: impl FnOnce(Job) -> Job) -> Run {
    job(Job::new("hip_ranges_6").rocm(6).env("ROCPROF_TRACE", "kernel")).run()
}

#[test]
fn kernels_are_demangled_at_exit_and_in_its_export() {
    let run = run_with(|job| job.env("ROCPROF_OUTPUT_FORMAT", "chrome"));
    assert_contains(&run.stderr, "  narrow(_Float16*)\n");
    assert_contains(
        &run.stderr,
        "  void mesh::launch<64, void mesh::for_each<solve(int, float*)::",
    );

    let timeline = Timeline::read(&run.files("trace")[0]);
    timeline.only("narrow(_Float16*)");
    let symbols = timeline.named("kernel_symbol");
    let narrow = symbols.iter().find(|symbol| symbol.args["name"] == "narrow(_Float16*)");
    assert_eq!(
        narrow.unwrap().args["symbol"],
        run.truth().iter().find(|truth| truth.kernel.contains("narrow")).unwrap().kernel
    );
}

#[test]
fn kernels_with_one_truncated_or_cut_name_keep_their_own_rows() {
    let run = run_with(|job| job.env("ROCPROF_KERNEL_NAMES", "Truncated"));
    assert_eq!(counts(&run.stderr, "kernels"), [("launch", 11), ("launch (2)", 5), ("narrow", 1)]);
    let cut = summary_with(&run, &["--name-width", "6"]);
    assert_eq!(counts(&cut, "kernels"), [("narrow…", 1), ("void m…", 11), ("void m… (2)", 5)]);
}

#[test]
fn the_flag_outranks_the_variable_and_a_bad_value_is_named() {
    let run = run_with(|job| job);
    for verb in ["summary", "export --format chrome -o -"] {
        let with = |variable: &str, flags: &[&str]| {
            let mut command = Command::new(executable());
            command.args(verb.split(' ')).arg(run.path("trace")).args(flags);
            let (_, stdout, stderr) = execute(command.env("ROCPROF_KERNEL_NAMES", variable));
            (stdout.contains("narrow(_Float16*)"), stdout.contains("mesh::"), stderr)
        };
        assert_eq!(with("", &[]), (true, true, String::new()));
        assert_eq!(with("MANGLED", &[]), (false, false, String::new()));
        assert_eq!(with("mangled", &["--kernel-names", "full"]), (true, true, String::new()));
        let (is_full, _, complaint) = with("short", &[]);
        assert!(is_full && complaint.contains("ROCPROF_KERNEL_NAMES: unknown value \"short\""));
        assert_contains(&with("", &["--kernel-names", "short"]).2, "full, truncated, mangled");
    }
}
