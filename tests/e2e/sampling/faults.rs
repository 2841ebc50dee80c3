//! Refusals, losses, limits and damage.

use super::*;
use crate::launch::{launcher, plain, script, words};
use std::path::PathBuf;

fn sample_files(run: &Run) -> Vec<PathBuf> {
    let is_wanted = |path: &std::path::Path| path.to_string_lossy().ends_with(".samples.rptrace");
    rocprof_trace::files_under(&run.path("trace"), is_wanted).unwrap()
}

#[test]
fn a_refusal_by_the_kernel_is_explained_and_the_rest_is_traced() {
    let refused = |flags: &str| {
        let line = format!("@sampled refusing {} {flags} -d trace -- @sampled traced", launcher());
        plain(&words(&line)).run_to_any_end()
    };
    let run = refused("--sample");
    assert!(run.status.success(), "{}", run.stderr);
    for part in ["no samples: the kernel refuses perf events", "seccomp", "--cap-add PERFMON"] {
        assert_contains(&run.stderr, part);
    }
    let answers = answers_of(&run);
    assert_eq!((&answers["samples"], number(&answers["records"])), (&Value::Null, 1));

    let strict = refused("--sample --strict");
    assert_eq!((strict.status.code(), strict.files("trace")), (Some(125), Vec::new()));
}

#[test]
fn what_the_kernel_drops_while_the_sampler_is_stopped_is_counted() {
    let run = sampled("@sampled unobserved").run();
    assert_contains(&run.stderr, "the sampler fell behind");
    let answers = answers_of(&run);
    let [count, lost] = ["count", "lost"].map(|key| number(&answers["samples"][key]));
    // The program runs for 150 periods. Its context switches may be among the losses too.
    assert!(count < 140 && (140..1000).contains(&(count + lost)), "{count} and {lost}");
    assert_contains(&answers["warnings"].to_string(), &format!("the sampler lost {lost} record"));
}

#[test]
fn the_size_cap_keeps_the_last_samples_and_says_so() {
    let job = launch("--sample=8000 -d trace -f none -- @sampled long");
    let run = job.env("ROCPROF_MAX_SIZE", "64K").run();
    let bytes: u64 = sample_files(&run).iter().map(|file| file.metadata().unwrap().len()).sum();
    // The names are added after the run.
    assert!(bytes < 96 << 10, "{bytes}");
    let answers = answers_of(&run);
    assert_contains(&answers["warnings"].to_string(), "kept only the last samples of 1 process");
    let rows = &answers["samples"]["functions"]["rows"];
    assert!(time_in(rows, "short_work") > 0 && time_in(rows, "long_work") < 800 * MILLISECOND);
}

#[test]
fn a_limit_on_file_size_costs_only_samples() {
    let run =
        script("ulimit -f 1; rocprof-rs --sample -d trace -f none -- sampled threads 2>&1 | cat");
    let run = run.run_to_any_end();
    assert_contains(&run.stdout, "some samples were not stored: File too large");
}

#[test]
fn damage_to_a_sample_file_is_reported_and_a_missing_one_too() {
    let run = script(
        "rocprof-rs --sample=500 -d trace -f none -- sh -c 'sampled traced; sampled traced'",
    );
    let run = run.run();
    let [first, second] = &sample_files(&run)[..] else { panic!("{:?}", sample_files(&run)) };
    let mut bytes = std::fs::read(first).unwrap();
    let chunk = bytes.windows(4).rposition(|bytes| bytes == b"\xc3RPS").unwrap();
    bytes[chunk + 60] ^= 0xff;
    std::fs::write(first, bytes).unwrap();
    std::fs::remove_file(second).unwrap();
    let warnings = answers_of(&run)["warnings"].to_string();
    assert_contains(&warnings, "the samples of 1 process are damaged");
    assert_contains(&warnings, "there are no samples of 1 process");
}

#[test]
fn a_bad_rate_and_totals_only_are_refused_before_the_program_runs() {
    for (flags, message) in [
        ("--sample=fast", "1 to 10000"),
        ("--sample=10001", "1 to 10000"),
        ("--sample --totals-only", "--totals-only keeps no samples; --keep-last does"),
    ] {
        let run = launch(&format!("{flags} -- /bin/echo ran")).run_to_any_end();
        assert_eq!((run.status.code(), &*run.stdout), (Some(2), ""), "{flags}");
        assert_contains(&run.stderr, message);
    }
}

#[test]
fn a_bare_preload_says_that_sampling_needs_the_launcher_and_traces_the_rest() {
    let run = Job::new("sampled traced").env("ROCPROF_SAMPLE_HZ", 99).run();
    assert_contains(&run.stderr, "ROCPROF_SAMPLE_HZ needs the launcher");
    assert_contains(&run.summary(), "1 record, 0 dropped");
}
