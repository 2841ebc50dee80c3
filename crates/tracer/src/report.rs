//! What the user sees at exit: the summary, and a file to open or the line that makes one.

use crate::{Settings, TRACER};
use rocprof_core::PerProcess;
use rocprof_core::os::{lock, say, without_signals};
use rocprof_summary::Summary;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

const COMMAND: &str = "rocprof-rs";
// An export that nobody asked for must not hold the job up, or fill its disk.
const MAX_RECORDS_AWAITED: u64 = 200_000;
const MAX_RECORDS_UNASKED: u64 = 5_000_000;

static CLOSED: PerProcess<Mutex<Option<Closed>>> = PerProcess::new();

/// Whether to write Chrome trace JSON at exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    Never,
    /// Not under MPI. A large trace is exported in the background, and a huge one not at all.
    IfCheap,
    Always,
}

pub(crate) struct Closed {
    pub(crate) summary: Summary,
    pub(crate) records: u64,
    pub(crate) rank: Option<u32>,
    pub(crate) path: Option<PathBuf>,
}

pub(crate) fn keep(closed: Closed) {
    *lock(CLOSED.get()) = Some(closed);
}

/// After [`rocprof_core::finish`]. It does nothing if the process had no event.
pub fn report() {
    let (Some(tracer), Some(closed)) =
        (TRACER.get(), CLOSED.peek().and_then(|closed| lock(closed).take()))
    else {
        return;
    };
    let settings = &tracer.settings;
    let is_wanted = match settings.export {
        Export::Never => false,
        Export::IfCheap => closed.rank.is_none() && closed.records <= MAX_RECORDS_UNASKED,
        Export::Always => true,
    };
    let is_awaited = settings.export == Export::Always || closed.records <= MAX_RECORDS_AWAITED;
    let command = find_command(&settings.library);
    let exported = match (&command, &closed.path) {
        (Some(command), Some(trace)) if is_wanted => export(command, trace, is_awaited),
        _ => None,
    };
    if settings.prints_summary && closed.rank.unwrap_or(0) == 0 {
        let files =
            closed.path.map(|_| files(settings, command.as_deref(), exported)).unwrap_or_default();
        say(format!("{}{files}", closed.summary).trim_end());
    }
}

fn files(settings: &Settings, command: Option<&Path>, exported: Option<String>) -> String {
    let directory = &settings.directory;
    let timeline = exported.unwrap_or_else(|| {
        let paths =
            [command.unwrap_or(Path::new(COMMAND)), directory, &directory.join("trace.json")];
        let [command, from, to] = paths.map(quoted);
        format!("for Perfetto, run: {command} export {from} --format chrome -o {to}")
    });
    format!("\n  trace: {}\n  {timeline}", directory.display())
}

/// As one word for a shell.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain =
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(&byte));
    if is_plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// In the same directory, as in a build tree, or in the prefix's `bin`.
fn find_command(library: &Path) -> Option<PathBuf> {
    let library = library.canonicalize().ok()?;
    let directory = library.parent()?;
    [directory.join(COMMAND), directory.with_file_name("bin").join(COMMAND)]
        .into_iter()
        .find(|path| path.is_file())
}

/// Returns the line that tells where the file is.
fn export(command: &Path, trace: &Path, is_awaited: bool) -> Option<String> {
    let file = trace.with_extension("json");
    let mut command = Command::new(command);
    command.arg("export").arg(trace).args(["--format", "chrome", "-o"]).arg(&file);
    command.env_clear().stdin(Stdio::null()).stdout(Stdio::null());
    let outcome = unnoticed_by_the_program(|| {
        if !is_awaited {
            return command.stderr(Stdio::null()).spawn().map(|_| ", in a moment");
        }
        let output = command.output()?;
        let complaint =
            || format!("{} {}", output.status, String::from_utf8_lossy(&output.stderr).trim_end());
        if output.status.success() { Ok("") } else { Err(std::io::Error::other(complaint())) }
    });
    let when = outcome
        .inspect_err(|error| say(format_args!("cannot export {}: {error}", trace.display())))
        .ok()?;
    Some(format!("open in ui.perfetto.dev{when}: {}", file.display()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_word_in_the_line_to_run() {
        let path = "/tmp/it's $(a b)";
        let output = Command::new("sh")
            .args(["-c", &format!("printf %s {}", quoted(Path::new(path)))])
            .output();
        assert_eq!(output.unwrap().stdout, path.as_bytes());
    }
}
