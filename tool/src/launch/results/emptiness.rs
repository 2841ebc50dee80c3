//! Explains why a launch recorded nothing, or nothing of one kind.

use crate::launch::program::{Ending, inspect};
use crate::launch::request::Request;
use rocprof_record::Kind;
use rocprof_settings::{RuntimeFlag, RuntimeFlags, Variables, vars};

/// The settings that keep records out.
const FILTERS: [&str; 7] = [
    vars::COLLECTION_PERIOD.name,
    vars::KERNEL_INCLUDE_REGEX.name,
    vars::KERNEL_EXCLUDE_REGEX.name,
    vars::KERNEL_ITERATIONS.name,
    vars::INCLUDE.name,
    vars::EXCLUDE.name,
    vars::RANGE.name,
];

/// Returns one line for each thing that may have kept the whole trace empty.
pub fn causes(request: &Request, seen: RuntimeFlags, ending: Ending) -> Vec<String> {
    let mut causes = if seen.has(RuntimeFlag::Exit) {
        of_runtimes(request, seen)
    } else {
        vec![of_missing_flags(request, ending)]
    };
    causes.extend(of_filters(request, |_| true));
    if let Some(ranks) =
        request.text(vars::MPI_RANKS.name).filter(|_| !seen.has(RuntimeFlag::WantsAny))
    {
        causes.push(format!("only ranks {ranks} are traced"));
    }
    causes
}

/// Returns one line for each thing that may have kept all the records of one kind out.
pub fn causes_for(kind: Kind, request: &Request, seen: Option<RuntimeFlags>) -> Vec<String> {
    let seen = seen.filter(|seen| seen.has(RuntimeFlag::Exit));
    let runtime = seen.and_then(|seen| match kind {
        Kind::Marker | Kind::Torch => None,
        Kind::Mpi => (!seen.has(RuntimeFlag::MpiAttached)).then(|| of_mpi(seen)),
        Kind::Ompt => (!seen.has(RuntimeFlag::OpenMpAttached)).then(|| of_openmp(request, seen)),
        _ => (!seen.has(RuntimeFlag::RocrAttached)).then(|| of_gpu(seen)),
    });
    if let Some(cause) = runtime {
        return vec![cause.to_owned()];
    }
    let filters = of_filters(request, |name| kind == Kind::Kernel || !name.contains("KERNEL"));
    let none = match kind {
        Kind::Scratch => "no kernel needed any, or ROCm is older than 6.1 and does not report it",
        Kind::Torch => "the program ran no operator of a PyTorch that we can trace",
        _ => "the program made none that we saw",
    };
    if filters.is_empty() { vec![none.to_owned()] } else { filters }
}

fn of_filters(request: &Request, applies: impl Fn(&&str) -> bool) -> Vec<String> {
    let mut causes = Vec::new();
    if vars::START_PAUSED.is_on(request) || vars::SELECTED_REGIONS.is_on(request) {
        let resume = "roctxProfilerResume(0) or roctracer_start()";
        causes.push(format!("tracing began paused, and waits for {resume}"));
    }
    let filter = |name| Some(format!("a filter was on: {name}={}", request.text(name)?));
    causes.extend(FILTERS.into_iter().filter(applies).filter_map(filter));
    causes
}

/// Explains a launch in which no process has reported its runtime flags.
fn of_missing_flags(request: &Request, ending: Ending) -> String {
    let program = request.command[0].display();
    let obstacle = inspect::locate(&request.command[0]).and_then(|file| inspect::obstacle(&file));
    match (obstacle, ending) {
        (Some((what, advice)), _) => format!("{program} {what}; {advice}"),
        (None, Ending::Signal(signal)) => {
            format!("signal {signal} ended {program} before any traced call")
        }
        (None, Ending::Status(_)) => format!(
            "{program} left through _exit before any traced call, or LD_PRELOAD did not reach the \
             real program, as through env -i, sudo, ssh or a container; put rocprof-rs after those"
        ),
    }
}

fn of_gpu(seen: RuntimeFlags) -> &'static str {
    use RuntimeFlag::*;
    if seen.has(RocrAttached) {
        "GPU: the runtime was attached, and did nothing that was selected"
    } else if seen.has(RocrLoaded) && !crate::check::can_open_driver() {
        "GPU: ROCr was loaded, and could not start: /dev/kfd is missing or closed to this user"
    } else if seen.has(RocrLoaded) {
        "GPU: ROCr was loaded, but the program never started it"
    } else {
        "GPU: the program did not load ROCr (libhsa-runtime64)"
    }
}

fn of_mpi(seen: RuntimeFlags) -> &'static str {
    if seen.has(RuntimeFlag::MpiAttached) {
        "MPI: the library was attached, and no call that was selected was made"
    } else if seen.has(RuntimeFlag::MpiLeftAlone) {
        "MPI: the library is linked statically, or its ABI is not Open MPI's, MPICH's or the standard's"
    } else {
        "MPI: the program did not load an MPI library"
    }
}

fn of_openmp(request: &Request, seen: RuntimeFlags) -> &'static str {
    use RuntimeFlag::*;
    let is_disabled =
        request.text("OMP_TOOL").is_some_and(|value| !value.eq_ignore_ascii_case("enabled"));
    if seen.has(OpenMpAttached) {
        "OpenMP: the runtime was attached, and did nothing that was selected"
    } else if seen.has(LibompLoaded) && is_disabled {
        "OpenMP: OMP_TOOL turns tools off; unset it"
    } else if seen.has(LibompLoaded) {
        "OpenMP: libomp was loaded, but never started, or was built without OMPT"
    } else if seen.has(LibgompLoaded) {
        "OpenMP: libgomp was loaded, but began no parallel region"
    } else {
        "OpenMP: the program did not load an OpenMP runtime"
    }
}

fn of_runtimes(request: &Request, seen: RuntimeFlags) -> Vec<String> {
    use RuntimeFlag::*;
    let (gpu, openmp) = (of_gpu(seen), of_openmp(request, seen));
    let has_openmp = seen.has(LibompLoaded) || seen.has(LibgompLoaded);
    let causes = [
        (!seen.has(WantsAny), "no operation is selected"),
        (seen.has(WantsGpu), gpu),
        (!seen.has(WantsGpu) && seen.has(RocrLoaded), "GPU: not selected; add --kernel-trace"),
        (seen.has(WantsOpenMp), openmp),
        (!seen.has(WantsOpenMp) && has_openmp, "OpenMP: not selected; add --ompt-trace"),
        (seen.has(MpiAttached) || seen.has(MpiLeftAlone), of_mpi(seen)),
        (seen.has(WantsMarkers), "markers: no ROCTx call was recorded"),
    ];
    causes.into_iter().filter(|cause| cause.0).map(|cause| cause.1.to_owned()).collect()
}
