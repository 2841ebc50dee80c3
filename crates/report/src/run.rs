//! Writes the lines that say when a run was, and on which cores and GPUs.

use rocprof_analysis::answers::{GpuIdentity, RunInfo};
use rocprof_trace::text::{counted, date, printable};

const NAME_CHARS: usize = 100;
const MAX_GPUS: usize = 8;

fn line_of_run(run: &RunInfo) -> String {
    let which = match run.number {
        _ if run.of == 1 => "run".to_owned(),
        Some(number) => format!("run {number} of {}", run.of),
        None => format!("all {} runs, summed", run.of),
    };
    let counts =
        [(run.ranks, "rank"), (Some(run.hosts).filter(|&it| it > 1), "host"), (run.cores, "core")];
    let counts = counts.into_iter().filter_map(|(count, noun)| Some(counted(count?, noun)));
    format!("{which}: {}", Vec::from_iter([date(run.began)].into_iter().chain(counts)).join(", "))
}

fn line_of_gpu(gpu: &GpuIdentity, run: &RunInfo) -> String {
    let users = match &gpu.ranks[..] {
        [] => String::new(),
        [rank] => format!(" of rank {rank}"),
        [first, others @ ..] => {
            let how = if gpu.shared_ns.is_some() { "shared with" } else { "and in turn of" };
            format!(" of rank {first}, {how} {}", counted(others.len() as u64, "other"))
        }
    };
    let host = (run.hosts > 1).then_some(&gpu.host);
    let facts =
        [Some(&gpu.product), Some(&gpu.architecture), host, gpu.pci.as_ref(), gpu.uuid.as_ref()];
    let facts = facts.into_iter().flatten().filter(|fact| !fact.is_empty());
    let facts = Vec::from_iter(facts.map(|fact| printable(fact, NAME_CHARS))).join(", ");
    format!("{}{users}: {facts}", printable(&gpu.name, NAME_CHARS))
}

/// Returns a line for the run, and one for each GPU that it used. If the trace does not say which
/// those are, all that it could see are listed.
pub(crate) fn lines(run: &RunInfo) -> Vec<String> {
    let is_used = |gpu: &GpuIdentity| !gpu.processes.is_empty();
    let knows_use = run.gpus.iter().any(is_used);
    let gpus: Vec<_> = run.gpus.iter().filter(|gpu| is_used(gpu) || !knows_use).collect();
    let rest = gpus.len().checked_sub(MAX_GPUS).filter(|&rest| rest > 0);
    let rest =
        rest.map(|rest| format!("and {}, which --json lists", counted(rest as u64, "more GPU")));
    let gpus = gpus.iter().take(MAX_GPUS).map(|gpu| line_of_gpu(gpu, run));
    [line_of_run(run)].into_iter().chain(gpus).chain(rest).collect()
}
