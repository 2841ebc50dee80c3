//! Creates the callback threads that clients ask for, and notifies clients of every thread that the
//! library creates.

use crate::buffers::Buffer;
use crate::clients::{self, Client, notifications};
use crate::status::{INVALID_ARGUMENT, Status, run_exported};
use rocprof_core::CallbackThread;
use rocprof_os::List;
use rocprof_os::set_thread_hooks;
use rocprof_sdk_sys::*;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The latest handle of a callback thread. Zero stands for the client's default thread.
static LAST_HANDLE: AtomicU64 = AtomicU64::new(0);
static THREADS: List<(u64, CallbackThread)> = List::new();
static OBSERVERS: List<ThreadObserver> = List::new();

struct ThreadObserver {
    owner: Option<&'static Client>,
    before: rocprofiler_internal_thread_library_cb_t,
    after: rocprofiler_internal_thread_library_cb_t,
    data: usize,
}

impl ThreadObserver {
    fn invoke(&self, callback: rocprofiler_internal_thread_library_cb_t) {
        if let Some(callback) = callback {
            let data = std::ptr::with_exposed_provenance_mut(self.data);
            // SAFETY: the client's own function, with its own data.
            unsafe { callback(ROCPROFILER_LIBRARY, data) };
        }
    }
}

fn announce(create: &mut dyn FnMut()) {
    notifications::notify(|may_call| {
        let has_declined = |owner: &Client| owner.has_declined.load(SeqCst);
        let is_wanted =
            |it: &&ThreadObserver| may_call(it.owner) && !it.owner.is_some_and(has_declined);
        let observers: Vec<_> = OBSERVERS.iter().filter(is_wanted).collect();
        for observer in observers.iter() {
            observer.invoke(observer.before);
        }
        create();
        for observer in observers.iter() {
            observer.invoke(observer.after);
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_at_internal_thread_create(
    before: rocprofiler_internal_thread_library_cb_t,
    after: rocprofiler_internal_thread_library_cb_t,
    libraries: c_int,
    data: *mut c_void,
) -> Status {
    run_exported(|| {
        // Only our own threads can be reported, since the runtimes do not announce theirs.
        if libraries == 0 || libraries as u32 & ROCPROFILER_LIBRARY != 0 {
            OBSERVERS.push(ThreadObserver {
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
    run_exported(|| {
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
    run_exported(|| {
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
