//! Draws a bar for every process, from its first event to its last, on the timeline's axis.

use super::{portion, process_name};
use maud::{Markup, html};
use rocprof_analysis::answers::Answers;
use rocprof_analysis::overview::Overview;
use rocprof_trace::text::time;

const ROW_PIXELS: usize = 12;
const MAX_PIXELS: usize = 240;
/// With more processes, neighbours share a row, which shows the one that ended last.
const MAX_ROWS: usize = 1024;

pub(super) fn chart(answers: &Answers, overview: &Overview) -> Markup {
    let neighbours = answers.processes.chunks(answers.processes.len().div_ceil(MAX_ROWS));
    let processes: Vec<_> =
        neighbours.filter_map(|some| some.iter().max_by_key(|process| process.end_ns)).collect();
    let last = processes.iter().map(|process| process.end_ns).max();
    let rows = processes.len() as u64;
    let pixels = MAX_PIXELS.min(ROW_PIXELS * processes.len());
    // Thin rows leave no room between them.
    let height = portion(if pixels / processes.len() < 4 { 6 } else { 5 }, 6 * rows);
    html! {
        span.label { @if answers.ranks.is_some() { "all ranks" } @else { "all processes" } }
        svg.processes height=(pixels) role="img" aria-label="when each process ran" {
            @for (row, process) in (0..).zip(processes) {
                @let length = process.end_ns.saturating_sub(process.start_ns);
                rect class=(if Some(process.end_ns) == last { "wait" } else { "call" })
                    x=(portion(process.start_ns.saturating_sub(overview.start_ns), overview.length_ns))
                    width=(portion(length, overview.length_ns)) y=(portion(row, rows)) height=(height) {
                    title { (process_name(process)) ": " (time(length)) }
                }
            }
        }
    }
}
