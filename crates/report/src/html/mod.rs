//! Shows an analysis as one page that needs no other file and no network.
//!
//! All of it is markup, which maud escapes. The script sorts and filters the tables, and draws the
//! timeline's events from packed data. None of the trace's text is ever in it.

mod flame;
mod heat_map;
mod ranks;
mod roofline;
mod samples;
mod table;
mod tiles;
mod timeline;
mod tracks;

use crate::table::{BarColor, Cell};
use crate::tables::ReportTables;
use crate::text::passes;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use rocprof_analysis::Layout;
use rocprof_analysis::answers::{Answers, ProcessInfo};
use rocprof_analysis::overview::Overview;
use rocprof_trace::text::{counted, grouped, printable, time};
use std::collections::BTreeSet;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(include_str!("page.js"), include_str!("tracks.js"));
/// The timeline gets what the rest of the page leaves of this.
const MAX_PAGE_BYTES: usize = 20_000_000;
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

fn process_name(process: &ProcessInfo) -> String {
    printable(&format!("{} on {}", process.label(), process.host), 200)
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
pub fn page(answers: &Answers, mut overview: Overview, layout: Layout) -> String {
    let room = MAX_PAGE_BYTES.saturating_sub(page_with(answers, &overview, layout, "").len());
    let tracks = tracks::pack(&mut overview.tracks, answers, room);
    page_with(answers, &overview, layout, &tracks)
}

fn page_with(answers: &Answers, overview: &Overview, layout: Layout, tracks: &str) -> String {
    let (roofline, heat_map) = (roofline::section(answers), heat_map::section(answers));
    let sampled_stacks = samples::sections(answers);
    let launch_stacks = (answers.launch_stacks.total_ns() > 0).then(|| {
        let help = "A box is as wide as the GPU time of the work that was launched under it.";
        flame::section("launch-stacks", "GPU time by launch stack", help, &answers.launch_stacks)
    });
    let tables = ReportTables { answers, layout }.all();
    let budget = answers.budget.is_known().then(|| ReportTables { answers, layout }.budget());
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
                    @if budget.is_some() { a href={ "#table-" (tables.len()) } { "Wall time" } }
                    a href="#findings" { "What stands out" }
                    @if !overview.strips.is_empty() { a href="#timeline" { "Timeline" } }
                    @if launch_stacks.is_some() { a href="#launch-stacks" { "Launch stacks" } }
                    @if heat_map.is_some() { a href="#heat-map" { "Heat map" } }
                    @for (id, title, _) in &sampled_stacks { a href={ "#" (id) } { (title) } }
                    @if roofline.is_some() { a href="#roofline" { "Roofline" } }
                    @for (index, table) in tables.iter().enumerate() {
                        a href={ "#table-" (index) } { (table.title.split(',').next().unwrap_or("")) }
                    }
                    a href="#trace" { "The trace" }
                }
                main {
                    header { h1 { (title) } p { (subtitle) } }
                    (tiles::tiles(answers))
                    @for remark in remarks(true) { p.warning { (remark.text) } }
                    @for account in &answers.accounts { pre.warning { (account) } }
                    @if let Some(budget) = &budget { (table::section(budget, tables.len())) }
                    section #findings {
                        h2 { "What stands out" }
                        ol {
                            @for finding in &answers.findings {
                                li { (finding.text) p.help { "A fix could save up to " b { (time(finding.saving_ns)) } ". " (finding.advice) } }
                            }
                        }
                        @if answers.status.records == 0 {
                            p.help { "There are no records. The end of this page says which runtimes were seen." }
                        } @else if answers.findings.is_empty() {
                            p.help { "Nothing is known that a fix could save a tenth of the time on." }
                        }
                    }
                    @if !overview.strips.is_empty() { (timeline::section(answers, overview, tracks)) }
                    @if let Some(launch_stacks) = launch_stacks { (launch_stacks) }
                    @if let Some(heat_map) = heat_map { (heat_map) }
                    @for (.., section) in &sampled_stacks { (section) }
                    @if let Some(roofline) = roofline { (roofline) }
                    @for (index, table) in tables.iter().enumerate() { (table::section(table, index)) }
                    section #trace {
                        h2 { "The trace" }
                        ul {
                            @for line in crate::run::lines(&answers.run) { li { (line) } }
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
