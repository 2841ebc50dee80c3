//! The threads that we make: those that a client asks for, and word of each.

use crate::buffers::Buffer;
use crate::clients::{self, Client, notices};
use crate::status::{INVALID_ARGUMENT, Status, answer};
use rocprof_core::CallbackThread;
use rocprof_os::List;
use rocprof_os::set_thread_hooks;
use rocprof_sdk_sys::*;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Zero is the client's own default.
static LAST_HANDLE: AtomicU64 = AtomicU64::new(0);
static THREADS: List<(u64, CallbackThread)> = List::new();
static WATCHERS: List<Watcher> = List::new();

struct Watcher {
    owner: Option<&'static Client>,
    before: rocprofiler_internal_thread_library_cb_t,
    after: rocprofiler_internal_thread_library_cb_t,
    data: usize,
}

impl Watcher {
    fn invoke(&self, callback: rocprofiler_internal_thread_library_cb_t) {
        // SAFETY: the client's own function, with its own data.
        callback.inspect(|callback| unsafe {
            callback(ROCPROFILER_LIBRARY, std::ptr::with_exposed_provenance_mut(self.data))
        });
    }
}

fn announce(create: &mut dyn FnMut()) {
    notices::give(|may_call| {
        let watchers: Vec<_> = WATCHERS.iter().filter(|watcher| may_call(watcher.owner)).collect();
        watchers.iter().for_each(|watcher| watcher.invoke(watcher.before));
        create();
        watchers.iter().for_each(|watcher| watcher.invoke(watcher.after));
    });
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_at_internal_thread_create(
    before: rocprofiler_internal_thread_library_cb_t,
    after: rocprofiler_internal_thread_library_cb_t,
    libraries: c_int,
    data: *mut c_void,
) -> Status {
    answer(|| {
        // The runtimes tell nobody of their own threads.
        if libraries == 0 || libraries as u32 & ROCPROFILER_LIBRARY != 0 {
            WATCHERS.push(Watcher {
                owner: clients::configuring().ok(),
                before,
                after,
                data: data.expose_provenance(),
            });
            set_thread_hooks(announce);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_callback_thread(
    id: Option<&mut rocprofiler_callback_thread_t>,
) -> Status {
    answer(|| {
        clients::configuring_or_earlier()?;
        let id = id.ok_or(INVALID_ARGUMENT)?;
        id.handle =
            THREADS.push((LAST_HANDLE.fetch_add(1, SeqCst) + 1, CallbackThread::default())).0;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_assign_callback_thread(
    buffer: rocprofiler_buffer_id_t,
    id: rocprofiler_callback_thread_t,
) -> Status {
    answer(|| {
        clients::configuring_or_earlier()?;
        let find = || {
            THREADS
                .iter()
                .find(|thread| thread.0 == id.handle)
                .ok_or(ROCPROFILER_STATUS_ERROR_THREAD_NOT_FOUND)
        };
        let thread = (id.handle != 0).then(find).transpose()?;
        let buffer = Buffer::find(buffer)?;
        buffer.core.assign(thread.map_or(buffer.client.core.default_thread(), |thread| &thread.1));
        Ok(())
    })
}
