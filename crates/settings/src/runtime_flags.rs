//! What a launched process saw of the runtimes, so that the launcher can say why a trace is empty.
//!
//! At its exit the process makes an empty file that is named for the set. A thousand shells make
//! one file between them.

use std::fs::File;
use std::path::Path;

const PREFIX: &str = ".seen-";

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
    /// A client has configured nothing with us, and another copy of rocprofiler-sdk is loaded.
    ClientOfOtherSdk,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RuntimeFlags(u32);

impl RuntimeFlags {
    pub fn with(self, flag: RuntimeFlag, is_true: bool) -> Self {
        Self(self.0 | u32::from(is_true) << flag as u32)
    }

    pub fn has(self, flag: RuntimeFlag) -> bool {
        self.0 & 1 << flag as u32 != 0
    }

    pub fn save_in(self, directory: &Path) {
        let _ = File::create_new(directory.join(format!("{PREFIX}{:x}", self.0)));
    }

    /// Those of all processes together. It removes their files.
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
