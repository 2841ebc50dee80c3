//! Finds the processes that ran the same program in different passes, each with other counters.

use crate::counters::ProcessCounters;
use rocprof_trace::Process;
use std::collections::BTreeMap;

/// The launcher's directories for a pass, which are rocprofv3's.
const DIRECTORIES: [&str; 2] = ["pass_", "pmc_"];

/// Returns the pass of a process that counted nothing, whose trace therefore does not record it.
fn pass_in_path(process: &Process) -> Option<u32> {
    process.path.parent()?.iter().rev().find_map(|name| {
        DIRECTORIES.iter().find_map(|prefix| name.to_str()?.strip_prefix(prefix)?.parse().ok())
    })
}

/// Marks the repeats of each process. Processes match by rank and program, and where a pass has
/// several such, by the order in which they began.
pub(crate) fn match_up(processes: &[Process], parts: &mut [ProcessCounters]) {
    let mut counted: Vec<usize> = (0..parts.len()).filter(|&index| parts[index].pass > 0).collect();
    let began = |index: usize| processes[index].catalog.timeline.first().map(|first| first.nanos);
    counted.sort_by_key(|&index| (parts[index].pass, began(index)));
    let Some(lowest_pass) = counted.first().map(|&index| parts[index].pass) else { return };

    let (mut alike, mut firsts, mut first_passes) =
        (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for index in counted {
        let (metadata, pass) = (&processes[index].metadata, parts[index].pass);
        let ordinal: &mut usize =
            alike.entry((metadata.rank, &metadata.program, pass)).or_default();
        *ordinal += 1;
        let first = *firsts.entry((metadata.rank, &metadata.program, *ordinal)).or_insert(index);
        if first != index {
            parts[first].repeats.push(index);
            parts[index].is_repeat = true;
        }
        first_passes.entry(metadata.rank).or_insert(pass);
    }
    for (process, part) in processes.iter().zip(parts).filter(|(_, part)| part.uses.is_empty()) {
        let first_pass = *first_passes.get(&process.metadata.rank).unwrap_or(&lowest_pass);
        part.pass = pass_in_path(process).unwrap_or(0);
        part.is_repeat = part.pass > 0 && part.pass != first_pass;
    }
}
