//! Shows an analysis as one page that needs no other file and no network.
//!
//! All of it is markup, which maud escapes. The script only sorts, filters and follows the pointer,
//! and none of the trace's text is ever in it.

mod ranks;
mod table;
mod timeline;

use crate::table::{BarColor, Cell};
use crate::tables::ReportTables;
use crate::text::passes;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use rocprof_analysis::Layout;
use rocprof_analysis::answers::{Answers, sum};
use rocprof_analysis::overview::Overview;
use rocprof_trace::text::{counted, grouped, printable};
use std::collections::BTreeSet;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

impl BarColor {
    fn class(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Overlap => "overlap",
            Self::Copy => "copy",
            Self::Call => "call",
            Self::Range => "range",
            Self::Work => "work",
            Self::Wait => "wait",
            Self::Starved => "starved",
            Self::Idle => "idle",
        }
    }
}

fn legend(entries: &[(BarColor, &str)]) -> Markup {
    html! {
        p.legend { @for (color, meaning) in entries { span { i class=(color.class()) {} (meaning) } } }
    }
}

/// Returns `part` of `whole` as a CSS percentage.
fn portion(part: u64, whole: u64) -> String {
    format!("{:.3}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn tiles(answers: &Answers) -> Markup {
    let busy = sum(answers.gpus.iter().map(|gpu| gpu.busy_ns));
    let idle = sum(answers.gpus.iter().map(|gpu| gpu.idle_ns));
    let latency = answers.launch_latency.as_ref().and_then(|latency| latency.on_idle_gpu.median_ns);
    let (threads, elapsed) = (&answers.openmp, answers.elapsed_ns);
    let tiles = [
        ("elapsed", Cell::Time(elapsed)),
        ("GPU busy, while in use", Cell::share(busy, busy.saturating_add(idle))),
        ("median launch latency", Cell::time(latency)),
        ("barrier wait", Cell::share(threads.barrier_wait_ns, threads.thread_ns)),
        ("records", Cell::Count(answers.status.records)),
        ("dropped", Cell::Count(answers.status.losses.total())),
        (
            "waited for the profiler",
            Cell::time(Some(answers.overhead.total_ns).filter(|&it| it > 0)),
        ),
    ];
    html! {
        dl.tiles {
            @for (label, value) in tiles.iter().filter(|tile| !matches!(tile.1, Cell::Empty)) {
                div { dt { (label) } dd { (value.to_string()) } }
            }
        }
    }
}

/// Returns what ran, and where it ran.
fn title_and_subtitle(answers: &Answers) -> [String; 2] {
    let list = |names: BTreeSet<&str>, noun| match names.len() {
        ..=3 => printable(&Vec::from_iter(names).join(", "), 200),
        count => counted(count as u64, noun),
    };
    let processes = &answers.processes;
    let programs = list(processes.iter().map(|process| &*process.program).collect(), "program");
    let hosts = list(processes.iter().map(|process| &*process.host).collect(), "host");
    let who = match (&processes[..], &answers.ranks) {
        (_, Some(ranks)) => counted(ranks.count, "rank"),
        ([only], _) if only.rank.is_some() => only.label(),
        ([only], _) => format!("pid {}", only.pid),
        (all, _) => format!("{} processes", grouped(all.len() as u64)),
    };
    [programs, format!("{who} on {hosts}")]
}

/// Returns the whole page.
pub fn page(answers: &Answers, overview: &Overview, layout: Layout) -> String {
    let tables = ReportTables { answers, layout }.all();
    let ([title, subtitle], remarks) = (title_and_subtitle(answers), answers.status.remarks());
    let remarks = |are_warnings| remarks.iter().filter(move |it| it.is_warning == are_warnings);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) " · rocprof-rs" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                nav {
                    b { "rocprof-rs" }
                    input #filter type="search" placeholder="Filter by name" aria-label="Filter by name" hidden;
                    a href="#findings" { "What stands out" }
                    @if !overview.strips.is_empty() { a href="#timeline" { "Timeline" } }
                    @for (index, table) in tables.iter().enumerate() {
                        a href={ "#table-" (index) } { (table.title.split(',').next().unwrap_or("")) }
                    }
                    a href="#trace" { "The trace" }
                }
                main {
                    header { h1 { (title) } p { (subtitle) } }
                    (tiles(answers))
                    @for remark in remarks(true) { p.warning { (remark.text) } }
                    @for account in &answers.accounts { pre.warning { (account) } }
                    section #findings {
                        h2 { "What stands out" }
                        ul { @for finding in &answers.findings { li { (finding.text) } } }
                        @if answers.status.records == 0 {
                            p.help { "There are no records. The end of this page says which runtimes were seen." }
                        } @else if answers.findings.is_empty() {
                            p.help { "No idle GPU, wait or imbalance is known to take a tenth of the time." }
                        }
                    }
                    @if !overview.strips.is_empty() { (timeline::section(answers, overview)) }
                    @for (index, table) in tables.iter().enumerate() { (table::section(table, index)) }
                    section #trace {
                        h2 { "The trace" }
                        ul {
                            @for remark in remarks(false) { li { (remark.text) } }
                            @if let Some(passes) = passes(answers) { li { (passes) } }
                            li { "Medians and p99s are within " (Cell::Share(answers.quantile_error).to_string()) "." }
                        }
                    }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}
