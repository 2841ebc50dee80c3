//! HIP: API calls, and the streams and graphs that GPU work belongs to.
//!
//! One set of wrappers serves every HIP. From 6.1 they go in the runtime's dispatch tables, and
//! before that in place of its symbols. We export none of HIP's names: a program that links us
//! would bind to them, and one that probes for HIP would be fooled.

mod arguments;
mod attach;
mod calls;
mod deferred;
mod functions;
mod host_kernels;
mod origins;
mod quiet;
mod symbols;
mod tables;
pub mod timer;
mod version;

pub use arguments::recorded_call;
pub use attach::{Attached, attach, attached, is_probing, offer_tables, take_table};
pub use attach::{is_runtime, is_runtime_at};
pub use calls::{at_first_call, keep_arguments, store_arguments};
pub use functions::HipTable;
pub use host_kernels::host_kernel;
pub use origins::{LEGACY_STREAM, NULL_STREAM, PER_THREAD_STREAM};

use rocprof_core::{Source, Thread};

pub struct Hip;

impl Source for Hip {
    fn selection_changed(&self) {
        attach();
    }

    fn describe(&self, thread: &mut Thread) {
        attach::describe(thread);
    }

    fn forked(&self) {
        calls::forked();
    }
}
