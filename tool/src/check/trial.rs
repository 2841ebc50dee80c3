//! Runs one of this command's hidden subcommands as a child, for a limited time.

use crate::launch::program::Program;
use crate::launch::request::Request;
use clap::Args;
use rocprof_settings::vars::{self, INTERCEPT_QUEUES};
use std::error::Error;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

#[derive(Args, Clone, Copy)]
pub(super) struct TimeLimit {
    /// How long a runtime may take before it is said to hang
    #[arg(long = "timeout", value_name = "SECONDS", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) seconds: u32,
}

impl TimeLimit {
    pub(super) fn duration(self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }
}

/// Says how the child is traced.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tracing<'a> {
    /// The library is not loaded.
    Off,
    /// The user's settings apply.
    AsSet,
    /// These kinds are traced. The user's settings are removed, except for [`INTERCEPT_QUEUES`], so
    /// that it can be checked too.
    Of(&'a str),
}

/// Holds the outcome of a child's run.
pub(super) struct Trial {
    /// The directory with the child's trace.
    pub(super) directory: TempDir,
    /// The child's status, or `None` if it hung.
    pub(super) ending: Option<ExitStatus>,
    pub(super) stdout: String,
    pub(super) stderr: String,
}

impl Trial {
    pub(super) fn run(
        words: impl IntoIterator<Item = OsString>,
        tracing: Tracing,
        timeout: TimeLimit,
    ) -> Result<Self, Box<dyn Error>> {
        Ok(Running::start(words, tracing)?.finish(timeout)?)
    }
}

/// A child that has been started. Its standard input ends when this is finished or dropped.
pub(super) struct Running {
    child: Child,
    directory: TempDir,
}

impl Running {
    pub(super) fn start(
        words: impl IntoIterator<Item = OsString>,
        tracing: Tracing,
    ) -> Result<Self, Box<dyn Error>> {
        let command = std::env::current_exe()?.into();
        let mut request = Request::of([command].into_iter().chain(words).collect());
        if let Tracing::Of(kinds) = tracing {
            let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
            let settings = names
                .filter(|name| name.starts_with(vars::PREFIX) && name != INTERCEPT_QUEUES.name);
            request.changes.extend(settings.map(|name| (&*name.leak(), None)));
            request.set(vars::TRACE.name, kinds);
        }
        request.changes.insert(vars::WARNED.name, None);

        let directory = tempfile::Builder::new().prefix("rocprof-check-").tempdir()?;
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| directory.path().join(name));
        let mut program = Program::new(&request);
        if tracing != Tracing::Off {
            program.preload_library()?;
            program.set(vars::LAUNCH_DIRECTORY.name, directory.path());
        }
        let mut command = program.into_command();
        command.stdin(Stdio::piped()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        Ok(Self { child: command.spawn()?, directory })
    }

    fn output(&self, name: &str) -> String {
        let bytes = std::fs::read(self.directory.path().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into()
    }

    /// Waits until the child has printed `text` or has ended, or until the time is up.
    pub(super) fn wait_for_output(&mut self, text: &str, timeout: TimeLimit) -> io::Result<()> {
        self.wait_until(timeout, |running| running.output("stdout").contains(text)).map(drop)
    }

    pub(super) fn finish(mut self, timeout: TimeLimit) -> io::Result<Trial> {
        self.child.stdin = None;
        let ending = self.wait_until(timeout, |_| false)?;
        if ending.is_none() {
            // Do not wait for it: it may be stuck in the driver, where even this signal has no
            // effect.
            self.child.kill()?;
        }
        let (stdout, stderr) = (self.output("stdout"), self.output("stderr"));
        Ok(Trial { directory: self.directory, ending, stdout, stderr })
    }

    /// Waits until the child ends, `is_done` or the time is up. Returns its status, if it has
    /// ended.
    fn wait_until(
        &mut self,
        timeout: TimeLimit,
        is_done: impl Fn(&Self) -> bool,
    ) -> io::Result<Option<ExitStatus>> {
        let start = Instant::now();
        loop {
            let ending = self.child.try_wait()?;
            if ending.is_some() || is_done(self) || start.elapsed() >= timeout.duration() {
                return Ok(ending);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
