//! Builds the tables of an analysis, in the order in which they are shown.

mod budget;
mod communication;
mod counters;
mod gpu;
mod kernels;
mod lines;
mod memory;
mod openmp;
mod operators;
mod ranges;
mod ranks;
mod rows;
mod samples;
mod steps;

use crate::table::Cell::{self, Count, Time};
use crate::table::ReportTable;
use rocprof_analysis::answers::{Answers, Times};
use rocprof_analysis::{Layout, Section};
use rocprof_trace::text::printable;

const TIMES: [&str; 6] = ["count", "total", "mean", "median", "p99", "max"];

fn cells_of(times: &Times) -> Vec<Cell> {
    let [median, p99] = [times.median_ns, times.p99_ns].map(Cell::time);
    vec![
        Count(times.count),
        Time(times.total_ns),
        Time(times.mean_ns),
        median,
        p99,
        Time(times.max_ns),
    ]
}

/// Returns a name with a word for what it is, for a table that mixes rows of several sections.
pub(crate) fn qualified(section: Section, name: &str) -> String {
    match section {
        Section::Kernels => format!("kernel {name}"),
        Section::Ranges | Section::ProcessRanges => format!("range {name}"),
        _ => name.to_owned(),
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ReportTables<'a> {
    pub(crate) answers: &'a Answers,
    pub(crate) layout: Layout,
}

impl ReportTables<'_> {
    pub(crate) fn all(self) -> Vec<ReportTable> {
        let sections = |is_here: fn(Section) -> bool| {
            let here = self.answers.sections.iter().filter(move |(section, _)| is_here(**section));
            here.map(move |(&section, listing)| self.listing(section, listing))
        };
        let mut tables = vec![self.gpus(), self.latency()];
        tables.extend(self.answers.communication.iter().flat_map(|it| self.communication(it)));
        tables.extend(self.answers.ranks.iter().map(|ranks| self.ranks(ranks)));
        tables.extend(sections(|section| section == Section::Kernels));
        tables.extend([self.gpu_lines(), self.gpu_operators()]);
        tables.extend([self.kernel_resources(), self.graphs(), self.rates(), self.counters()]);
        tables.extend(sections(|section| section == Section::Copies));
        tables.extend([self.host_copies(), self.agent_memory(), self.range_memory()]);
        tables.extend(self.steps());
        tables.push(self.tree());
        tables.extend(sections(|section| (Section::Ranges..=Section::Regions).contains(&section)));
        tables.extend([self.regions(), self.barriers(), self.locks()]);
        tables.extend(sections(|section| section > Section::Regions));
        tables.push(self.call_lines());
        tables.extend(self.samples());
        tables.retain(|table| !table.lines.is_empty());
        tables
    }

    fn gpu_name(self, process: usize, gpu: &str) -> String {
        let name = match &self.answers.processes[..] {
            [_] => gpu.to_owned(),
            all => format!("{gpu} of {}", all[process].label()),
        };
        printable(&name, self.layout.name_chars)
    }
}
