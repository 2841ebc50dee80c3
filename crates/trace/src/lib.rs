//! Writes and reads the stored trace, and gives its totals and its status lines.
//! `docs/trace-format.md` describes every byte.
//!
//! Each process has a trace file of checksummed chunks and, until it exits in order, a live file
//! that holds its rings and the chunks that wait for storage. A chunk names the ring position that
//! it reaches, and a ring reuses words only after they are in a chunk. So a reader that joins the
//! two files has every record, once, however the process ended. [`fold_dead`] joins them for good.

mod captured_paths;
mod catalog;
mod codec;
mod communication;
mod directory;
mod ending;
mod fold;
mod format;
mod instance;
mod last_seen;
mod loss_cause;
pub mod marker_names;
mod name_limit;
mod pauses;
mod read;
mod runs;
mod samples;
mod snapshot;
mod status;
mod step_totals;
mod stream_numbers;
mod tally;
pub mod text;
mod texts;
mod totals;
mod write;

pub use captured_paths::CapturedPaths;
pub use catalog::{Catalog, StoredGroup};
pub use codec::ChunkTotals;
pub use communication::{Communication, CommunicationReader};
pub use communication::{CommunicationProgress, Entered, ProgressTracker};
pub use ending::Ending;
pub use fold::{Folding, fold_dead, make_room_in_shared_memory};
pub use format::{Keep, Metadata, RunFacts, StreamPosition, TRACE_EXTENSION, VERSION};
pub use format::{began_before, retain_records};
pub use instance::Instance;
pub use last_seen::boottime;
pub use loss_cause::loss_cause;
pub use marker_names::name_pattern;
pub use name_limit::{NameLimit, OTHER_NAMES};
pub use read::{
    Error, Event, Fate, Filter, Kernel, NameTest, Outcome, Process, RawCounts, Registers, Trace,
};
pub use read::{OneThread, SelectedSteps, SharedName, SharedNames, Threads};
pub use read::{SourceLineWriter, files_under, find_files};
pub use runs::{Run, RunChoice, Runs, TraceHeader};
pub use samples::*;
pub use snapshot::{Snapshot, SnapshotSource};
pub use status::{ProcessView, Remark, Status};
pub use step_totals::{SiteTotal, StepTotals};
pub use tally::{Durations, Tally};
pub use texts::{Texts, readable};
pub use totals::Totals;
pub use write::shared_memory::{files_in_shared_memory, path_in_shared_memory};
pub use write::{Backlog, Chunk, ChunkDecoder, ChunkEncoder, LiveFile, NewTraceFile, TraceFiles};
pub use write::{out_of_the_programs_way, reserve_descriptors};
