//! Lets the command reach the process, and lets a context wait on standby for its requests.
//!
//! A context on standby is suspended between captures, and the process then has no drain thread.
//! The command sets the context's bit in the table of interest. So the next event takes the slow
//! path, where the context's owner answers the request.

use crate::context::{self, Context};
use crate::thread::visibility;
use crate::wakeup::DRAIN;
use crate::{drain, interest};
use rocprof_control::{Identity, Mailbox};
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

/// Returns the process's mailbox.
pub fn mailbox() -> &'static Mailbox {
    &interest::CONTROL.mailbox
}

/// Lets the command reach the mailbox. Call it while the store is being opened.
pub fn share_mailbox(identity: &Identity, directory: &Path) -> io::Result<()> {
    let result = interest::CONTROL.share(identity, directory);
    if identity.standby.is_some() {
        interest::rebuild_all(context::bits_in_use());
    }
    result
}

impl Context {
    /// Makes this the context that the command starts and stops. It then gets only the operations
    /// that the mailbox does not leave out. Call it before the context is started.
    ///
    /// While the context is suspended, `answer` runs at an event that finds a request in the mailbox.
    /// It must not record, and its thread may hold a source's locks.
    pub fn put_on_standby(self, answer: fn()) {
        visibility::set_answer(answer);
        interest::put_on_standby(self.as_set());
    }

    /// Resumes the context that is on standby, and starts the drain thread.
    pub fn begin_capture(self) {
        DRAIN.is_on_standby.store(false, SeqCst);
        self.set_suspended(false);
        drain::start_thread();
    }

    /// Says that the context, which is suspended, needs the drain thread no more. It also takes the
    /// context's bit out of the table of interest, unless a request is waiting.
    pub fn wait_for_capture(self) {
        DRAIN.is_on_standby.store(true, SeqCst);
        interest::rebuild(self.as_set());
    }
}
