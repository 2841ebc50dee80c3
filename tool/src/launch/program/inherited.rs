//! What our parent left us, which the program is to get unchanged.
//!
//! Before `main`, Rust ignores `SIGPIPE` and opens the standard streams that are closed. So this
//! is read earlier still.

use std::ffi::c_int;
use std::io;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// Those whose action we change.
const SIGNALS: [c_int; 2] = [libc::SIGPIPE, libc::SIGCHLD];

struct Inherited {
    blocked: libc::sigset_t,
    actions: [libc::sigaction; SIGNALS.len()],
    is_closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = remember;

extern "C" fn remember() {
    // SAFETY: the structure is plain data, and the calls only fill it in.
    let _ = INHERITED.set(unsafe {
        let mut inherited: Inherited = std::mem::zeroed();
        libc::sigprocmask(libc::SIG_BLOCK, null(), &mut inherited.blocked);
        for (signal, action) in SIGNALS.into_iter().zip(&mut inherited.actions) {
            libc::sigaction(signal, null(), action);
        }
        inherited.is_closed = [0, 1, 2].map(|stream| libc::fcntl(stream, libc::F_GETFD) < 0);
        inherited
    });
}

/// Just before `exec`.
pub(super) fn restore() -> io::Result<()> {
    let Some(inherited) = INHERITED.get() else { return Ok(()) };
    // SAFETY: the structures are those that the same calls gave.
    unsafe {
        for (signal, action) in SIGNALS.into_iter().zip(&inherited.actions) {
            libc::sigaction(signal, action, null_mut());
        }
        for stream in (0..3).filter(|&stream| inherited.is_closed[stream]) {
            libc::fcntl(stream as c_int, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &inherited.blocked, null_mut());
    }
    Ok(())
}
