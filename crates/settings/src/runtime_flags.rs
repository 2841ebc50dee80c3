//! Passes facts about a launched process's runtimes to the launcher, which uses them to explain an
//! empty trace.
//!
//! At its exit, the process makes an empty file whose name holds the flags. So a thousand shells
//! with the same flags make only one file.

use std::fs::File;
use std::path::Path;

const PREFIX: &str = ".seen-";

/// One fact about a process. `Wants...` means that the settings selected such records, and
/// `...Attached` that the runtime took the library as its tool.
#[derive(Clone, Copy, Debug)]
pub enum RuntimeFlag {
    /// The library was loaded, and the process exited in order.
    Exit,
    WantsAny,
    WantsGpu,
    RocrLoaded,
    RocrAttached,
    WantsOpenMp,
    LibgompLoaded,
    LibompLoaded,
    OpenMpAttached,
    WantsMarkers,
    ClientStarted,
    /// A client has configured nothing in this library, and another copy of rocprofiler-sdk is
    /// loaded.
    ClientOfOtherSdk,
    MpiAttached,
    /// An MPI library was to be traced, and had to be left alone.
    MpiLeftAlone,
}

/// A set of [`RuntimeFlag`]s.
#[derive(Clone, Copy, Debug, Default)]
pub struct RuntimeFlags(u32);

impl RuntimeFlags {
    /// Returns the set with `flag` added, if `is_true`.
    pub fn with(self, flag: RuntimeFlag, is_true: bool) -> Self {
        Self(self.0 | u32::from(is_true) << flag as u32)
    }

    /// Returns whether the set has the flag.
    pub fn has(self, flag: RuntimeFlag) -> bool {
        self.0 & 1 << flag as u32 != 0
    }

    /// Makes the file for this set in the launcher's directory.
    pub fn save_in(self, directory: &Path) {
        let _ = File::create_new(directory.join(format!("{PREFIX}{:x}", self.0)));
    }

    /// Returns the union of all the processes' sets, and removes their files.
    pub fn take_from(directory: &Path) -> Self {
        let take = |entry: std::fs::DirEntry| {
            let set = u32::from_str_radix(entry.file_name().to_str()?.strip_prefix(PREFIX)?, 16);
            let _ = std::fs::remove_file(entry.path());
            set.ok()
        };
        let entries = directory.read_dir().into_iter().flatten().flatten();
        Self(entries.filter_map(take).fold(0, |all, set| all | set))
    }
}
