//! Checks the driver's files, the clock and the output directory.

use super::Finding;
use super::trial::TimeLimit;
use crate::launch::request::Request;
use crate::launch::results::Results;
use rocprof_settings::{Job, ProcessInfo, vars};
use rocprof_topology::Node;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const DRIVER: &str = "/dev/kfd";
const CLOCK_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
const SEE_KERNEL_LOG: &str = "see what `dmesg` says of amdgpu";
const ENOUGH_BYTES: u64 = 1 << 30;

fn open(device: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(device)
}

pub fn can_open_driver() -> bool {
    open(DRIVER.as_ref()).is_ok()
}

/// Checks that the GPUs' device files open. The driver may never answer, as during a GPU's reset,
/// so a thread asks and may be left behind.
pub(super) fn permissions(timeout: TimeLimit) -> Vec<Finding> {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(open_devices()));
    receiver.recv_timeout(timeout.duration()).unwrap_or_else(|_| {
        let fact = format!("opening {DRIVER} or a render node hangs for {} s", timeout.seconds);
        vec![Finding::problem("permissions", fact, SEE_KERNEL_LOG)]
    })
}

fn open_devices() -> Vec<Finding> {
    if let Err(error) = open(DRIVER.as_ref()) {
        return vec![closed(DRIVER.as_ref(), &error)];
    }
    let nodes: Vec<_> = Node::readable().filter_map(|node| node.render_node()).collect();
    let errors: Vec<_> =
        nodes.iter().filter_map(|node| Some(closed(node, &open(node).err()?))).collect();
    let usable = nodes.len() - errors.len();
    let fact =
        format!("{DRIVER} opens, and so do the render nodes of {usable} of {} GPUs", nodes.len());
    match usable {
        0 if nodes.is_empty() => {
            vec![Finding::problem("permissions", "the driver lists no GPU", SEE_KERNEL_LOG)]
        }
        0 => errors,
        // It is fine if some do not open, since a scheduler denies access to other jobs' GPUs.
        _ => vec![Finding::fine("permissions", fact)],
    }
}

fn closed(device: &Path, error: &io::Error) -> Finding {
    let advice = match (error.kind(), device.metadata()) {
        (ErrorKind::PermissionDenied, Ok(file)) if error.raw_os_error() == Some(libc::EACCES) => {
            let group = group_name(file.gid());
            format!("join its group: sudo usermod -aG {group} $USER, and log in again")
        }
        (ErrorKind::PermissionDenied, _) => {
            "ask the scheduler for a GPU, or give the container one".to_owned()
        }
        _ => "run on a node with an AMD GPU and the amdgpu driver; \
              a container needs --device /dev/kfd --device /dev/dri"
            .to_owned(),
    };
    Finding::problem("permissions", format!("{}: {error}", device.display()), advice)
}

fn group_name(group: u32) -> String {
    // SAFETY: no other thread calls it, and an entry has a C string for its name.
    let name = unsafe { libc::getgrgid(group).as_ref().map(|entry| CStr::from_ptr(entry.gr_name)) };
    name.map_or(group.to_string(), |name| name.to_string_lossy().into_owned())
}

pub(super) fn clock() -> Finding {
    match std::fs::read_to_string(CLOCK_SOURCE).as_deref().map_or("unknown", str::trim) {
        "tsc" => Finding::fine("clock", "the kernel trusts the TSC, so records read it directly"),
        source => Finding::note(
            "clock",
            format!(
                "the kernel's clock source is {source}, so records use the slower clock_gettime"
            ),
            format!(
                "times are right all the same; where tsc is available, root can write it to {CLOCK_SOURCE}"
            ),
        ),
    }
}

pub(super) fn output(chosen: Option<PathBuf>) -> Vec<Finding> {
    let mut request = Request::default();
    if let Some(directory) = chosen {
        request.set(vars::OUTPUT_PATH.name, directory);
    }
    let wanted = Results::new(&request, ProcessInfo::new(Vec::new(), Job::find(&request)))
        .shared_directory();
    let wanted = std::path::absolute(&wanted).unwrap_or(wanted);
    let directory = wanted.ancestors().find(|place| place.exists()).unwrap_or(&wanted);
    let advice = "choose another directory with -d";
    if let Err(error) = tempfile::tempfile_in(directory) {
        let fact = format!("cannot write in {}: {}", directory.display(), error.kind());
        return vec![Finding::problem("output", fact, advice)];
    }
    let free = free_bytes(directory);
    let fact = format!(
        "{} is writable, with {:.1} GiB free",
        directory.display(),
        free as f64 / ENOUGH_BYTES as f64
    );
    let mut findings = vec![match free {
        ENOUGH_BYTES.. => Finding::fine("output", fact),
        _ => Finding::note(
            "output",
            fact,
            format!("for a long run, {advice}, or set {}", vars::MAX_SIZE),
        ),
    }];
    if tempfile::tempfile_in("/dev/shm").is_err() {
        findings.push(Finding::note(
            "output",
            "/dev/shm is not writable",
            "unless the trace is on ext4, xfs or tmpfs, a crash then loses its last records",
        ));
    }
    findings
}

fn free_bytes(directory: &Path) -> u64 {
    let path = CString::new(directory.as_os_str().as_bytes()).unwrap_or_default();
    // SAFETY: the path is a C string, and the structure is plain data.
    unsafe {
        let mut system: libc::statvfs = std::mem::zeroed();
        libc::statvfs(path.as_ptr(), &mut system);
        system.f_bavail.saturating_mul(system.f_frsize)
    }
}
