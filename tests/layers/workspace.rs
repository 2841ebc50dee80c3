//! Asks Cargo for the workspace's crates and what they depend on.

use serde::Deserialize;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    pub dependencies: Vec<Dependency>,
    pub targets: Vec<Target>,
}

#[derive(Deserialize)]
pub struct Dependency {
    pub name: String,
    /// Is `dev` or `build`, or absent for a crate that is linked.
    pub kind: Option<String>,
    /// Only our own crates have a path.
    pub path: Option<PathBuf>,
}

#[derive(Deserialize)]
pub struct Target {
    pub src_path: PathBuf,
}

fn cargo(arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO"));
    command.args(arguments.split(' ')).arg("--locked").current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns the workspace's own crates.
pub fn packages() -> Vec<Package> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    let metadata = cargo("metadata --format-version 1 --no-deps");
    serde_json::from_str::<Metadata>(&metadata).unwrap().packages
}

/// Returns the names of a crate and of all that are linked into it, however indirectly.
pub fn linked_into(package: &str) -> BTreeSet<String> {
    // `cargo metadata` would unite the features of the whole workspace, tests included.
    let tree =
        cargo(&format!("tree --package {package} --edges normal,no-proc-macro --prefix none"));
    tree.lines().filter_map(|line| line.split_whitespace().next()).map(String::from).collect()
}
