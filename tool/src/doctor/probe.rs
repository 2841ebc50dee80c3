//! Starts a runtime in a child that has the library preloaded, and reads that child's trace.
//!
//! So the doctor reports what happened, and a runtime that crashes or hangs is only a finding.

use crate::launch::program::Program;
use crate::launch::request::Request;
use clap::{Args, ValueEnum};
use rocprof_settings::{LAUNCH_DIRECTORY, Sighting, Sightings};
use rocprof_trace::Trace;
use std::error::Error;
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Child, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Runtime {
    None,
    Hsa,
    Hip,
    Ompt,
}

#[derive(Args)]
pub struct Arguments {
    runtime: Runtime,
    /// The first that loads is taken.
    libraries: Vec<PathBuf>,
}

#[derive(Default)]
pub(super) struct Report {
    /// The runtime's real file, if one loaded.
    pub(super) library: Option<PathBuf>,
    /// What its first call returned, if it did.
    pub(super) status: Option<c_int>,
    /// `None` if it hung.
    pub(super) ending: Option<ExitStatus>,
    pub(super) had_our_library: bool,
    pub(super) stderr: String,
    /// Whether the source attached, and its word on that.
    pub(super) notes: Vec<(bool, String)>,
    pub(super) gpus: Vec<String>,
}

pub(super) fn run(runtime: Runtime, libraries: &[PathBuf]) -> Result<Report, Box<dyn Error>> {
    let source = runtime.to_possible_value().unwrap_or_default().get_name().to_owned();
    let words = [std::env::current_exe()?.into(), "probe".into(), (&source).into(), "--".into()];
    let mut request =
        Request::of(words.into_iter().chain(libraries.iter().map(Into::into)).collect());
    // With no runtime, it is the user's settings that are on trial.
    if runtime != Runtime::None {
        let names = std::env::vars_os().map(|variable| variable.0.to_string_lossy().into_owned());
        let settings = names.filter(|name| name.starts_with("ROCPROF_"));
        request.changes.extend(settings.map(|name| (&*name.leak(), None)));
        request.changes.insert("ROCPROF_TRACE", Some(source.clone().into()));
    }
    request.changes.insert("ROCPROF_RS_COMPLAINED", None);

    let directory = tempfile::tempdir()?;
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| directory.path().join(name));
    let mut program = Program::new(&request);
    program.preload_library()?;
    program.set(LAUNCH_DIRECTORY, directory.path());
    let mut command = program.into_command();
    command.stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
    let ending = wait(command.spawn()?)?;

    let [stdout, stderr] = [stdout, stderr]
        .map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned());
    let said = |key| stdout.lines().find_map(|line| line.strip_prefix(key));
    let mut report = Report {
        library: said("library ").map(PathBuf::from),
        status: said("status ").and_then(|status| status.parse().ok()),
        ending,
        had_our_library: Sightings::take_from(directory.path()).has(Sighting::Exit),
        stderr,
        ..Report::default()
    };
    if let Ok(Trace { processes, texts, .. }) = Trace::open(directory.path()) {
        let text = |id| texts.get(id).unwrap_or("?").to_owned();
        let catalog = &processes[0].catalog;
        let notes = catalog.notes.iter().filter(|note| text(note.source) == source);
        report.notes = notes.map(|note| (note.attached, text(note.message))).collect();
        report.gpus = catalog
            .agents
            .values()
            .filter(|agent| agent.is_gpu)
            .map(|gpu| text(gpu.name))
            .collect();
    }
    Ok(report)
}

fn wait(mut child: Child) -> std::io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while start.elapsed() < TIME_LIMIT {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    // It may be stuck in the driver, where even this does not reach it.
    child.kill().map(|()| None)
}

/// The child's part.
pub fn serve(Arguments { runtime, libraries }: Arguments) -> crate::Outcome {
    let open = |path: &PathBuf| {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: the path is a C string.
        Some(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL) })
            .filter(|handle| !handle.is_null())
    };
    let first_call = match runtime {
        Runtime::None => return Ok(ExitCode::SUCCESS),
        Runtime::Hsa => c"hsa_init",
        Runtime::Hip => c"hipGetDeviceCount",
        Runtime::Ompt => c"omp_get_max_threads",
    };
    let library = libraries.iter().find_map(open).ok_or("no such library")?;
    // SAFETY: the names are C strings, and each function has the type that it is called with.
    unsafe {
        let find = |name: &CStr| {
            Some(libc::dlsym(library, name.as_ptr())).filter(|found| !found.is_null())
        };
        let function = find(first_call).ok_or("the library lacks the runtime's functions")?;
        let mut place: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(function, &mut place) != 0 {
            let path = OsStr::from_bytes(CStr::from_ptr(place.dli_fname).to_bytes());
            println!("library {}", std::fs::canonicalize(path)?.display());
        }
        let status = match runtime {
            Runtime::Hip => std::mem::transmute::<*mut c_void, extern "C" fn(&mut c_int) -> c_int>(
                function,
            )(&mut 0),
            _ => std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(function)(),
        };
        println!("status {status}");
        // A tool gets the table only at the end of the first call, so this is the first in a trace.
        if let (Runtime::Hsa, 0, Some(shut_down)) = (runtime, status, find(c"hsa_shut_down")) {
            std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(shut_down)();
        }
    }
    Ok(ExitCode::SUCCESS)
}
