//! `rocprof-rs [FLAGS] -- PROGRAM`

mod amd_names;
mod emptiness;
mod escapes;
mod files;
mod filters;
mod flags;
mod gaps;
mod input_files;
mod kokkos;
mod previews;
mod ranks;
mod skipping;
mod transparency;

use crate::harness::*;
use std::path::{Path, PathBuf};

pub fn launcher() -> String {
    executable().display().to_string()
}

/// Splits a command line. `@name` is a built program, and `@5`, `@6` or `@7` before one starts it
/// on the simulated GPU with that ROCm.
pub fn words(line: &str) -> Vec<String> {
    let word = |word: &str| match word.strip_prefix('@') {
        Some(rocm @ ("5" | "6" | "7")) => {
            vec![repository().join("tests/simgpu/run").display().to_string(), rocm.to_owned()]
        }
        Some(name) => vec![built(name).display().to_string()],
        None => vec![word.to_owned()],
    };
    line.split(' ').flat_map(word).collect()
}

/// Returns a job with no preload and none of our variables.
pub fn plain(words: &[String]) -> Job {
    let job = Job::of(&words.iter().map(String::as_str).collect::<Vec<_>>());
    job.untraced().unset("ROCPROF_OUTPUT_PATH").unset("ROCPROF_OUTPUT_FORMAT")
}

/// Returns a job that runs `rocprof-rs` with these arguments, and none of our variables.
pub fn launch(line: &str) -> Job {
    plain(&words(&format!("{} {line}", launcher())))
}

/// Returns a job that runs a Bash script, with `rocprof-rs` and the built programs on the path.
pub fn script(text: &str) -> Job {
    let path = format!("{}:{}:/usr/bin:/bin", built("prefix/bin").display(), built("").display());
    plain(&["/bin/bash", "-ec", text].map(String::from)).env("PATH", path)
}

/// Returns the timeline of all the traces that a run has stored.
fn stored(run: &Run) -> Timeline {
    Timeline::export(&run.path("."))
}

pub fn names_in(run: &Run, directory: &str) -> Vec<String> {
    let name = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().to_owned();
    run.files(directory).iter().map(name).collect()
}

/// Returns the names in a directory, but for the directories of stored traces.
pub fn exports_in(run: &Run, directory: &str) -> Vec<String> {
    names_in(run, directory).into_iter().filter(|name| !name.starts_with("rocprof-")).collect()
}

/// Requires a command line to be refused before the program runs, and returns the message.
#[track_caller]
fn refusal(line: &str) -> String {
    let run = launch(line).run_to_any_end();
    assert_eq!(
        (run.status.code(), &*run.stdout, run.files(".")),
        (Some(2), "", Vec::new()),
        "{line}"
    );
    run.stderr
}

/// Returns the cause of each thing that a run says it has skipped.
pub fn skipped(run: &Run) -> Vec<&str> {
    run.messages().into_iter().filter_map(|line| line.strip_prefix("skipped: ")).collect()
}

fn markers(timeline: &Timeline) -> Vec<&str> {
    timeline.counts("marker").into_keys().collect()
}

pub fn text_of(file: impl AsRef<Path>) -> String {
    std::fs::read_to_string(&file).unwrap_or_else(|error| panic!("{:?}: {error}", file.as_ref()))
}
