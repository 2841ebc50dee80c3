//! Runs the program as a child, in such a way that neither it nor our own parent notices the
//! launcher between them.

mod fallbacks;
pub mod inherited;
pub mod inspect;
mod relay;
pub mod sentinel;

use super::request::Request;
use crate::warn;
use rocprof_settings::{Variables, vars};
use std::ffi::{OsStr, OsString, c_int};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

const LIBRARY: &str = "librocprof_rs.so";

/// How the program ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Status(u8),
    Signal(c_int),
}

impl Ending {
    pub fn is_success(self) -> bool {
        self == Self::Status(0)
    }

    pub fn status(self) -> ExitStatus {
        ExitStatus::from_raw(match self {
            Self::Status(status) => libc::W_EXITCODE(status.into(), 0),
            Self::Signal(signal) => libc::W_EXITCODE(0, signal),
        })
    }

    /// Ends this process in the same way. A shell stops a script only for a child that died of
    /// `SIGINT`, whatever its status.
    pub fn imitate(self) -> ExitCode {
        match self {
            Self::Status(status) => status.into(),
            Self::Signal(signal) => {
                // SAFETY: the calls take plain numbers. A core of ours would replace the program's.
                unsafe {
                    libc::prctl(libc::PR_SET_DUMPABLE, 0);
                    libc::signal(signal, libc::SIG_DFL);
                }
                relay::take_effect(signal);
                // The first process of a container is immune.
                (128 + signal as u8).into()
            }
        }
    }
}

/// Holds the program's command and environment until it is started.
pub struct Program<'a> {
    request: &'a Request,
    command: Command,
    gives_up_streams: bool,
}

/// Finds the library beside this command, as in a build tree, or in its prefix's `lib`.
pub fn find_library() -> Result<PathBuf, String> {
    let command =
        std::env::current_exe().map_err(|error| format!("cannot find {LIBRARY}: {error}"))?;
    let directory = command.parent().unwrap_or(Path::new("/"));
    let places = [directory.to_owned(), directory.with_file_name("lib")];
    places.iter().map(|place| place.join(LIBRARY)).find(|path| path.is_file()).ok_or_else(|| {
        let [first, second] = places.each_ref().map(|place| place.display());
        format!("{LIBRARY} is neither in {first} nor in {second}; install it with scripts/install")
    })
}

fn list(parts: impl IntoIterator<Item = Option<OsString>>) -> OsString {
    parts.into_iter().flatten().collect::<Vec<_>>().join(OsStr::new(":"))
}

impl<'a> Program<'a> {
    pub fn new(request: &'a Request) -> Self {
        let mut command = Command::new(&request.command[0]);
        command.args(&request.command[1..]);
        for (name, value) in &request.changes {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let mut program = Self { request, command, gives_up_streams: false };
        if vars::PRELOAD.is_set(request) {
            program.set("LD_PRELOAD", program.others_preloaded());
        }
        program
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.command.env(name, value);
    }

    fn others_preloaded(&self) -> OsString {
        list([vars::PRELOAD.name, "LD_PRELOAD"].map(|name| self.request.get(name)))
    }

    /// Adds our library to `LD_PRELOAD`. It goes last, since a sanitizer's runtime insists on being
    /// first.
    pub fn preload_library(&mut self) -> Result<(), String> {
        let is_separator = |byte: &u8| b" :".contains(byte);
        let others = self.others_preloaded();
        let is_ours =
            |path| Path::new(OsStr::from_bytes(path)).file_name() == Some(LIBRARY.as_ref());
        if others.as_bytes().split(is_separator).any(is_ours) {
            return Ok(());
        }
        let mut library = find_library()?;
        let bytes = library.as_os_str().as_bytes();
        if bytes.contains(&b':') {
            return Err(format!("{} cannot be preloaded: its path has a colon", library.display()));
        }
        let mut places = fallbacks::directories(&library, self.command.get_program(), self.request);
        // A blank ends an entry of `LD_PRELOAD`, but not one of the search path.
        if bytes.iter().any(is_separator) {
            places.extend(library.parent().map(PathBuf::from));
            library = LIBRARY.into();
        }
        if !places.is_empty() {
            let places = places.into_iter().map(|place| Some(place.into()));
            let users = self.request.get("LD_LIBRARY_PATH");
            self.set("LD_LIBRARY_PATH", list(std::iter::once(users).chain(places)));
        }
        let others = Some(others).filter(|others| !others.is_empty());
        self.set("LD_PRELOAD", list([others, Some(library.into())]));
        Ok(())
    }

    pub fn show_variables(&self) {
        for (name, value) in self.command.get_envs() {
            warn(format_args!("{}={}", name.display(), value.unwrap_or_default().display()));
        }
    }

    /// Makes the launcher close its copies of stdin, stdout and other pipes once the program runs,
    /// so that the other end notices when the program closes its own.
    pub fn give_up_streams(&mut self) {
        self.gives_up_streams = true;
    }

    pub fn into_command(self) -> Command {
        self.command
    }

    /// Executes the program in place of this process. Returns only if that fails.
    pub fn replace_us(mut self) -> Ending {
        // SAFETY: the function makes only system calls.
        let error = unsafe { self.command.pre_exec(inherited::restore) }.exec();
        self.cannot_run(&error)
    }

    /// Runs the program to its end. Returns how it ended, and its pid if it started.
    pub fn run(mut self) -> (Ending, Option<u32>) {
        let launcher = std::process::id();
        let prepare = move || {
            // SAFETY: the calls take plain numbers. `SIGKILL` is the one end that we cannot pass on.
            unsafe {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                if libc::getppid() as u32 != launcher {
                    libc::raise(libc::SIGKILL);
                }
            }
            inherited::restore()
        };
        relay::hold_signals();
        // SAFETY: the closure makes only system calls.
        match unsafe { self.command.pre_exec(prepare) }.spawn() {
            Ok(child) => {
                if self.gives_up_streams {
                    close_streams();
                    inherited::close_pipes();
                }
                let pid = child.id();
                (relay::until_end_of(child), Some(pid))
            }
            Err(error) => (self.cannot_run(&error), None),
        }
    }

    /// Prints why the program could not be run, and returns the status that a shell would.
    fn cannot_run(&self, error: &io::Error) -> Ending {
        let (program, is_missing) =
            (self.command.get_program(), error.kind() == ErrorKind::NotFound);
        let advice = if is_missing && !program.as_bytes().contains(&b'/') {
            "; it is neither on the PATH nor one of the commands in `rocprof-rs --help`"
        } else {
            ""
        };
        warn(format_args!("cannot run {}: {error}{advice}", program.display()));
        Ending::Status(if is_missing { 127 } else { 126 })
    }
}

fn close_streams() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        for stream in [libc::STDIN_FILENO, libc::STDOUT_FILENO] {
            // SAFETY: both descriptors stay open.
            unsafe { libc::dup2(null.as_raw_fd(), stream) };
        }
    }
}
