//! Builds the product and the test programs, runs them, and reads what they leave behind.

mod chrome;
mod mpi;
mod rccl;
mod service;
mod shared;
mod simgpu;

pub use chrome::{Event, Timeline};
pub use mpi::{MpiAbi, mpi_job};
pub use rccl::rccl_ranks;
pub use service::Service;
pub use shared::shared_directory;
pub use simgpu::{Truth, assert_same_times, printed_times, read_log as simulator_log};

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// A program that takes longer than this has hung.
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Returns the path of a file that `scripts/build-tests` makes. The first test to ask runs that
/// script, so no test sees a stale build.
pub fn built(name: &str) -> PathBuf {
    // A failure is shared too, so that the other tests do not each try again.
    static ERRORS: LazyLock<Option<String>> = LazyLock::new(|| {
        let directory = shared_directory("build", |directory| {
            let build = Command::new(repository().join("scripts/build-tests")).output().unwrap();
            if !build.status.success() {
                std::fs::write(directory.join("errors"), build.stderr).unwrap();
            }
        });
        directory.join("errors").exists().then(|| lossy_text(&directory.join("errors")))
    });
    if let Some(errors) = &*ERRORS {
        panic!("scripts/build-tests failed; has `scripts/setup test` run?\n{errors}");
    }
    repository().join("target/tests").join(name)
}

fn lossy_text(file: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()
}

pub fn executable() -> PathBuf {
    built("prefix/bin/rocprof-rs")
}

pub fn library() -> PathBuf {
    built("prefix/lib/librocprof_rs.so")
}

/// Turns each function that takes a major version of ROCm into three tests, one for each version.
#[macro_export]
macro_rules! on_each_rocm {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn rocm_5() {
                super::$test(5);
            }

            #[test]
            fn rocm_6() {
                super::$test(6);
            }

            #[test]
            fn rocm_7() {
                super::$test(7);
            }
        }
    )*};
}

/// Returns a job whose private memory is limited. Its threads get small stacks, which count too.
///
/// These jobs can outrun a disk, so their backlog may hold the whole trace. It is in the live file,
/// which does not count.
pub fn with_private_memory(mebibytes: u32, line: &str) -> Job {
    let limits = format!("ulimit -s 256 -d {}", mebibytes << 10);
    Job::of(&["/bin/bash", "-c", &format!("{limits}; exec {}{line}", built("").display())])
        .env("ROCPROF_BACKLOG_SIZE", "2G")
}

/// Describes a program to run in a directory of its own. By default the library is preloaded, and
/// stores a trace in `trace` with no export.
pub struct Job {
    words: Vec<String>,
    variables: Vec<(String, String)>,
    rocm: Option<u32>,
    time_limit: Duration,
}

impl Job {
    /// Splits a command line at its spaces. It begins with a built program or an absolute path.
    pub fn new(line: &str) -> Self {
        Self::of(&line.split(' ').collect::<Vec<_>>())
    }

    pub fn of(words: &[&str]) -> Self {
        let mut words: Vec<String> = words.iter().map(|&word| word.to_owned()).collect();
        words[0] = built(&words[0]).display().to_string();
        Self { words, variables: Vec::new(), rocm: None, time_limit: TIME_LIMIT }
            .env("LD_PRELOAD", library().display())
            .env("ROCPROF_OUTPUT_PATH", "trace")
            .env("ROCPROF_OUTPUT_FORMAT", "none")
            .env("OMP_CANCELLATION", "true")
    }

    pub fn env(self, name: &str, value: impl ToString) -> Self {
        let mut job = self.unset(name);
        job.variables.push((name.to_owned(), value.to_string()));
        job
    }

    pub fn unset(mut self, name: &str) -> Self {
        self.variables.retain(|variable| variable.0 != name);
        self
    }

    pub fn untraced(self) -> Self {
        self.unset("LD_PRELOAD")
    }

    /// Runs the program on the simulated GPU, with that major version of ROCm.
    pub fn rocm(self, version: u32) -> Self {
        Self { rocm: Some(version), ..self }.env("SIMGPU_LOG", "simgpu.log")
    }

    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Runs the job, and requires success.
    #[track_caller]
    pub fn run(self) -> Run {
        let run = self.run_to_any_end();
        assert!(run.status.success(), "{}\n{:.4000}\n{}", run.status, run.stdout, run.stderr);
        run
    }

    /// Runs the job once for all tests that give this name, and requires success. The tests must
    /// not change its files.
    pub fn run_shared(self, name: &str) -> Run {
        let shared = shared_directory(name, |shared| {
            std::fs::create_dir(shared.join("run")).unwrap();
            let (status, stdout, stderr) = self.execute_in(&shared.join("run"));
            assert!(status.success(), "{status}\n{stdout:.4000}\n{stderr}");
            std::fs::write(shared.join("stdout"), stdout).unwrap();
            std::fs::write(shared.join("stderr"), stderr).unwrap();
        });
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| lossy_text(&shared.join(name)));
        let status = ExitStatus::default();
        Run { directory: shared.join("run"), _temporary: None, status, stdout, stderr }
    }

    /// Runs the job, whatever its exit status.
    pub fn run_to_any_end(self) -> Run {
        let temporary = TempDir::new().unwrap();
        let directory = temporary.path().to_owned();
        let (status, stdout, stderr) = self.execute_in(&directory);
        Run { directory, _temporary: Some(temporary), status, stdout, stderr }
    }

    fn execute_in(self, directory: &Path) -> (ExitStatus, String, String) {
        execute_within(self.time_limit, &mut self.command_in(directory))
    }

    fn command_in(&self, directory: &Path) -> Command {
        let mut command = match self.rocm {
            Some(version) => {
                let mut command = Command::new(repository().join("tests/simgpu/run"));
                command.arg(version.to_string());
                command
            }
            None => Command::new("env"),
        };
        command
            .args(self.variables.iter().map(|(name, value)| format!("{name}={value}")))
            .args(&self.words);
        command.current_dir(directory).env("TMPDIR", directory);
        command
    }
}

/// Runs a command under the time limit, and returns its status, its stdout and its stderr.
pub fn execute(command: &mut Command) -> (ExitStatus, String, String) {
    execute_within(TIME_LIMIT, command)
}

fn execute_within(limit: Duration, command: &mut Command) -> (ExitStatus, String, String) {
    let outputs = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    let [stdout, stderr] =
        outputs.each_ref().map(|output| File::options().append(true).open(output).unwrap());
    let mut child = command
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(stdout)
        .stderr(stderr)
        .spawn()
        .unwrap();
    let start = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait().unwrap() {
            break status;
        }
        if start.elapsed() > limit {
            // SAFETY: the group is the child's own.
            unsafe { libc::killpg(child.id() as i32, libc::SIGKILL) };
            child.wait().unwrap();
            panic!("{command:?} hangs");
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    let [stdout, stderr] = outputs.map(|output| lossy_text(output.path()));
    (status, stdout, stderr)
}

/// Runs a command, requires success, and returns its stdout.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let (status, stdout, stderr) = execute(command);
    assert!(status.success(), "{command:?}\n{stdout}\n{stderr}");
    stdout
}

/// Returns a command that runs a script of `tests/readers`, with the Python that has its packages.
pub fn reader(script: &str) -> Command {
    let line = r#". "$0/scripts/environment" && exec "$PYTHON_TOOLS/bin/python" "$@""#;
    let mut command = Command::new("sh");
    command.args(["-c", line]).arg(repository());
    command.arg(repository().join("tests/readers").join(script));
    command
}

/// Runs the `rocprof-rs` command.
pub fn tool(arguments: &[&dyn AsRef<std::ffi::OsStr>]) -> (ExitStatus, String, String) {
    execute(Command::new(executable()).args(arguments))
}

pub fn summary_of(trace: &Path) -> String {
    let (status, stdout, stderr) = tool(&[&"summary", &trace]);
    assert!(status.success(), "{stderr}");
    stdout
}

/// Holds what a job printed, and the directory in which it ran.
pub struct Run {
    directory: PathBuf,
    /// Deletes the directory with the run, unless tests share it.
    _temporary: Option<TempDir>,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// Returns the files in one of the run's directories, sorted by name.
    pub fn files(&self, directory: &str) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            self.path(directory).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }

    pub fn timeline(&self) -> Timeline {
        Timeline::export(&self.path("trace"))
    }

    pub fn summary(&self) -> String {
        summary_of(&self.path("trace"))
    }

    /// Returns what the simulated GPU really did, sorted by start time.
    pub fn truth(&self) -> Vec<Truth> {
        simulator_log(&self.path("simgpu.log"))
    }

    /// Returns the first line of each of the profiler's messages on stderr, without its prefix.
    pub fn messages(&self) -> Vec<&str> {
        self.stderr.lines().filter_map(|line| line.strip_prefix("rocprof-rs: ")).collect()
    }
}

/// Polls until a condition holds, and fails if it has not within the time limit.
#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIME_LIMIT, "the condition never held");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
