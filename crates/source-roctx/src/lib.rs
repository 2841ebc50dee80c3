//! The source of ROCTx events: the ranges, marks and names with which a program describes itself.
//!
//! The library's exports call these functions. What they return never depends on whether anybody
//! traces.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `constants`: which strings need no copy.
//! 2. `call`: a call of a ROCTx function, as an event of its own.
//! 3. `message`: the text of a range or a mark.
//! 4. `nesting`: a thread's depth in its ranges.
//! 5. `filter`: recording only inside ranges with certain names.
//! 6. `unmatched`: the note about an end with no beginning.
//! 7. `names`: the names of threads and devices.
//! 8. `mark`: marks.
//! 9. `thread_range`: push and pop.
//! 10. `process_range`: start and stop.

mod call;
mod constants;
mod filter;
mod mark;
mod message;
mod names;
mod nesting;
mod process_range;
mod thread_range;
mod unmatched;

pub use call::{Word, report, report_with_callbacks};
pub use constants::find_constants;
pub use filter::{filter_by_range, unmatched_names};
pub use mark::mark;
pub use message::Message;
pub use names::{label, name_thread};
pub use process_range::{start, stop};
pub use thread_range::{pop, push};

use rocprof_core::{Source, Thread, is_kind_selected};
use rocprof_record::Kind;

/// Gives the core this source's hooks.
pub struct Marker;

impl Source for Marker {
    fn describe(&self, thread: &mut Thread) {
        if is_kind_selected(Kind::Marker) {
            thread.note(Kind::Marker.name(), true, "ROCTx");
        }
        filter::describe(thread);
    }

    fn thread_exits(&self) {
        process_range::thread_exits();
    }

    fn forked(&self) {
        process_range::forked();
    }
}
