//! A forked child abandons its parent's state, in which any lock may be held for ever, and
//! builds its own. It keeps its contexts and the open ranges of the thread that forked.

use crate::{context, drain, setup, thread};

pub(crate) fn register_handlers() {
    extern "C" fn before() {
        thread::before_fork();
    }

    extern "C" fn in_parent() {
        thread::after_fork_in_parent();
    }

    extern "C" fn in_child() {
        rocprof_os::abandon_parent_state();
        drain::forked();
        context::forked();
        thread::forked();
        setup::sources().iter().for_each(|source| source.forked());
    }

    // SAFETY: the handlers take no lock and allocate nothing, and the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
