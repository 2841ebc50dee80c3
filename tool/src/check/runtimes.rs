//! Checks our library, ROCm and OpenMP, by starting each in a child.

use super::Finding;
use super::probe::{self, Probed, Runtime};
use super::program::Needs;
use super::trial::TimeLimit;
use crate::launch::program::find_library;
use rocprof_settings::vars::{PREFIX, TOOL_LIBRARIES, TRACE};
use rocprof_settings::{Variables, check_command_settings, environment};
use std::error::Error;
use std::path::{Path, PathBuf};

const ROCR: &str = "libhsa-runtime64.so.1";
const HIP: &str = "libamdhip64.so";

/// Checks our library and the settings. The first finding says whether the library loads.
pub(super) fn library(timeout: TimeLimit) -> Vec<Finding> {
    let advice = "install the command and the library together, with scripts/install";
    let tried = find_library()
        .map_err(Box::<dyn Error>::from)
        .and_then(|path| Ok((path, probe::run(Runtime::None, &[], timeout)?)));
    let (path, probed) = match tried {
        Ok(tried) => tried,
        Err(error) => return vec![Finding::problem("library", error, advice)],
    };
    let mut findings = vec![if probed.had_our_library {
        Finding::fine("library", format!("{} loads", path.display()))
    } else {
        Finding::problem(
            "library",
            format!("{} does not load: {}", path.display(), probed.stderr.trim()),
            advice,
        )
    }];
    let warnings = probed.stderr.lines().filter_map(|line| line.strip_prefix("rocprof-rs: "));
    let warnings = warnings.filter(|line| line.starts_with(PREFIX)).map(String::from);
    let warnings = warnings.chain(check_command_settings(&environment));
    findings
        .extend(warnings.map(|line| Finding::problem("settings", line, "correct it, or unset it")));
    let ours = |tools: &String| tools.split_whitespace().all(|tool| tool.contains("librocprof_rs"));
    findings.extend(environment.text("HSA_TOOLS_LIB").filter(|tools| !ours(tools)).map(|tools| {
        let advice =
            "unset it unless that tool is wanted: what it submits is traced as the program's";
        Finding::note("settings", format!("HSA_TOOLS_LIB={tools}"), advice)
    }));
    findings.extend(environment.text(TOOL_LIBRARIES.name).map(|tools| {
        let advice = format!(
            "those plugins run too; under a bare LD_PRELOAD, set {TRACE} to get a trace as well"
        );
        Finding::note("settings", format!("{TOOL_LIBRARIES}={tools}"), advice)
    }));
    findings
}

fn rocm_roots() -> impl Iterator<Item = PathBuf> {
    environment.get("ROCM_PATH").map(PathBuf::from).into_iter().chain(["/opt/rocm".into()])
}

/// Returns the libraries to try: the program's own, or else each that a program is likely to find.
fn candidates(own: Option<&Path>, names: &[&str], in_rocm: &str) -> Vec<PathBuf> {
    let others = names.iter().map(PathBuf::from).chain(rocm_roots().map(|root| root.join(in_rocm)));
    own.map_or_else(|| others.collect(), |own| vec![own.to_owned()])
}

/// Starts a runtime in a child. Returns `None` if none of the libraries loads.
fn try_runtime(
    runtime: Runtime,
    libraries: &[PathBuf],
    timeout: TimeLimit,
) -> Option<(PathBuf, Probed)> {
    let probed = probe::run(runtime, libraries, timeout).ok()?;
    Some((probed.library.clone()?, probed))
}

pub(super) struct Rocm {
    pub(super) rocr: PathBuf,
    pub(super) hip: Option<PathBuf>,
}

/// Checks ROCm. Also returns its libraries, unless it is clear that no work can run on them.
pub(super) fn rocm(needs: &Needs, timeout: TimeLimit) -> (Vec<Finding>, Option<Rocm>) {
    let libraries = candidates(needs.library("libhsa-runtime64"), &[ROCR], &format!("lib/{ROCR}"));
    let Some((rocr, probed)) = try_runtime(Runtime::Hsa, &libraries, timeout) else {
        let advice = "load the ROCm module, or set ROCM_PATH; a Python wheel may bring its own";
        return (vec![Finding::problem("ROCm", format!("no {ROCR} can be loaded"), advice)], None);
    };
    let hip = needs.library("libamdhip64").map(Path::to_owned).or_else(|| hip_beside(&rocr));
    let version = version(&rocr, hip.as_deref()).unwrap_or_else(|| "of unknown version".to_owned());
    let mut findings = vec![Finding::fine("ROCm", format!("{version}, with {}", rocr.display()))];
    if let Some(status) = probed.status.filter(|&status| status != 0) {
        let fact = format!("hsa_init fails with {status:#x}, so there is nothing to attach to");
        findings.push(Finding::problem(
            "HSA",
            fact,
            "see to the permissions above; `rocminfo` must work first",
        ));
        return (findings, None);
    }
    findings.extend(attachment("HSA", &probed, "please report it, with the version of ROCm"));
    if !probed.gpus.is_empty() {
        findings.push(Finding::fine("GPUs", probed.gpus.join(", ")));
    } else if probed.notes.iter().any(|note| note.0) {
        let advice = "check ROCR_VISIBLE_DEVICES, and the job's allocation";
        findings.push(Finding::problem("GPUs", "ROCr shows none", advice));
        return (findings, None);
    }
    // Keep our own path to HIP. The probe's is our library's wherever we have patched HIP's symbol
    // table.
    let hip = hip.and_then(|hip| {
        let (_, probed) = try_runtime(Runtime::Hip, std::slice::from_ref(&hip), timeout)?;
        Some((hip, probed))
    });
    findings.extend(match &hip {
        Some((_, probed)) => attachment("HIP", probed, "its kernels and copies are still traced"),
        None => vec![Finding::info("HIP", "none can be loaded from ROCr's directory")],
    });
    (findings, Some(Rocm { rocr, hip: hip.map(|(file, _)| file) }))
}

fn hip_beside(rocr: &Path) -> Option<PathBuf> {
    let files = rocr.parent()?.read_dir().ok()?.flatten();
    files
        .filter(|file| file.file_name().to_string_lossy().starts_with(HIP))
        .map(|file| file.path())
        .min()
}

/// Returns ROCm's version. AMD's packages have a file for it, and elsewhere HIP's file name has its
/// first two numbers.
fn version(rocr: &Path, hip: Option<&Path>) -> Option<String> {
    let stated = std::fs::read_to_string(rocr.parent()?.with_file_name(".info/version"));
    stated.ok().map(|version| version.trim().to_owned()).or_else(|| {
        let file = hip?.canonicalize().ok()?;
        let mut numbers = file.file_name()?.to_str()?.strip_prefix(HIP)?.split('.').skip(1);
        Some(format!("{}.{}", numbers.next()?, numbers.next()?))
    })
}

/// Reports the route by which the library attached to a runtime, or that it did not.
fn attachment(subject: &'static str, probed: &Probed, advice: &str) -> Vec<Finding> {
    let failure = match probed.ending {
        None => Some("the runtime hangs".to_owned()),
        Some(ending) if !ending.success() => Some(format!(
            "starting the runtime ends in {ending}: {}",
            probed.stderr.lines().last().unwrap_or_default()
        )),
        Some(_) => None,
    };
    if let Some(failure) = failure {
        return vec![Finding::problem(
            subject,
            failure,
            "see whether a program runs here without rocprof-rs",
        )];
    }
    if !probed.notes.iter().any(|note| note.0) {
        return vec![Finding::problem(
            subject,
            "the runtime starts, but does not take us as its tool",
            advice,
        )];
    }
    let finding = |(is_attached, message): &(bool, String)| {
        if *is_attached {
            Finding::fine(subject, format!("attached: {message}"))
        } else {
            Finding::note(subject, message, "that part is not traced")
        }
    };
    probed.notes.iter().map(finding).collect()
}

pub(super) fn openmp(needs: &Needs, timeout: TimeLimit) -> Vec<Finding> {
    let own = needs.library("libomp.").or(needs.library("libiomp5")).or(needs.library("libgomp"));
    let mut libraries = candidates(own, &["libomp.so", "libomp.so.5"], "llvm/lib/libomp.so");
    libraries.extend(own.is_none().then(|| "libgomp.so.1".into()));
    let Some((runtime, probed)) = try_runtime(Runtime::Ompt, &libraries, timeout) else {
        let fact = "neither libomp nor libgomp is on the search path";
        return vec![Finding::note("OpenMP", fact, "name a program to check its own")];
    };
    let advice = match environment.text("OMP_TOOL") {
        Some(value) if !value.eq_ignore_ascii_case("enabled") => format!("unset OMP_TOOL={value}"),
        _ => "use a libomp that was built with OMPT".to_owned(),
    };
    let mut findings = attachment("OpenMP", &probed, &advice);
    findings[0].fact += &format!(", in {}", runtime.display());
    findings
}
