//! Draws the headline figures of the program.

use crate::table::Cell;
use maud::{Markup, html};
use rocprof_analysis::Section;
use rocprof_analysis::answers::{Answers, Budget, Part, sum};

/// Returns the budget, unless the trace cannot tell where any of the time went.
fn known_budget(answers: &Answers) -> Option<&Budget> {
    Some(&answers.budget).filter(|budget| budget.is_known())
}

pub(super) fn tiles(answers: &Answers) -> Markup {
    let budget = known_budget(answers);
    let of_wall = |part| {
        budget.and_then(|budget| Some(Cell::share(budget.part(part)?.time_ns, budget.wall_ns)))
    };
    let (memory, threads) = (&answers.memory, &answers.openmp);
    let peak =
        memory.agents.iter().filter(|agent| agent.is_gpu).filter_map(|gpu| gpu.peak_bytes).max();
    let host_copies = [&memory.pageable_copies, &memory.pinned_copies].into_iter().flatten();
    let copied = sum(host_copies.map(|copies| copies.transfer.bytes));
    let tiles = [
        budget.map_or(("elapsed", Some(Cell::Time(answers.elapsed_ns))), |budget| {
            ("wall time", Some(Cell::Time(budget.wall_ns)))
        }),
        (
            "median step",
            answers.steps.as_ref().and_then(|steps| steps.steady.median_ns).map(Cell::Time),
        ),
        ("GPU busy", of_wall(Part::GpuBusy)),
        ("in parallel regions", of_wall(Part::OpenmpParallel)),
        ("communication", of_wall(Part::Communication)),
        (
            "barrier wait",
            (threads.thread_ns > 0)
                .then(|| Cell::share(threads.barrier_wait_ns, threads.thread_ns)),
        ),
        (
            "kernels run",
            answers.sections.get(&Section::Kernels).map(|kernels| Cell::Count(kernels.count)),
        ),
        ("copied to and from the host", (copied > 0).then_some(Cell::Bytes(copied))),
        ("peak GPU memory", peak.map(Cell::Bytes)),
    ];
    html! {
        dl.tiles {
            @for (label, value) in tiles {
                @if let Some(value) = value { div { dt { (label) } dd { (value.to_string()) } } }
            }
        }
    }
}
