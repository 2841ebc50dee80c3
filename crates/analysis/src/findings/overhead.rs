//! Findings about the profiler's own effect on the run.

use crate::answers::{Answers, Finding, share};
use rocprof_trace::text::time;

/// Describes the waits for room in a ring. The other waits come at the program's start and end, or
/// when it asks for a flush.
pub(super) fn full_rings(answers: &Answers) -> Option<Finding> {
    let (waited, elapsed) = (answers.overhead.full_ring_ns, answers.elapsed_ns);
    Some(Finding {
        topic: "overhead",
        share: share(waited, elapsed)?.min(1.0),
        text: format!(
            "Threads waited {} for the profiler in a run of {}.",
            time(waited),
            time(elapsed)
        ),
        saving_ns: waited.min(elapsed),
        advice: "Trace fewer operations to see the program as it is.".into(),
    })
}
