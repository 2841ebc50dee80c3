//! Saves the signal state and the streams that we inherited, so that the program gets them
//! unchanged.
//!
//! Before `main`, Rust ignores `SIGPIPE` and opens any standard stream that is closed. So the state
//! is saved earlier still, in a constructor.

use std::ffi::c_int;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// The signals whose action the launcher changes.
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

/// Restores the inherited state. Call it just before `exec`.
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

/// Closes every descriptor but the standard streams. A helper of ours calls it first, so that it
/// holds none of the job's locks and pipes.
pub fn close_descriptors() {
    close_each(|_| true);
}

/// Closes our copies of the program's further pipes and sockets, so that the other end notices when
/// the program closes one. A file stays open, since closing it would release a POSIX lock that our
/// parent took for the job.
pub(super) fn close_pipes() {
    let is_pipe = |file: Metadata| file.file_type().is_fifo() || file.file_type().is_socket();
    close_each(|link| link.metadata().is_ok_and(is_pipe));
}

fn close_each(is_chosen: impl Fn(&Path) -> bool) {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let chosen = entries.filter(|entry| is_chosen(&entry.path()));
    let open: Vec<c_int> =
        chosen.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process owns such a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
}

/// Lets `SIGTERM` and Ctrl-C end a helper that was started with every signal blocked.
pub fn accept_interruptions() {
    let signals = super::relay::set_of(&[libc::SIGINT, libc::SIGTERM, libc::SIGHUP]);
    // SAFETY: the set is valid. The library ends the helper with `SIGTERM`, which the program may
    // have ignored.
    unsafe {
        libc::signal(libc::SIGTERM, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &signals, null_mut());
    }
}
