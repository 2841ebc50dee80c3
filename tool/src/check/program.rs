//! Checks from a program's file whether it can be traced, and which runtimes it loads.

use super::Finding;
use crate::launch::program::inspect::{self, Linkage};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The libraries that the program is linked with, or `None` if it may load anything, as a script
/// may.
#[derive(Default)]
pub(super) struct Needs(Option<Vec<(String, Option<PathBuf>)>>);

impl Needs {
    pub(super) fn library(&self, name: &str) -> Option<&Path> {
        self.0.iter().flatten().find(|library| library.0.starts_with(name))?.1.as_deref()
    }

    /// Returns whether the program may use a GPU. Offloading and Python load ROCr later, so only a
    /// program with host OpenMP alone is known not to.
    pub(super) fn may_use_gpu(&self) -> bool {
        let signs = ["libhsa-runtime64", "libamdhip64", "libomptarget"];
        signs.iter().any(|name| self.library(name).is_some()) || !self.has_openmp()
    }

    pub(super) fn has_openmp(&self) -> bool {
        ["libomp.", "libiomp5", "libgomp"].iter().any(|name| self.library(name).is_some())
    }
}

pub(super) fn check(name: &OsStr) -> (Vec<Finding>, Needs) {
    let problem = |fact: &str, advice| {
        Finding::problem("program", format!("{} {fact}", name.display()), advice)
    };
    let Some(file) = inspect::locate(name) else {
        return (vec![problem("was not found", "give its path")], Needs::default());
    };
    if let Some((what, advice)) = inspect::obstacle(&file) {
        return (vec![problem(what, advice)], Needs::default());
    }
    let needs =
        Needs((inspect::linkage(&file) == Linkage::Dynamic).then(|| libraries_of(&file)).flatten());
    let fact = match needs.0 {
        Some(_) => "is linked dynamically, so the library can be preloaded",
        None => "may be a script, so the runtimes below are those on the search path",
    };
    let missing =
        needs.0.iter().flatten().filter(|library| library.1.is_none()).map(|(library, _)| {
            problem(
                &format!("needs {library}, which the loader cannot find"),
                "add its directory to LD_LIBRARY_PATH",
            )
        });
    let found = Finding::fine("program", format!("{} {fact}", file.display()));
    ([found].into_iter().chain(missing).collect(), needs)
}

fn libraries_of(program: &Path) -> Option<Vec<(String, Option<PathBuf>)>> {
    let output = Command::new("ldd").arg("--").arg(program).env("LC_ALL", "C").output().ok()?;
    let library = |line: &str| {
        let (name, rest) = line.trim().split_once(" => ")?;
        Some((name.to_owned(), rest.rsplit_once(" (0x").map(|(path, _)| path.into())))
    };
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).lines().filter_map(library).collect())
}
