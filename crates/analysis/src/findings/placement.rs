//! Findings about ranks that compete for a GPU or for cores.

use super::short;
use crate::answers::{Answers, Finding, share};
use rocprof_settings::Numbers;
use rocprof_trace::text::counted;

fn listed(ranks: &[u32]) -> String {
    short(&Numbers::of(ranks.iter().copied()).map(|ranks| ranks.to_string()).unwrap_or_default())
}

/// Returns the sentence about the other cases, of which there are one less than `cases`.
fn others(cases: usize, noun: &str) -> String {
    match cases {
        ..=1 => String::new(),
        _ => format!(" Other ranks share {}.", counted(cases as u64 - 1, noun)),
    }
}

fn finding(
    answers: &Answers,
    topic: &'static str,
    saving_ns: u64,
    [text, advice]: [String; 2],
) -> Option<Finding> {
    let saving_ns = saving_ns.min(answers.elapsed_ns);
    Some(Finding { topic, share: share(saving_ns, answers.elapsed_ns)?, text, saving_ns, advice })
}

pub(super) fn shared_gpu(answers: &Answers) -> Option<Finding> {
    let shared = || answers.run.gpus.iter().filter(|gpu| gpu.shared_ns.is_some());
    let worst = shared().max_by_key(|gpu| gpu.shared_ns)?;
    let on_host = answers.run.gpus.iter().filter(|gpu| gpu.host == worst.host);
    let unused = match on_host.filter(|gpu| gpu.ranks.is_empty()).count() {
        0 => String::new(),
        count => format!(", where no traced rank uses {}", counted(count as u64, "other GPU")),
    };
    let (ranks, host) = (listed(&worst.ranks), short(&worst.host));
    let (pci, others) =
        (worst.pci.as_deref().unwrap_or_default(), others(shared().count(), "more GPU"));
    let text = format!("Ranks {ranks} share the GPU at {pci} on {host}{unused}.{others}");
    let advice = "Give each rank a GPU of its own, with srun --gpus-per-task=1 or by setting \
                  ROCR_VISIBLE_DEVICES to its local rank.";
    finding(answers, "shared_gpu", worst.shared_ns?, [text, advice.to_owned()])
}

pub(super) fn shared_cores(answers: &Answers) -> Option<Finding> {
    let all = &answers.run.shared_cores;
    let worst = all.iter().max_by_key(|shared| shared.shared_ns)?;
    let text = format!(
        "Ranks {} share {} ({}) on {}, with {} threads in all.{}",
        listed(&worst.ranks),
        counted(worst.core_count, "core"),
        short(&worst.cores),
        short(&worst.host),
        worst.threads,
        others(all.len(), "more such set"),
    );
    let advice = "Give each thread a core of its own, with srun --cpus-per-task or mpirun --map-by \
                  slot:PE=N, or lower OMP_NUM_THREADS or the number of ranks.";
    finding(answers, "shared_cores", worst.shared_ns, [text, advice.to_owned()])
}
