//! Starts a runtime in a child that has the library preloaded, and reads that child's trace.

use super::loaded::Loaded;
use super::trial::{TimeLimit, Tracing, Trial};
use clap::{Args, ValueEnum};
use rocprof_settings::{RuntimeFlag, RuntimeFlags};
use rocprof_trace::Trace;
use std::error::Error;
use std::ffi::{c_int, c_uint};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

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
    /// The libraries to try; the first that loads is used
    libraries: Vec<PathBuf>,
}

/// Holds what a child found when it started a runtime.
#[derive(Default)]
pub(super) struct Probed {
    /// The runtime's real file, if one loaded.
    pub(super) library: Option<PathBuf>,
    /// What the runtime's first call returned, if it did return.
    pub(super) status: Option<c_int>,
    /// The child's status, or `None` if it hung.
    pub(super) ending: Option<ExitStatus>,
    pub(super) had_our_library: bool,
    pub(super) stderr: String,
    /// The source's notes in the trace, each with whether it says that the source attached.
    pub(super) notes: Vec<(bool, String)>,
    pub(super) gpus: Vec<String>,
}

pub(super) fn run(
    runtime: Runtime,
    libraries: &[PathBuf],
    timeout: TimeLimit,
) -> Result<Probed, Box<dyn Error>> {
    let source = runtime.to_possible_value().unwrap_or_default().get_name().to_owned();
    let words = ["probe", &source, "--"].map(Into::into);
    let words = words.into_iter().chain(libraries.iter().map(Into::into));
    // With no runtime, the probe checks the user's settings.
    let tracing = if runtime == Runtime::None { Tracing::AsSet } else { Tracing::Of(&source) };
    let Trial { directory, ending, stdout, stderr } = Trial::run(words, tracing, timeout)?;

    let printed = |key| stdout.lines().find_map(|line| line.strip_prefix(key));
    let mut probed = Probed {
        library: printed("library ").map(PathBuf::from),
        status: printed("status ").and_then(|status| status.parse().ok()),
        ending,
        had_our_library: RuntimeFlags::take_from(directory.path()).has(RuntimeFlag::Exit),
        stderr,
        ..Probed::default()
    };
    if let Ok(Trace { processes, texts, .. }) = Trace::open(directory.path()) {
        let text = |id| texts.get(id).unwrap_or("?").to_owned();
        let catalog = &processes[0].catalog;
        let notes = catalog.notes.iter().filter(|note| text(note.source) == source);
        probed.notes = notes.map(|note| (note.attached, text(note.message))).collect();
        let gpus = catalog.agents.values().filter(|agent| agent.is_gpu);
        probed.gpus = gpus.map(|gpu| text(gpu.name)).collect();
    }
    Ok(probed)
}

/// Runs as the child.
pub fn serve(Arguments { runtime, libraries }: Arguments) -> crate::Outcome {
    let first_call = match runtime {
        Runtime::None => return Ok(ExitCode::SUCCESS),
        Runtime::Hsa => "hsa_init",
        Runtime::Hip => "hipGetDeviceCount",
        Runtime::Ompt => "omp_get_max_threads",
    };
    let library = libraries.iter().find_map(|path| Loaded::open(path)).ok_or("no such library")?;
    let file = library.file_of(first_call).ok_or("the library lacks the runtime's functions")?;
    println!("library {}", file.display());
    // SAFETY: each function has the type that it is called with.
    unsafe {
        let status = match runtime {
            Runtime::Hip => {
                library.function::<extern "C" fn(&mut c_int) -> c_int>(first_call)?(&mut 0)
            }
            _ => library.function::<extern "C" fn() -> c_int>(first_call)?(),
        };
        println!("status {status}");
        // A tool gets the table only at the end of the first call, so this is the first in a trace.
        if (runtime, status) == (Runtime::Hsa, 0) {
            library.function::<extern "C" fn() -> c_int>("hsa_shut_down")?();
        }
        // libgomp's first event is a region, which here has one thread and does nothing.
        if runtime == Runtime::Ompt && library.file_of("__kmpc_fork_call").is_none() {
            type Parallel = extern "C" fn(extern "C" fn(usize), usize, c_uint, c_uint);
            extern "C" fn body(_data: usize) {}
            library.function::<Parallel>("GOMP_parallel")?(body, 0, 1, 0);
        }
    }
    Ok(ExitCode::SUCCESS)
}
