//! Tells which of a live or dead process's open OpenMP scopes are true waits.
//!
//! libomp reports the end of a worker's last barrier only when the next region wakes that worker.
//! So between regions every worker looks stuck in a barrier, as the helper team always does.

use rocprof_record::CorrelationId;
use rocprof_trace::Event;
use rustc_hash::FxHashSet;

const IMPLICIT_TASK: &str = "omp_implicit_task";
const WAIT: &str = "omp_sync_region_wait";

pub(crate) struct OpenScopes {
    /// The program's regions that have not ended.
    running: FxHashSet<CorrelationId>,
}

fn is(event: &Event, name: &str) -> bool {
    event.operation.name == name
}

impl OpenScopes {
    /// Takes the open spans of all threads. `is_of_helpers` judges a masked construct.
    pub(crate) fn new(open: &[&Event], mut is_of_helpers: impl FnMut(&Event) -> bool) -> Self {
        let masked = open.iter().filter(|event| is(event, "omp_masked") && is_of_helpers(event));
        let helpers: Vec<_> = masked.map(|event| event.record.tid()).collect();
        let region_led_by = |event: &&Event| {
            let index = event.operation.field("thread_index").map(|it| it.value(&event.record));
            match &*event.operation.name {
                _ if helpers.contains(&event.record.tid()) => None,
                "omp_parallel" => Some(event.record.id()),
                IMPLICIT_TASK if index == Some(0) => Some(event.record.ancestor()),
                _ => None,
            }
        };
        Self { running: open.iter().filter_map(region_led_by).collect() }
    }

    /// Removes from one thread's spans, which are outermost first, the scopes of a region that is
    /// over or is the helper team's, and each wait in which the thread runs a task.
    pub(crate) fn remove_false_waits(&self, stack: &mut Vec<&Event>) {
        let is_over = |event: &&Event| {
            is(event, IMPLICIT_TASK) && !self.running.contains(&event.record.ancestor())
        };
        let is_in_ended_region = stack.iter().any(is_over);
        let tasks = stack.iter().rposition(|event| is(event, "omp_task"));
        let mut index = 0;
        stack.retain(|event| {
            let is_around_task = tasks.is_some_and(|task| index < task);
            let is_outside_task = is_around_task || tasks.is_none();
            index += 1;
            match &*event.operation.name {
                WAIT if is_around_task => false,
                WAIT | IMPLICIT_TASK | "omp_parallel" | "omp_masked" | "omp_sync_region" => {
                    !(is_in_ended_region && is_outside_task)
                }
                _ => true,
            }
        });
    }
}
