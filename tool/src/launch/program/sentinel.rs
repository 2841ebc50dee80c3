//! Finds out whether a signal was sent to the launcher alone, or to the program too.
//!
//! A terminal and `mpirun` signal the whole process group, and Slurm signals every process of the
//! step. A copy from us would then be a second Ctrl-C to the program, which often means "quit
//! without saving". The signal itself does not say whom it was sent to. So an idle process, the
//! sentinel, runs beside the launcher: a signal that reached it was sent to everyone.

use super::relay::{hold_signals, set_of, take};
use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;

/// The sentinel's process name. It is not ours, so that a signal sent to the launcher by name does
/// not reach it.
/// The manual gives this name, since users see it in `ps`.
pub const NAME: &str = "signal-witness";
/// How long a signal may take to reach the sentinel. A scheduler signals the processes one by one.
pub(super) const DELIVERY_TIMEOUT: Duration = Duration::from_millis(30);
/// How long to wait for the sentinel's answer. It may have been stopped.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// Holds the sentinel process and the socket to it, unless it could not be started or has failed.
pub(super) struct Sentinel(Option<(Child, UnixStream)>);

impl Sentinel {
    pub(super) fn start() -> Self {
        let start = || -> io::Result<_> {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_read_timeout(Some(ANSWER_TIMEOUT))?;
            let mut command = Command::new("/proc/self/exe");
            command.arg0(NAME).env_clear().stdin(OwnedFd::from(theirs.try_clone()?));
            command.stdout(OwnedFd::from(theirs)).stderr(Stdio::null());
            let prepare = || {
                hold_signals();
                Ok(())
            };
            // SAFETY: the closure makes only system calls.
            Ok((unsafe { command.pre_exec(prepare) }.spawn()?, ours))
        };
        Self(start().ok())
    }

    /// Returns whether the sentinel got that signal too, or `None` if there is no sentinel.
    pub(super) fn has_seen(&mut self, signal: c_int) -> Option<bool> {
        let (stream, mut answer) = (&mut self.0.as_mut()?.1, [0]);
        match stream.write_all(&[signal as u8]).and_then(|()| stream.read_exact(&mut answer)) {
            Ok(()) => Some(answer != [0]),
            Err(_) => {
                *self = Self(None);
                None
            }
        }
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        if let Some((child, _)) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Runs as the sentinel's `main`, and ends when the launcher does.
pub fn serve() -> ExitCode {
    super::inherited::close_descriptors();
    let (mut question, mut answers) = ([0], io::stdout());
    while io::stdin().read_exact(&mut question).is_ok() {
        let has_seen = take(&set_of(&[question[0].into()]), DELIVERY_TIMEOUT).is_some();
        let _ = answers.write_all(&[has_seen.into()]).and_then(|()| answers.flush());
    }
    ExitCode::SUCCESS
}
