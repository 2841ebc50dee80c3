//! Follows the pages whose commands depend on each other, and checks the results that they describe.

use super::page::Page;
use super::{fault_of, faults_of, prepare_stage};
use crate::harness::*;
use crate::launch::text_of;
use serde_json::Value;
use std::path::Path;
use tempfile::TempDir;

const WALKTHROUGH: &str = "docs/walkthrough.md";
const SLURM: &str = "docs/slurm.md";
const PRODUCTION: &str = "docs/production.md";
/// The pages whose commands are run here, and not with the rest of the manual.
pub const PAGES: [&str; 3] = [WALKTHROUGH, SLURM, PRODUCTION];

/// Runs the commands of a page, and returns the directory in which they ran.
fn follow(page: &Page) -> TempDir {
    let stage = prepare_stage();
    let faults = faults_of(page, &stage);
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    stage
}

fn summary_json(trace: &Path) -> Value {
    let (status, stdout, stderr) = tool(&[&"summary", &trace, &"--json"]);
    assert!(status.success(), "{stderr}");
    serde_json::from_str(&stdout).unwrap()
}

fn example(name: &str) -> String {
    text_of(repository().join("examples").join(name))
}

#[test]
fn the_walkthroughs_fix_removes_the_copies_and_keeps_the_kernels() {
    let page = Page::read(WALKTHROUGH);
    assert_contains(&example("smooth.hip"), page.blocks("c")[0]);
    assert_eq!(page.blocks("diff"), [example("smooth.patch")]);
    assert_eq!(page.examples().iter().filter(|it| it.shown_output.is_some()).count(), 2);

    let stage = follow(&page);
    let counts = |run: &str| {
        let summary = summary_json(&stage.path().join(run));
        ["kernels", "copies"].map(|section| summary["sections"][section]["count"].clone())
    };
    assert_eq!([counts("before"), counts("after")], [[2000, 4000], [2000, 2]]);
    assert_contains(&text_of(stage.path().join("report.html")), "copy_host_to_device");
}

#[test]
fn the_production_page_captures_watches_and_saves_a_server() {
    let (stage, mut servers) = (prepare_stage(), Vec::new());
    for example in Page::read(PRODUCTION).examples() {
        let Some((command, _)) = example.command.split_once(" &") else {
            assert_eq!(fault_of(&example, &stage), None);
            continue;
        };
        let script = format!("cd \"$0\"; . tests/manual/shell; {command}");
        let words = ["/bin/bash", "-ec", &script, stage.path().to_str().unwrap()].map(String::from);
        let mut server = crate::launch::plain(&words).serve();
        server.ask("shell echo $PPID >server.pid; steps 5 2; loop 2");
        servers.push(server);
    }
    for mut server in servers {
        server.ask("halt");
        server.finish();
    }
    assert_eq!(tool(&[&"runs", &stage.path().join("out")]).1.matches("server").count(), 4);
    assert_contains(&text_of(stage.path().join("rocprof.prom")), "rocprof_step_seconds{");
    assert_contains(&summary_of(&stage.path().join("saved")), "first()");
}

#[test]
fn the_slurm_script_leaves_one_summary_of_all_ranks() {
    let page = Page::read(SLURM);
    assert_eq!(page.blocks("bash"), [example("profile.sbatch")]);

    let stage = follow(&page);
    let job = stage.path().join("profile-1234");
    assert_contains(&text_of(job.join("summary.txt")), "8 processes");
    assert_eq!(summary_json(&job)["ranks"]["count"], 8);
}
