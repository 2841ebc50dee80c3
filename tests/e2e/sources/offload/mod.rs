//! OpenMP target regions, and the GPU work under them.

mod connection;
mod other_tools;
mod regions;

use crate::harness::*;
use std::collections::HashMap;

const LLVM_LIBRARIES: &str = "/usr/lib/llvm-19/lib";
/// What `omp_offload` does on each of two GPUs.
const REGIONS: usize = 2 * 23;
const SUBMITS: usize = 2 * 18;

fn on_two_gpus(program: &str, rocm: u32) -> Job {
    Job::new(program).rocm(rocm).env("SIMGPU_DEVICES", 2)
}

fn signed(event: &Event, argument: &str) -> i64 {
    event.args[argument].as_i64().unwrap()
}

fn range_of(event: &Event) -> Option<&str> {
    event.args.get("range").and_then(|range| range.as_str())
}

/// Holds the records of the program's threads by ID, to find each record's parent.
struct Ancestry<'a>(HashMap<u64, &'a Event>);

impl<'a> Ancestry<'a> {
    fn of(timeline: &'a Timeline) -> Self {
        let events = ["marker", "ompt", "hsa"].map(|kind| timeline.of_kind(kind)).concat();
        let by_id: HashMap<_, _> =
            events.iter().map(|&event| (event.correlation_id(), event)).collect();
        assert_eq!(by_id.len(), events.len());
        Self(by_id)
    }

    /// Returns the record whose ID an event shares, or else its ancestor.
    fn parent(&self, event: &Event) -> Option<&'a Event> {
        let sharer = self.0.get(&event.correlation_id()).filter(|other| other.cat != event.cat);
        sharer.or_else(|| self.0.get(&event.args.get("ancestor_id")?.as_u64()?)).copied()
    }

    /// Returns the construct that GPU work is under, and whether an HSA call lies between them.
    fn cause(&self, work: &Event) -> (&'a Event, bool) {
        let parent = self.parent(work).unwrap();
        if parent.cat == "hsa" { (self.parent(parent).unwrap(), true) } else { (parent, false) }
    }
}

/// Compares the launches and transfers of `omp_offload` with the simulator's log.
fn assert_connected(run: &Run, has_hsa_calls: bool) {
    let (timeline, truth) = (run.timeline(), run.truth());
    timeline.assert_nested();
    assert_eq!(timeline.dropped(), 0);
    let ancestry = Ancestry::of(&timeline);
    let under = |work: &Event, operation: &str| {
        let (cause, has_call) = ancestry.cause(work);
        assert_eq!(has_call, has_hsa_calls, "{work:?}");
        cause.name.starts_with(operation).then_some(cause)
    };

    let mut launches = Vec::new();
    for kernel in timeline.of_kind("kernel") {
        let submit = under(kernel, "omp_target_submit").unwrap();
        let region = ancestry.parent(submit).unwrap();
        assert!(region.name.starts_with("omp_target (target"), "{region:?}");
        let (teams, range) = match &kernel.name {
            name if name.contains("_blocking_") => (4, Some("blocking")),
            name if name.contains("_deferred_") => (8, Some("deferred")),
            _ => (2, None),
        };
        assert_eq!((range_of(kernel), range_of(region)), (range, range));
        assert_eq!(submit.number("requested_teams"), teams);
        assert_eq!(submit.number("device"), region.number("device"));
        launches.push((submit.number("device"), kernel.name.trim_end_matches(".kd"), teams));
    }
    let mut true_launches: Vec<_> = (truth.iter().filter(|work| work.is_programs_kernel()))
        .map(|kernel| (kernel.device, &*kernel.kernel, kernel.grid[0] / kernel.workgroup[0]))
        .collect();
    launches.sort();
    true_launches.sort();
    assert_eq!(launches, true_launches);
    assert_eq!([launches.len(), timeline.named("omp_target_submit").len()], [SUBMITS; 2]);

    let mut transfers = Vec::new();
    for copy in timeline.of_kind("copy") {
        let Some(transfer) = under(copy, "omp_target_data_op (transfer") else { continue };
        assert_eq!(transfer.number("bytes"), copy.number("bytes"));
        let region = ancestry.parent(transfer).unwrap();
        assert_eq!(range_of(copy), range_of(region).or(Some("by hand")));
        let ends = ["src_device", "dst_device"].map(|end| signed(transfer, end));
        // The CPU is agent 0.
        assert_eq!(["src_agent", "dst_agent"].map(|end| signed(copy, end) - 1), ends, "{copy:?}");
        transfers.push((ends, transfer.number("bytes")));
    }
    // The rest are libomptarget's own, as it loads an image.
    let is_programs = |work: &&Truth| work.kind == "copy" && work.bytes >= 4096;
    let mut true_transfers: Vec<_> = (truth.iter().filter(is_programs))
        .map(|copy| ([copy.src_device, copy.dst_device], copy.bytes))
        .collect();
    transfers.sort();
    true_transfers.sort();
    assert_eq!((transfers.len(), &transfers), (2 * 7, &true_transfers));
}
