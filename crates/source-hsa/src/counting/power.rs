//! From gfx11 on, a GPU's counters stand still unless it is held in a stable power state.
//!
//! Only root can set that, and the setting outlives the process. So we only tell the user.

use rocprof_topology::Node;

const FIRST_TARGET: u32 = 110_000;

/// Returns a warning for the user, if that GPU needs a stable power state and is not in one.
pub(crate) fn warning(node: &Node) -> Option<String> {
    if node.properties.get("gfx_target_version") < FIRST_TARGET {
        return None;
    }
    let file = node.device_file("power_dpm_force_performance_level");
    let level = std::fs::read_to_string(&file).ok()?;
    let (level, architecture, file) = (level.trim(), node.architecture(), file.display());
    (!level.starts_with("profile_")).then(|| {
        format!(
            "the counters of {architecture} may read zero, since its performance level is {level}; \
             as root, write profile_standard to {file}"
        )
    })
}
