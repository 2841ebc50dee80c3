//! Writes a trace, inside the watched process.
//!
//! A [`ChunkEncoder`] packs what the rings hold, the chunks wait in the [`Backlog`], and another
//! thread writes them to the [`TraceFiles`].

mod backlog;
mod blocks;
mod chunks;
mod files;
mod live;
mod new_file;
mod own_file;
pub(crate) mod shared_memory;

pub use backlog::Backlog;
pub use chunks::{Chunk, ChunkDecoder, ChunkEncoder};
pub use files::TraceFiles;
pub use live::LiveFile;
pub(crate) use live::can_hold_live_files;
pub use new_file::NewTraceFile;
pub use own_file::{out_of_the_programs_way, reserve_descriptors};
