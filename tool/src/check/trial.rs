//! Runs one of this command's hidden parts as a child, for a limited time.

use crate::launch::program::Program;
use crate::launch::request::Request;
use clap::Args;
use rocprof_settings::LAUNCH_DIRECTORY;
use std::error::Error;
use std::ffi::OsString;
use std::fs::File;
use std::process::{Child, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

#[derive(Args, Clone, Copy)]
pub(super) struct Patience {
    /// How long a runtime may take before it is said to hang
    #[arg(long = "timeout", value_name = "SECONDS", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) seconds: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tracing<'a> {
    /// With no library.
    Off,
    /// As the user's settings say.
    AsSet,
    /// These kinds, whatever the settings.
    Of(&'a str),
}

pub(super) struct Trial {
    /// It has the child's trace.
    pub(super) directory: TempDir,
    /// `None` if it hung.
    pub(super) ending: Option<ExitStatus>,
    pub(super) stdout: String,
    pub(super) stderr: String,
}

impl Trial {
    pub(super) fn run(
        words: impl IntoIterator<Item = OsString>,
        tracing: Tracing,
        patience: Patience,
    ) -> Result<Self, Box<dyn Error>> {
        let command = std::env::current_exe()?.into();
        let mut request = Request::of([command].into_iter().chain(words).collect());
        if let Tracing::Of(kinds) = tracing {
            let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
            let settings = names.filter(|name| name.starts_with("ROCPROF_"));
            request.changes.extend(settings.map(|name| (&*name.leak(), None)));
            request.changes.insert("ROCPROF_TRACE", Some(kinds.into()));
        }
        request.changes.insert("ROCPROF_RS_COMPLAINED", None);

        let directory = tempfile::Builder::new().prefix("rocprof-check-").tempdir()?;
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| directory.path().join(name));
        let mut program = Program::new(&request);
        if tracing != Tracing::Off {
            program.preload_library()?;
            program.set(LAUNCH_DIRECTORY, directory.path());
        }
        let mut command = program.into_command();
        command.stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        let ending = wait(command.spawn()?, Duration::from_secs(patience.seconds.into()))?;

        let text = |file| String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into();
        Ok(Self { directory, ending, stdout: text(stdout), stderr: text(stderr) })
    }
}

fn wait(mut child: Child, limit: Duration) -> std::io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    // It may be stuck in the driver, where even this does not reach it.
    child.kill().map(|()| None)
}
