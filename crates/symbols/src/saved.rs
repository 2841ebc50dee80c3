//! Lists the places where a copy of a program or library, or its debug info, may have been saved.

use std::cell::OnceCell;
use std::path::PathBuf;

const SYSTEM_DEBUG_DIRECTORY: &str = "/usr/lib/debug";

pub(crate) struct SavedFiles {
    /// The directories and files that the user has named.
    pub(crate) given: Vec<PathBuf>,
    files: OnceCell<Vec<PathBuf>>,
}

impl SavedFiles {
    pub(crate) fn new(given: &[PathBuf]) -> Self {
        Self { given: given.to_vec(), files: OnceCell::new() }
    }

    /// Returns whether the user has named any place.
    pub(crate) fn has_any(&self) -> bool {
        !self.given.is_empty()
    }

    /// Returns the directories in which debug files have the names that GDB looks for.
    pub(crate) fn debug_directories(&self) -> impl Iterator<Item = PathBuf> {
        self.given.iter().cloned().chain([SYSTEM_DEBUG_DIRECTORY.into()])
    }

    /// Returns the files that may have that build ID, the most likely first. The user's directories
    /// are listed only if the iterator gets that far.
    pub(crate) fn candidates(&self, build_id: Option<&str>) -> impl Iterator<Item = PathBuf> {
        let stem = build_id.and_then(|id| id.split_at_checked(2));
        let stem = stem.map(|(first, rest)| format!(".build-id/{first}/{rest}"));
        let names =
            Vec::from_iter(stem.into_iter().flat_map(|stem| [format!("{stem}.debug"), stem]));
        let by_id = self.debug_directories().flat_map(move |directory| {
            Vec::from_iter(names.iter().map(|name| directory.join(name)))
        });
        let list = |path: &PathBuf| rocprof_trace::files_under(path, |_| true).unwrap_or_default();
        let all = move || self.files.get_or_init(|| self.given.iter().flat_map(list).collect());
        by_id.chain(std::iter::once_with(all).flatten().cloned())
    }
}
