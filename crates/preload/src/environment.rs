//! Finds out how the library was loaded, and sets the variables that runtimes and child processes
//! need.

use crate::library_names;
use rocprof_os::{Object, in_each_object, warn};
use rocprof_settings::vars::{self, PREFIX};
use rocprof_settings::{
    Job, Lineage, ProcessInfo, Variables, environment, expand, placeholders_in,
};
use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

const HSA_TOOLS_LIB: &str = "HSA_TOOLS_LIB";

/// Returns a variable's bytes, or none if it is unset.
fn get(name: &str) -> Vec<u8> {
    environment(name).unwrap_or_default().into_vec()
}

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// Returns the environment's `NAME=VALUE` strings.
fn entries() -> impl Iterator<Item = *mut c_char> {
    // SAFETY: the list is null, or ends with a null.
    unsafe {
        let list = NonNull::new(AtomicPtr::from_ptr(&raw mut environ).load(Acquire));
        (0..).map_while(move |index| NonNull::new(list?.add(index).read())).map(NonNull::as_ptr)
    }
}

/// Returns the environment, with our own variables copied out in one pass. There are dozens to look
/// up, few are set, and on a cluster each search would pass hundreds of others.
pub(crate) fn snapshot() -> impl Variables {
    // SAFETY: each entry is a C string.
    let ours: Vec<Vec<u8>> = unsafe {
        let candidates =
            entries().filter(|entry| entry.cast::<u8>().read() == PREFIX.as_bytes()[0]);
        candidates.map(|entry| CStr::from_ptr(entry).to_bytes().into()).collect()
    };
    move |name: &str| {
        if !name.starts_with(PREFIX) {
            return environment(name);
        }
        let mut rests = ours.iter().filter_map(|entry| entry.strip_prefix(name.as_bytes()));
        rests.find_map(|rest| rest.strip_prefix(b"=")).map(|value| OsStr::from_bytes(value).into())
    }
}

/// Sets a variable by replacing the whole list. `setenv` will not do: a shell's own does not work
/// before its `main`, and libc's may free the list while another thread reads it. A client may
/// arrive when the program already has threads.
fn set(name: &str, value: impl Into<Vec<u8>>) {
    let start = [name.as_bytes(), b"="].concat();
    let Ok(entry) = CString::new([&start[..], &value.into()].concat()) else { return };
    // SAFETY: each entry is a C string, and the new list is never freed.
    unsafe {
        let others =
            entries().filter(|&other| libc::strncmp(other, entry.as_ptr(), start.len()) != 0);
        let mut new: Vec<_> = others.collect();
        new.extend([entry.into_raw(), std::ptr::null_mut()]);
        AtomicPtr::from_ptr(&raw mut environ).store(new.leak().as_mut_ptr(), Release);
    }
}

/// Returns the absolute path of this library. The first call is at start-up, before the program can
/// change its directory.
pub(crate) fn library_path() -> Option<&'static Path> {
    static PATH: OnceLock<Option<PathBuf>> = OnceLock::new();
    let find = || {
        let is_ours = |object: &Object| object.contains((library_path as *const ()).addr());
        let path =
            in_each_object(|object| is_ours(object).then(|| object.path.to_owned())).pop()?;
        let path = PathBuf::from(OsString::from_vec(path.into_bytes()));
        if path.is_absolute() { Some(path) } else { std::path::absolute(path).ok() }
    };
    PATH.get_or_init(find).as_deref()
}

/// Returns whether the process is setuid or has gained privileges in another way. Its environment
/// then comes from a less trusted user.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: the call only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Returns whether the built-in tracer is to run. Preloading the library starts it, unless plugins
/// are listed. Linking or opening the library does not, unless kinds are named or it is to be on
/// standby. Our stand-in for rocprofv3's tool library always starts it.
pub(crate) fn asks_for_tracer(library: &Path) -> bool {
    let is_preloaded = || {
        let lists = [get("LD_PRELOAD"), loader_preload_option()];
        let mut paths = lists.iter().flat_map(|list| list.split(|byte| b" :".contains(byte)));
        let names = library_names::SDK.map(|name| Some(OsStr::from_bytes(name.to_bytes())));
        let is_ours = |name| name == library.file_name() || names.contains(&name);
        paths.any(|path| is_ours(Path::new(OsStr::from_bytes(path)).file_name()))
    };
    vars::TRACE.is_set(&environment)
        || vars::STANDBY.is_on(&environment)
        || !vars::TOOL_LIBRARIES.is_set(&environment) && is_preloaded()
        || library_names::is_tool_library_loaded()
}

/// Returns the list in `ld.so --preload LIST program`, or nothing if the process was not started
/// so.
fn loader_preload_option() -> Vec<u8> {
    // SAFETY: the call only reads the auxiliary vector.
    let is_started_by_loader = unsafe { libc::getauxval(libc::AT_BASE) } == 0;
    let command = is_started_by_loader
        .then(|| std::fs::read("/proc/self/cmdline").ok())
        .flatten()
        .unwrap_or_default();
    command
        .split(|&byte| byte == 0)
        .skip_while(|word| word != b"--preload")
        .nth(1)
        .unwrap_or_default()
        .to_vec()
}

/// Returns the trace's directory, and sets it for child processes, so that one run has one
/// directory wherever they work. They inherit its placeholders too, and fill them in for
/// themselves.
pub(crate) fn run_directory(chosen: Option<PathBuf>, job: Job) -> PathBuf {
    let chosen =
        chosen.unwrap_or_else(|| job.shared_directory().unwrap_or_else(Job::own_directory).into());
    let is_relative = chosen.is_relative() && !is_absolute_when_expanded(&chosen);
    let literal = if is_relative {
        std::env::current_dir().ok()
    } else {
        vars::LITERAL_PATH.get(&environment).filter(|start| chosen.starts_with(start))
    };
    let literal = literal.unwrap_or_default();
    let whole: PathBuf = literal.join(&chosen).components().collect();
    set(vars::OUTPUT_PATH.name, whole.as_os_str().as_bytes());
    if placeholders_in(literal.as_os_str()).next().is_some() {
        set(vars::LITERAL_PATH.name, literal.as_os_str().as_bytes());
    }
    let template = whole.strip_prefix(&literal).unwrap_or(&whole).as_os_str();
    if placeholders_in(template).next().is_none() {
        return whole;
    }
    let subject = ProcessInfo::new(std::env::args_os().collect(), job);
    literal.join(expand(template, &subject, &environment))
}

/// Returns the process's lineage, and sets it for child processes, so that they are of the same run.
pub(crate) fn lineage(job: &Job, is_launched: bool) -> Lineage {
    let mut lineage = vars::LINEAGE.get(&environment).unwrap_or_default();
    let has_changed = lineage.add_this_process(job);
    if !is_launched && is_session_shell() {
        set(vars::LINEAGE.name, "");
    } else if has_changed {
        set(vars::LINEAGE.name, lineage.to_string());
    }
    lineage
}

/// Returns whether the process is an interactive shell, or the shell of a Slurm batch script. Such a
/// shell has the library if the user exported `LD_PRELOAD` before `salloc` or `sbatch`. Each of its
/// commands is a run of its own.
fn is_session_shell() -> bool {
    const SHELLS: [&str; 8] = ["sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish"];
    let mut words = std::env::args_os().map(PathBuf::from);
    let program = words.next().unwrap_or_default();
    // A login shell's name begins with a hyphen.
    let name = program.file_name().and_then(OsStr::to_str).map(|it| it.trim_start_matches('-'));
    let names_start_up_file = |word: &Path| word == "--rcfile" || word == "--init-file";
    let is_operand = |word: &PathBuf| !word.as_os_str().as_bytes().starts_with(b"-");
    name.is_some_and(|name| SHELLS.contains(&name))
        && (words.find(|word| is_operand(word) || names_start_up_file(word)))
            .is_none_or(|word| !is_operand(&word) || word.ends_with("slurm_script"))
}

fn is_absolute_when_expanded(template: &Path) -> bool {
    [&b"%cwd%"[..], b"{cwd}"].iter().any(|key| template.as_os_str().as_bytes().starts_with(key))
}

/// Prints the warnings, unless an ancestor has printed the same ones. Every shell and launcher of a
/// job loads the library too.
pub(crate) fn warn_once_per_run(warnings: &[String]) {
    if warnings.is_empty() {
        return;
    }
    let hash = format!("{:x}", xxhash_rust::xxh3::xxh3_64(warnings.concat().as_bytes()));
    if get(vars::WARNED.name) != hash.as_bytes() {
        warnings.iter().for_each(warn);
        set(vars::WARNED.name, hash);
    }
}

/// Adds the library to `HSA_TOOLS_LIB`, without which ROCm 5.2 finds no tool. It goes first, which
/// puts it next to the runtime, where it sees what other tools add to a queue.
pub(crate) fn offer_to_hsa(library: &Path) {
    let (entry, tools) = (hsa_tools_entry(library), get(HSA_TOOLS_LIB));
    if tools.is_empty() {
        set(HSA_TOOLS_LIB, entry);
    } else if !tools.windows(entry.len()).any(|listed| listed == entry) {
        set(HSA_TOOLS_LIB, [entry, tools].join(&b' '));
    }
}

/// Quotes a path for `HSA_TOOLS_LIB`. The runtime splits that list on spaces outside quotes, and
/// takes a backslash for an escape.
fn hsa_tools_entry(library: &Path) -> Vec<u8> {
    let path = library.as_os_str().as_bytes();
    if !path.iter().any(|byte| b" \"\\".contains(byte)) {
        return path.to_vec();
    }
    let escaped = path
        .iter()
        .flat_map(|byte| b"\"\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
    std::iter::once(b'"').chain(escaped).chain([b'"']).collect()
}
