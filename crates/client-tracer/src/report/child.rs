//! Starts a child process that the program does not notice, and that inherits nothing of the
//! program's.
//!
//! The child gets none of the program's descriptors, so it holds none of its locks and pipes, and
//! it dies with the program. `std::process::Command` can promise neither without a real `fork`,
//! which runs the program's handlers. It also allocates from the program's allocator, which may be
//! gone.

use rocprof_os::{Timeout, without_signals};
use std::ffi::{CString, c_char, c_int, c_void};
use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::AsRawFd;
use std::ptr::{null, null_mut};
use std::time::Duration;

/// How long the child gets to remove an unfinished file, and then how long to die. Even a killed
/// process may stay in the kernel.
const END_TIMEOUT: Duration = Duration::from_millis(200);
const STACK_BYTES: usize = 32 << 10;

pub(super) struct Child {
    pid: libc::pid_t,
    /// The pipe from the child's standard output and standard error.
    output: PipeReader,
    _sigchld: SigchldGuard,
}

/// Holds what the new process needs until its `exec`.
struct Start {
    words: Vec<*const c_char>,
    variables: Vec<*const c_char>,
    output: c_int,
    parent: libc::pid_t,
}

impl Child {
    /// Starts the child with every signal blocked. The first word is the path of its executable.
    pub(super) fn start(words: &[CString], variables: &[CString]) -> io::Result<Self> {
        let list =
            |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).chain([null()]).collect();
        let (output, writer) = io::pipe()?;
        let mut start = Start {
            words: list(words),
            variables: list(variables),
            output: writer.as_raw_fd(),
            parent: std::process::id() as libc::pid_t,
        };
        let mut stack = vec![0u8; STACK_BYTES];
        let sigchld = SigchldGuard::begin();
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread waits until the child has called `exec` or `_exit`, so the stack and
        // `start` outlive their use. No handler can run in the child, whose signals are blocked.
        let pid = without_signals(|| unsafe {
            match libc::clone(
                run,
                stack.as_mut_ptr_range().end.cast(),
                flags,
                (&raw mut start).cast(),
            ) {
                -1 => Err(io::Error::last_os_error()),
                pid => Ok(pid),
            }
        })?;
        Ok(Self { pid, output, _sigchld: sigchld })
    }

    /// Waits a little for output, and appends it.
    pub(super) fn read(&mut self, received: &mut Vec<u8>, timeout: &mut Timeout) -> io::Result<()> {
        let late = || io::Error::new(ErrorKind::TimedOut, "the command did not finish in time");
        let milliseconds = timeout.next_sleep().ok_or_else(late)?.as_millis() as c_int + 1;
        let fd = self.output.as_raw_fd();
        let mut wanted = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        // SAFETY: it is one entry, valid for the call.
        if unsafe { libc::poll(&mut wanted, 1, milliseconds) } > 0 {
            let mut buffer = [0; 1024];
            match self.output.read(&mut buffer)? {
                0 => return Err(io::Error::other("the command failed")),
                length => received.extend(&buffer[..length]),
            }
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        // SAFETY: a null status is allowed. An error means that the program has reaped the child.
        unsafe { libc::waitpid(self.pid, null_mut(), libc::WNOHANG) != 0 }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            if self.has_ended() {
                return;
            }
            // SAFETY: the call takes plain numbers, and the pid is still our child's.
            unsafe { libc::kill(self.pid, signal) };
            let mut timeout = Timeout::new(END_TIMEOUT);
            while !self.has_ended() && !timeout.has_expired() {
                std::thread::sleep(Duration::from_micros(100));
            }
        }
    }
}

/// Runs in the new process. It shares the program's memory, so it makes nothing but system calls.
extern "C" fn run(start: *mut c_void) -> c_int {
    // SAFETY: the pointer is to the parent's `Start`, whose lists end with a null.
    unsafe {
        let start = &*start.cast::<Start>();
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        // The pipe has the number of a standard stream if the program has closed that.
        let output = libc::fcntl(start.output, libc::F_DUPFD, libc::STDERR_FILENO + 1);
        let is_ready = libc::getppid() == start.parent
            && libc::dup2(output, libc::STDOUT_FILENO) >= 0
            && libc::dup2(output, libc::STDERR_FILENO) >= 0;
        if is_ready {
            libc::close(libc::STDIN_FILENO);
            // Linux has this call since 5.9. Before that, the command's first step closes them.
            libc::syscall(libc::SYS_close_range, libc::STDERR_FILENO + 1, u32::MAX, 0);
            libc::execve(start.words[0], start.words.as_ptr(), start.variables.as_ptr());
        }
        libc::_exit(127)
    }
}

/// Keeps the program's `SIGCHLD` handler from running for a child of ours, after the program's
/// statics are gone. It holds the program's action.
struct SigchldGuard(libc::sigaction);

impl SigchldGuard {
    fn begin() -> Self {
        // SAFETY: the structures are plain data, and all zeros is the default action.
        unsafe {
            let (default, mut programs): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            libc::sigaction(libc::SIGCHLD, &default, &mut programs);
            Self(programs)
        }
    }
}

impl Drop for SigchldGuard {
    fn drop(&mut self) {
        // Setting the default again discards the signal, if the program has it blocked.
        // SAFETY: all zeros is the default action, and the other came from the same call.
        without_signals(|| unsafe {
            libc::sigaction(libc::SIGCHLD, &std::mem::zeroed(), null_mut());
            libc::sigaction(libc::SIGCHLD, &self.0, null_mut());
        });
    }
}
