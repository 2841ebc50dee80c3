//! The commands that try a machine.

mod doctor;
mod selftest;

use crate::harness::*;
use crate::launch::{launch, launcher, names_in, plain, script, words};

#[track_caller]
fn assert_finding(run: &Run, start: &str, part: &str) {
    let findings = run.stdout.replace("\n ", " ");
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_it = |line: String| line.starts_with(start) && line.contains(part);
    assert!(findings.lines().map(squeezed).any(is_it), "no {start} … {part} in:\n{}", run.stdout);
}
