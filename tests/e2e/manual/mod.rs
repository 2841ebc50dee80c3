//! Runs the commands of the README and of docs/, as they stand there.

mod help;
mod page;

use crate::harness::*;
use page::Page;
use std::process::Command;
use tempfile::TempDir;

/// Text in a command that would take too long or is not here, and what stands in for it.
const STAND_INS: &[(&str, &str)] = &[
    ("mpirun -n 64", "mpirun -n 2"),
    ("scripts/torture 50 7 death_by", "scripts/torture 1 7 death_by"),
    ("--runs 13", "--runs 2"),
    ("docs/trace.png", "trace.png"),
    ("/opt/rocm/include", "$ROCM7/usr/include"),
    ("./lulesh", "$PWD/lulesh"),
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
    // `install::routes` runs it, on a repository that has the files as they are now.
    ("pip install git+file://$PWD", "grep -q git+file tests/e2e/install/routes.rs"),
    // These take from ten minutes up.
    ("scripts/torture", "scripts/torture 1 7 death_by"),
    ("scripts/benchmark.py", "scripts/benchmark.py --runs 2 --only start-up"),
    ("scripts/benchmark_storage.py", "scripts/benchmark_storage.py --help"),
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

/// What is wrong with it, if anything.
fn fault_of(command: &str, stage: &TempDir) -> Option<String> {
    let script = format!(". \"$0/tests/manual/shell\"\n{}", runnable(command));
    let mut shell = Command::new("bash");
    let (status, stdout, stderr) =
        execute(shell.args(["-ec", &script]).arg(repository()).current_dir(stage));
    let is_profiled = ["./app", "./stream"].iter().any(|program| command.contains(program))
        && !command.contains("doctor");
    let has_results = [" 0 dropped", " launches, "].iter().any(|sign| stderr.contains(sign));
    let is_good = status.success() && (has_results || !is_profiled);
    (!is_good).then(|| format!("{command}\n{status}\n{stdout:.2000}\n{stderr:.2000}"))
}

#[test]
fn every_command_runs() {
    let (mut count, mut faults) = (0, Vec::new());
    let template = TempDir::new().unwrap();
    let mut prepare = Command::new(repository().join("tests/manual/prepare"));
    output_of(prepare.arg(built("")).current_dir(&template));
    for page in Page::all() {
        let stage = TempDir::new().unwrap();
        output_of(Command::new("cp").arg("-aT").args([template.path(), stage.path()]));
        for command in page.commands() {
            count += 1;
            faults.extend(fault_of(&command, &stage).map(|it| format!("{}: {it}", page.name)));
        }
        // A generator must have written what is there already. But ROCm 7's headers move on.
        let crates = [stage.path(), repository()].map(|root| root.join("crates"));
        output_of(Command::new("diff").args(["-rq", "-x", "hsa_functions.rs"]).args(crates));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(count > 60, "{count}");
}

#[test]
fn every_link_leads_somewhere_and_the_readme_has_every_page() {
    let pages = Page::all();
    for page in &pages {
        for (file, heading) in page.links() {
            let file = file.canonicalize().unwrap_or_else(|_| panic!("{}: {file:?}", page.name));
            let target = pages.iter().find(|page| page.path == file);
            let is_there = |heading| target.is_some_and(|page| page.anchors().contains(heading));
            assert!(heading.as_ref().is_none_or(is_there), "{}: {file:?} {heading:?}", page.name);
        }
        let is_listed = pages[0].text.contains(&format!("]({})", page.name));
        assert!(is_listed || !page.name.starts_with("docs/"), "{}", page.name);
    }
}
