//! What the command makes of a trace: names, places and the tree of ranges.

mod at_exit;
mod later_release;
mod names;
mod places;
mod ranges;
pub mod runs;
mod stored;

use crate::harness::*;

fn summary_with(run: &Run, flags: &[&str]) -> String {
    let mut command = std::process::Command::new(executable());
    let (status, stdout, stderr) =
        execute(command.arg("summary").arg(run.path("trace")).args(flags));
    assert!(status.success(), "{stderr}");
    stdout
}

/// Returns the rows under a heading, each as its columns and its name.
#[track_caller]
fn section<'a>(summary: &'a str, title: &str) -> Vec<(&'a str, &'a str)> {
    let with_title = |block: &'a str| {
        let heading = block.lines().next()?;
        let (columns, name) = heading.rsplit_once("  ")?;
        let split = move |row: &'a str| (&row[..columns.len()], &row[columns.len() + 2..]);
        (name.split(" (top").next() == Some(title))
            .then(|| block.lines().skip(1).map(split).collect())
    };
    summary
        .split("\n\n")
        .find_map(with_title)
        .unwrap_or_else(|| panic!("no {title} in:\n{summary}"))
}

/// Returns the name and the count of each row, sorted by name.
#[track_caller]
fn counts<'a>(summary: &'a str, title: &str) -> Vec<(&'a str, u64)> {
    let count = |columns: &str| columns[..13].trim().replace(',', "").parse().unwrap();
    let mut rows: Vec<_> =
        section(summary, title).iter().map(|row| (row.1, count(row.0))).collect();
    rows.sort();
    rows
}
