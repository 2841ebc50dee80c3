//! Runs the commands of the README and of docs/, as they stand there.

mod help;
mod page;
mod tutorials;

use crate::harness::*;
use page::{Example, Page};
use std::process::Command;
use tempfile::TempDir;

/// Parts of commands that would take too long or do not exist here, each with its replacement.
const STAND_INS: &[(&str, &str)] = &[
    ("mpirun -n 64", "mpirun -n 2"),
    ("scripts/torture 50 7 death_by", "scripts/torture 1 7 death_by"),
    ("--runs 13", "--runs 2"),
    ("docs/trace.png", "trace.png"),
    ("renew_walkthrough.py docs", "renew_walkthrough.py ."),
    ("/opt/rocm/include", "$ROCM7/usr/include"),
    (
        "torch -- python3 train.py",
        "torch -- $CPYTHON/3.12/bin/python -c 'import torch; torch.ones(1)'",
    ),
    ("./lulesh", "$PWD/lulesh"),
    ("--at 14:05", "--at @$(($(date +%s) + 3))"),
    ("--attach PID", "--attach $(cat server.pid)"),
];

/// Whole commands that cannot run as they are, and what runs in their place.
const REPLACED: &[(&str, &str)] = &[
    // These are what runs this test.
    (".ci/run", "grep -qx scripts/test .ci/run"),
    ("scripts/test", "scripts/setup test"),
    ("scripts/test selftest", "scripts/setup test"),
    // CI runs it after the tests, since it needs the shipped build.
    ("scripts/check_instructions.py", "grep -qx scripts/check_instructions.py .ci/run"),
    // Not into the checkout.
    ("scripts/package", "scripts/package dist"),
    // These fetch hundreds of megabytes.
    ("scripts/test proton -- --ignored", "grep -rq 'fn .*proton' tests/e2e/"),
    ("scripts/test llama -- --ignored", "grep -rq 'fn .*llama' tests/e2e/"),
    ("scripts/test spark -- --ignored", "grep -rq 'fn .*spark' tests/e2e/"),
    // `install::routes` runs it, on a repository that has the files as they are now.
    ("pip install git+file://$PWD", "grep -q git+file tests/e2e/install/routes.rs"),
    // These take minutes.
    ("scripts/torture", "scripts/torture 1 7 death_by"),
    ("scripts/benchmark.py", "scripts/benchmark.py --runs 2 --only start-up"),
    ("scripts/benchmark.py --all", "scripts/benchmark.py --all --runs 2 --only client-footprint"),
    (
        "scripts/benchmark.py --only standby --runs 11",
        "scripts/benchmark.py --only standby --runs 11 --help",
    ),
    ("scripts/benchmark_storage.py", "scripts/benchmark_storage.py --help"),
    ("scripts/benchmark_sampling.py", "scripts/benchmark_sampling.py --runs 2 --steps 20000"),
    (
        "scripts/benchmark_reading.py --jobs",
        "scripts/benchmark_reading.py --jobs --ranks 40 --steps 10 --runs 1",
    ),
    (
        "scripts/benchmark_reading.py",
        "scripts/benchmark_reading.py --runs 1 --trace ranks --to summary",
    ),
];

fn runnable(command: &str) -> String {
    match REPLACED.iter().find(|replaced| replaced.0 == command) {
        Some(replaced) => replaced.1.to_owned(),
        None => {
            STAND_INS.iter().fold(command.to_owned(), |line, (from, to)| line.replace(from, to))
        }
    }
}

/// Returns a directory that has the checkout and all the files that the manual's commands name.
fn prepare_stage() -> TempDir {
    let stage = TempDir::new().unwrap();
    let mut prepare = Command::new(repository().join("tests/manual/prepare"));
    output_of(prepare.arg(built("")).current_dir(&stage));
    stage
}

/// Returns the words of each line that is the same in every run, such as a table's heading. Such a
/// line has no number and no path in it.
fn fixed_lines(output: &str) -> Vec<Vec<&str>> {
    let varies = |word: &&str| {
        word.contains('/') || word.trim_start_matches(['+', '-']).starts_with(char::is_numeric)
    };
    let lines = output.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    lines.filter(|words| !words.is_empty() && !words.iter().any(varies)).collect()
}

/// Runs a command, and returns a description of its failure if it fails.
fn fault_of(Example { command, shown_output }: &Example, stage: &TempDir) -> Option<String> {
    let script = format!(". \"$0/tests/manual/shell\"\n{}", runnable(command));
    let mut shell = Command::new("bash");
    let (status, stdout, stderr) =
        execute(shell.args(["-ec", &script]).arg(repository()).current_dir(stage));
    let programs = ["./app", "./smooth", "./stream", "sbatch"];
    let is_profiled = programs.iter().any(|program| command.contains(program))
        && !["doctor", "--echo"].iter().any(|word| command.contains(word));
    let has_results = [" 0 dropped", " launches, "].iter().any(|sign| stderr.contains(sign));
    let printed = [fixed_lines(&stdout), fixed_lines(&stderr)].concat();
    let mut unprinted = fixed_lines(shown_output.as_deref().unwrap_or_default());
    unprinted.retain(|line| !printed.contains(line));
    let is_good = status.success() && (has_results || !is_profiled) && unprinted.is_empty();
    let outcome = format!("{status}; shown but not printed: {unprinted:?}");
    (!is_good).then(|| format!("{command}\n{outcome}\n{stdout:.2000}\n{stderr:.2000}"))
}

/// Runs a page's commands in order, and returns a description of each failure.
fn faults_of(page: &Page, stage: &TempDir) -> Vec<String> {
    let examples = page.examples();
    let faults = examples.iter().filter_map(|example| fault_of(example, stage));
    faults.map(|fault| format!("{}: {fault}", page.name)).collect()
}

#[test]
fn every_command_runs() {
    let (template, mut pages) = (prepare_stage(), Page::all());
    pages.retain(|page| !tutorials::PAGES.contains(&page.name.as_str()));
    let mut faults = Vec::new();
    for page in &pages {
        let stage = TempDir::new().unwrap();
        output_of(Command::new("cp").arg("-aT").args([template.path(), stage.path()]));
        faults.extend(faults_of(page, &stage));
        // The generators must reproduce the committed files. The exception is made from ROCm 7's
        // headers, which Debian keeps updating.
        let crates = [stage.path(), repository()].map(|root| root.join("crates"));
        output_of(Command::new("diff").args(["-rq", "-x", "hsa_functions.rs"]).args(crates));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    let count: usize = pages.iter().map(|page| page.examples().len()).sum();
    assert!(count > 60, "{count}");
}

#[test]
fn every_link_leads_somewhere_and_the_readme_has_every_page() {
    let (pages, readme) = (Page::all(), Page::read("README.md"));
    for page in &pages {
        for (file, heading) in page.links() {
            let file = file.canonicalize().unwrap_or_else(|_| panic!("{}: {file:?}", page.name));
            let target = pages.iter().find(|page| page.path == file);
            let is_there = |heading| target.is_some_and(|page| page.anchors().contains(heading));
            assert!(heading.as_ref().is_none_or(is_there), "{}: {file:?} {heading:?}", page.name);
        }
        let is_listed = readme.text.contains(&format!("]({})", page.name));
        assert!(is_listed || page.name.ends_with("README.md"), "{}", page.name);
    }
}
