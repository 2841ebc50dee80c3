//! Runs the `rocprof-rs` that is installed with the library, for what the library leaves out.

use crate::Settings;
use rocprof_core::os::{say, without_signals};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

pub(super) const NAME: &str = "rocprof-rs";
/// Debug info can be gigabytes, or on a file system that has stopped.
const SUMMARY_TIME_LIMIT: Duration = Duration::from_secs(2);
const TIME_TO_END: Duration = Duration::from_millis(200);

/// In the same directory, as in a build tree, or in the prefix's `bin`.
pub(super) fn find(library: &Path) -> Option<PathBuf> {
    let library = library.canonicalize().ok()?;
    let directory = library.parent()?;
    [directory.join(NAME), directory.with_file_name("bin").join(NAME)]
        .into_iter()
        .find(|path| path.is_file())
}

fn reading(program: &Path, verb: &str, trace: &Path, settings: &Settings) -> Command {
    let mut command = Command::new(program);
    command.arg(verb).arg(trace).args(["--kernel-names", settings.kernel_names]);
    command.env_clear().stdin(Stdio::null());
    command
}

/// Without its last lines, which name the trace. `None` unless it came whole and in time.
pub(super) fn summary(program: &Path, trace: &Path, settings: &Settings) -> Option<String> {
    let mut command = reading(program, "summary", trace, settings);
    command.args(["--top", &super::SUMMARY_ROWS.to_string()]);
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    let output = unnoticed_by_the_program(|| {
        let mut child = command.spawn().ok()?;
        let output =
            child.stdout.take().and_then(|pipe| read_within(SUMMARY_TIME_LIMIT, pipe).ok());
        if output.is_none() && matches!(child.try_wait(), Ok(None)) {
            let _ = child.kill();
        }
        // Even a killed process may stay in the kernel.
        let start = Instant::now();
        while matches!(child.try_wait(), Ok(None)) && start.elapsed() < TIME_TO_END {
            std::thread::sleep(Duration::from_micros(100));
        }
        output
    })?;
    // Its status would not tell: a thread of the program may have taken that.
    let ending = format!("\n  trace: {}\n", trace.display());
    Some(String::from_utf8(output).ok()?.strip_suffix(&ending)?.to_owned())
}

fn read_within(limit: Duration, mut pipe: ChildStdout) -> io::Result<Vec<u8>> {
    let (start, mut output, mut buffer) = (Instant::now(), Vec::new(), [0; 1024]);
    while let Some(left) = limit.checked_sub(start.elapsed()) {
        let mut wanted = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: it is one entry, valid for the call.
        if unsafe { libc::poll(&mut wanted, 1, left.as_millis() as i32 + 1) } > 0 {
            match pipe.read(&mut buffer)? {
                0 => return Ok(output),
                length => output.extend(&buffer[..length]),
            }
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

/// Returns the line that tells where the file is.
pub(super) fn export(
    program: &Path,
    trace: &Path,
    settings: &Settings,
    is_awaited: bool,
) -> Option<String> {
    let file = trace.with_extension("json");
    let mut command = reading(program, "export", trace, settings);
    command.args(["--format", "chrome", "-o"]).arg(&file).stdout(Stdio::null());
    let outcome = unnoticed_by_the_program(|| {
        // The command writes through a link, as it should for a name that a user has typed.
        if file.symlink_metadata().is_ok() {
            return Err(io::Error::other(format!("{} is there already", file.display())));
        }
        if !is_awaited {
            return command.stderr(Stdio::null()).spawn().map(|_| ", in a moment");
        }
        let output = command.output()?;
        let complaint =
            || format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr).trim_end());
        if output.status.success() { Ok("") } else { Err(io::Error::other(complaint())) }
    });
    let when = outcome
        .inspect_err(|error| say(format_args!("cannot export {}: {error}", trace.display())))
        .ok()?;
    Some(format!("open in ui.perfetto.dev{when}: {}", file.display()))
}

/// Returns the lines that name the files.
pub(super) fn deliver(program: &Path, trace: &Path) -> Option<String> {
    let mut command = Command::new(program);
    command.arg("deliver").arg(trace).arg("--").args(std::env::args_os());
    // A name may have any variable in it.
    command.env_remove("LD_PRELOAD").stdin(Stdio::null());
    let output = unnoticed_by_the_program(|| command.output())
        .inspect_err(|error| say(format_args!("cannot export {}: {error}", trace.display())))
        .ok()?;
    let complaints = String::from_utf8_lossy(&output.stderr);
    complaints.lines().for_each(|line| say(line.trim_start_matches("rocprof-rs: ")));
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).replace('\n', "\n  "))
}

/// The program's `SIGCHLD` handler must not run for a child of ours, after its statics are gone.
fn unnoticed_by_the_program<R>(run_child: impl FnOnce() -> R) -> R {
    // SAFETY: the structures are plain data, and all zeros is the default action.
    unsafe {
        let (default, mut programs): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        libc::sigaction(libc::SIGCHLD, &default, &mut programs);
        let result = run_child();
        // Setting the default again discards the signal, if the program has it blocked.
        without_signals(|| {
            libc::sigaction(libc::SIGCHLD, &default, std::ptr::null_mut());
            libc::sigaction(libc::SIGCHLD, &programs, std::ptr::null_mut());
        });
        result
    }
}
