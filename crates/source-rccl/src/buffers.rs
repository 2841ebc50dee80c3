//! Keeps each thread's lists of operations, so that in steady state they need no allocation.

use crate::launching::GraphKernel;
use crate::operation::Operation;
use rocprof_os::{fast_local, transparently};
use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::OnceLock;

fast_local!(fn rccl_buffers() -> &Cell<*const Buffers>);

/// Whoever uses a list takes it out of its cell, and puts it back afterwards.
#[derive(Default)]
pub(crate) struct Buffers {
    /// The number of groups that the thread has started and not ended.
    pub(crate) depth: Cell<u32>,
    /// The operations of the open group.
    pub(crate) group: Cell<Vec<Operation>>,
    /// Whether the open group also makes a communicator.
    pub(crate) has_creation: Cell<bool>,
    /// The operations and the kernels of the graph that is being replayed.
    pub(crate) replay: Cell<(Vec<Operation>, VecDeque<GraphKernel>)>,
}

impl Buffers {
    /// Returns this thread's buffers, if it is in a group. They last until the thread exits.
    #[inline(always)]
    pub(crate) fn of_open_group() -> Option<&'static Self> {
        Self::peek().filter(|buffers| buffers.depth.get() != 0)
    }

    /// Returns this thread's buffers, which it makes at the first call.
    #[inline(always)]
    pub(crate) fn get() -> Option<&'static Self> {
        Self::peek().or_else(|| transparently(Self::make).and_then(|()| Self::peek()))
    }

    #[inline(always)]
    fn peek() -> Option<&'static Self> {
        // SAFETY: it is null or from `make`, and the reference cannot leave this thread.
        unsafe { rccl_buffers().get().as_ref() }
    }

    #[cold]
    fn make() {
        static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

        unsafe extern "C" fn free(buffers: *mut c_void) {
            rccl_buffers().set(std::ptr::null());
            // SAFETY: it is the box of this thread, which is in none of our calls any more.
            transparently(|| drop(unsafe { Box::from_raw(buffers.cast::<Buffers>()) }));
        }

        let key = KEY.get_or_init(|| {
            let mut key = 0;
            // SAFETY: the library is never unloaded, so the destructor stays.
            (unsafe { libc::pthread_key_create(&mut key, Some(free)) } == 0).then_some(key)
        });
        let buffers = Box::into_raw(Box::<Self>::default());
        rccl_buffers().set(buffers);
        // SAFETY: the key exists, and its destructor takes such a box.
        key.map(|key| unsafe { libc::pthread_setspecific(key, buffers.cast()) });
    }
}
