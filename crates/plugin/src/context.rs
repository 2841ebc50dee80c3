//! The handles that a plugin keeps.

use crate::abi::*;
use crate::status::{Result, check};

/// A set of services that start and stop together.
#[derive(Clone, Copy)]
pub struct Context(pub(crate) rocprofiler_context_id_t);

/// A buffer of records, which [`crate::Setup::buffer`] makes.
#[derive(Clone, Copy)]
pub struct Buffer(pub(crate) rocprofiler_buffer_id_t);

fn this_thread() -> rocprofiler_thread_id_t {
    let mut thread = 0;
    // SAFETY: the function only writes to `thread`.
    unsafe { rocprofiler_get_thread_id(&mut thread) };
    thread
}

impl Context {
    /// Starts the context's callbacks and records.
    pub fn start(self) -> Result {
        // SAFETY: the runtime checks the handle.
        check(unsafe { rocprofiler_start_context(self.0) })
    }

    /// Stops the context's callbacks and records.
    pub fn stop(self) -> Result {
        // SAFETY: as above.
        check(unsafe { rocprofiler_stop_context(self.0) })
    }

    /// Gives `id` to the work that this thread begins, until it is popped.
    pub fn push_external_id(self, id: u64) -> Result {
        let id = rocprofiler_user_data_t { value: id };
        // SAFETY: as above.
        check(unsafe { rocprofiler_push_external_correlation_id(self.0, this_thread(), id) })
    }

    /// Removes the ID that this thread pushed last.
    pub fn pop_external_id(self) -> Result {
        // SAFETY: as above, and the output may be null.
        check(unsafe {
            rocprofiler_pop_external_correlation_id(self.0, this_thread(), std::ptr::null_mut())
        })
    }
}

impl Buffer {
    /// Returns when all earlier records have been delivered.
    pub fn flush(self) -> Result {
        // SAFETY: the runtime checks the handle.
        check(unsafe { rocprofiler_flush_buffer(self.0) })
    }
}
