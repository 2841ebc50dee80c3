//! Runs a job in the background, so that a test can use the command on it meanwhile.

use super::{Job, Run, executable, execute, lossy_text, wait_until};
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use tempfile::TempDir;

/// Holds a job that runs. Dropping it kills the job.
pub struct Service {
    child: Child,
    /// It goes to the [`Run`] when the job has ended.
    directory: Option<TempDir>,
    requests: usize,
}

impl Job {
    /// Starts the job, with a pipe for its input.
    pub fn spawn(self) -> Service {
        let directory = TempDir::new().unwrap();
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| {
            File::options().create(true).append(true).open(directory.path().join(name)).unwrap()
        });
        let mut command = self.command_in(directory.path());
        command.process_group(0).stdin(Stdio::piped()).stdout(stdout).stderr(stderr);
        Service { child: command.spawn().unwrap(), directory: Some(directory), requests: 0 }
    }

    /// Starts a program that prints `done` when it is ready and after each request, and waits for
    /// the first.
    pub fn serve(self) -> Service {
        let mut service = self.spawn();
        service.wait_for_answer();
        service
    }
}

impl Service {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.as_ref().unwrap().path().join(name)
    }

    pub fn stderr(&self) -> String {
        lossy_text(&self.path("stderr"))
    }

    #[track_caller]
    fn wait_for_answer(&mut self) {
        wait_until(|| {
            let has_ended = self.child.try_wait().unwrap();
            let answers = lossy_text(&self.path("stdout")).matches("done").count();
            assert!(has_ended.is_none() || answers > self.requests, "{}", self.stderr());
            answers > self.requests
        });
    }

    /// Sends requests, which are separated by semicolons, and does not wait for them.
    pub fn send(&mut self, requests: &str) {
        for request in requests.split("; ") {
            writeln!(self.child.stdin.as_ref().unwrap(), "{request}").unwrap();
            self.requests += 1;
        }
    }

    /// Sends requests, and waits until they are done.
    #[track_caller]
    pub fn ask(&mut self, requests: &str) {
        self.send(requests);
        self.wait_for_answer();
    }

    /// Returns the `rocprof-rs` command with these arguments, in the job's directory.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(executable());
        command.args(arguments.split(' ')).current_dir(self.path(""));
        command
    }

    /// Runs that command, requires success, and returns its stdout.
    #[track_caller]
    pub fn tool(&self, arguments: &str) -> String {
        super::output_of(&mut self.command(arguments))
    }

    /// Runs that command, requires failure, and returns its stderr.
    #[track_caller]
    pub fn refusal(&self, arguments: &str) -> String {
        let (status, stdout, stderr) = execute(&mut self.command(arguments));
        assert!(status.code().is_some_and(|code| code != 0), "{arguments}: {stdout}{stderr}");
        stderr
    }

    /// Sends a signal to all the job's processes.
    pub fn signal(&self, signal: i32) {
        // SAFETY: the group is the child's own.
        unsafe { libc::killpg(self.pid() as i32, signal) };
    }

    /// Waits for the job to end, after closing its input.
    pub fn wait(&mut self) -> ExitStatus {
        self.child.stdin = None;
        wait_until(|| self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    /// Lets the job end, and requires success.
    #[track_caller]
    pub fn finish(mut self) -> Run {
        let (status, stderr) = (self.wait(), self.stderr());
        assert!(status.success(), "{status}\n{stderr}");
        let (stdout, directory) = (lossy_text(&self.path("stdout")), self.path(""));
        Run { directory, _temporary: self.directory.take(), status, stdout, stderr }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(libc::SIGKILL);
            let _ = self.child.wait();
        }
        // A killed process leaves its live file in shared memory.
        if let Some(directory) = &self.directory {
            rocprof_trace::fold_dead(directory.path(), None);
        }
    }
}
