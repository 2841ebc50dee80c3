//! Writes the command's files and shows its progress, for the launcher and for `export` alike.

mod dataset;
mod extension;
mod file_set;
mod format;
mod progress;
mod target;
mod unfinished;

pub use dataset::export_dataset;
pub use extension::format_for;
pub use file_set::{Existing, without_suffix};
pub use format::export;
pub use progress::Progress;
pub use rocprof_settings::Format;
pub use target::{Target, explain, write};
