//! Writing, inside the watched process.

mod chunks;
mod live;
mod own_file;
mod stem;

pub use chunks::TraceWriter;
pub use live::LiveFile;
pub use stem::Stem;
