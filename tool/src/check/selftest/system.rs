//! Describes the machine, for whoever reads a bug report.

use crate::check::Finding;
use std::ffi::CStr;

/// The prefixes of the variables that matter to ROCm or to us. Others are left out, since they may
/// hold secrets.
const VARIABLES: [&str; 10] = [
    "AMD_DIRECT_DISPATCH",
    "AMD_SERIALIZE_",
    "GPU_MAX_HW_QUEUES",
    "HIP_",
    "HSA_",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "ROCM_PATH",
    "ROCP",
    "ROCR_",
];

pub(super) fn describe() -> Vec<Finding> {
    let text = |path| std::fs::read_to_string(path).map(|text| text.trim().to_owned());
    let release = text("/etc/os-release").unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    // SAFETY: it returns a constant C string.
    let glibc = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    let system = format!(
        "{}, Linux {}, glibc {glibc}{}",
        name.unwrap_or("an unknown system").trim_matches('"'),
        text("/proc/sys/kernel/osrelease").unwrap_or_default(),
        // Only AMD's own builds of the driver have a version.
        text("/sys/module/amdgpu/version").map(|it| format!(", amdgpu {it}")).unwrap_or_default(),
    );
    let mut variables: Vec<String> = std::env::vars_os()
        .map(|(name, value)| format!("{}={}", name.display(), value.display()))
        .filter(|variable| VARIABLES.iter().any(|start| variable.starts_with(start)))
        .collect();
    variables.sort();
    let variables = if variables.is_empty() { "none".to_owned() } else { variables.join("\n") };
    vec![
        Finding::info("rocprof-rs", env!("CARGO_PKG_VERSION")),
        Finding::info("system", system),
        Finding::info("variables", variables),
    ]
}
