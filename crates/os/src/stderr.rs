//! Prints the library's messages on the program's standard error.

use crate::signals::without_signals;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::OnceLock;

static FIRST_STDERR: OnceLock<Option<(u64, u64)>> = OnceLock::new();

fn stderr_identity() -> Option<(u64, u64)> {
    // SAFETY: the structure is plain data, valid for the call.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        (libc::fstat(libc::STDERR_FILENO, &mut status) == 0)
            .then_some((status.st_dev, status.st_ino))
    }
}

/// Notes which file descriptor 2 is now, so that [`warn`] writes to no other.
pub fn remember_stderr() {
    FIRST_STDERR.get_or_init(stderr_identity);
}

/// Prints a line, or several, in one write. It prints nothing once descriptor 2 is another file
/// than at the start: by then that may be the program's output or data.
pub fn warn(message: impl Display) {
    let mut line = String::new();
    // A name or a path in the message must not reach the terminal as its escape codes.
    for character in format!("rocprof-rs: {message}\n").chars() {
        if character.is_control() && character != '\n' {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    print_without_allocating(&line);
}

pub(super) fn print_without_allocating(line: &str) {
    let identity = stderr_identity();
    if identity.is_some() && FIRST_STDERR.get().is_none_or(|&first| first == identity) {
        // SAFETY: the descriptor is open, and is never closed here.
        let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
        let _ = without_signals(|| stderr.write_all(line.as_bytes()));
    }
}
