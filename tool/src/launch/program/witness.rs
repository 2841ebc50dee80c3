//! Tells a signal that was sent to us alone from one that the program has got too.
//!
//! A terminal and `mpirun` signal the process group, and Slurm every process of the step. A copy
//! from us would be a second Ctrl-C to the program, which often means "quit without saving". The
//! signal itself does not say whom it was sent to. So an idle process stands beside us: what it has
//! got, all have.

use super::relay::{hold_signals, set_of, take};
use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;

/// Not our own name, so that whoever signals us by that leaves it out.
pub const NAME: &str = "signal-witness";
/// A scheduler signals the processes one by one.
pub(super) const TIME_TO_REACH_ALL: Duration = Duration::from_millis(30);
/// It may have been stopped.
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);

pub(super) struct Witness(Option<(Child, UnixStream)>);

impl Witness {
    pub(super) fn start() -> Self {
        let start = || -> io::Result<_> {
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_read_timeout(Some(TIME_TO_ANSWER))?;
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

    /// `None` if there is no witness any more.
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

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some((child, _)) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// The witness's own `main`. It ends when the launcher does.
pub fn serve() -> ExitCode {
    super::inherited::close_descriptors();
    let (mut question, mut answers) = ([0], io::stdout());
    while io::stdin().read_exact(&mut question).is_ok() {
        let has_seen = take(&set_of(&[question[0].into()]), TIME_TO_REACH_ALL).is_some();
        let _ = answers.write_all(&[has_seen.into()]).and_then(|()| answers.flush());
    }
    ExitCode::SUCCESS
}
