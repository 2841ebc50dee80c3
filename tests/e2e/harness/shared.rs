//! Results that are slow to make, shared by all tests of one run of the suite.
//!
//! nextest gives each test a process of its own, so a `static` would be made again for each. The
//! results are kept in files instead, which also serves the threads of `cargo test`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

/// Identifies this run of the suite, so that nothing is taken over from an earlier one.
static RUN_ID: LazyLock<String> = LazyLock::new(|| {
    std::env::var("NEXTEST_RUN_ID")
        .unwrap_or_else(|_| format!("{} {:?}", std::process::id(), SystemTime::now()))
});

/// Returns the directory of that name, which `fill` fills once in each run of the suite.
///
/// Other tests wait for the one that fills it. If that one panics, the next starts afresh.
pub fn shared_directory(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let parent = super::repository().join("target/tests/shared");
    let [directory, lock, stamp] =
        ["", ".lock", ".run"].map(|it| parent.join(name.to_owned() + it));
    fs::create_dir_all(&parent).unwrap();
    let lock = File::create(lock).unwrap();
    lock.lock().unwrap();
    if !fs::read_to_string(&stamp).is_ok_and(|id| id == *RUN_ID) {
        if directory.exists() {
            fs::remove_dir_all(&directory).unwrap();
        }
        fs::create_dir(&directory).unwrap();
        fill(&directory);
        fs::write(stamp, &*RUN_ID).unwrap();
    }
    directory
}
