//! Findings about memory.

use super::short;
use crate::answers::{Answers, Finding, NO_RANGE, share, sum};
use rocprof_trace::text::{bytes, counted};

/// Smaller growth is not worth a sentence, and neither is less than a hundredth of the peak.
const LEAST_GROWTH_BYTES: u64 = 16 << 20;

/// Finds GPU memory that still grows when the run ends. That matters even if it costs no time, since
/// a longer run would fail.
pub(super) fn growth(answers: &Answers) -> Option<Finding> {
    let (memory, worst) = (&answers.memory, answers.memory.ranges.rows.first()?);
    let gpus = || memory.agents.iter().filter(|agent| agent.is_gpu);
    let (growth, unfreed) = (worst.growth_bytes?, worst.unfreed_bytes?);
    let peak = sum(gpus().filter_map(|gpu| gpu.peak_bytes));
    if growth < LEAST_GROWTH_BYTES.max(peak / 100) {
        return None;
    }
    let place =
        if worst.name == NO_RANGE { String::new() } else { format!(" in {}", short(&worst.name)) };
    let (amount, count) =
        (bytes(unfreed as f64, 2), counted(worst.unfreed_allocations?, "allocation"));
    Some(Finding {
        topic: "memory_growth",
        share: share(unfreed, peak)?,
        text: format!("GPU memory grows until the end: {amount} from {count}{place} is never freed."),
        saving_ns: worst.growth_ns / gpus().count() as u64,
        advice: "Free it, or allocate it once and use it again. A longer run may exhaust the GPU's memory.".into(),
    })
}
