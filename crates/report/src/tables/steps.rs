//! Builds the tables of a program's steps.

use super::{ReportTables, TIMES, cells_of, qualified};
use crate::table::Cell::{Label, Time};
use crate::table::{BarColor, ReportTable, TableRow};
use rocprof_analysis::answers::{Difference, SlowStep, Step, Steps, Times};
use rocprof_trace::text::{grouped, printable, time};

/// The longest name of a difference, since several share the line of one step.
const DIFFERENCE_CHARS: usize = 60;

impl ReportTables<'_> {
    pub(super) fn steps(self) -> Vec<ReportTable> {
        let tables = |steps| [self.phases(steps), self.slow_steps(steps), self.each_step(steps)];
        self.answers.steps.iter().flat_map(tables).collect()
    }

    fn phases(self, steps: &Steps) -> ReportTable {
        let line = |(name, times): (&str, Times)| TableRow {
            cells: cells_of(&times),
            name: name.into(),
            bar: vec![(BarColor::Range, times.total_ns)],
            ..TableRow::default()
        };
        let phases = [("warm-up", steps.warm_up), ("steady state", steps.steady)];
        ReportTable {
            title: format!("steps of range {}", printable(&steps.name, self.layout.name_chars)),
            help: "A step lasts until its GPU work has ended, and begins no earlier than the end of \
                   the previous step's. The warm-up is the slow steps at the start.",
            columns: TIMES.to_vec(),
            lines: phases.into_iter().filter(|phase| phase.1.count > 0).map(line).collect(),
            ..ReportTable::default()
        }
    }

    /// Names the process of a step, if several have steps.
    fn process_of(self, steps: &Steps, step: &Step) -> Option<String> {
        let label = || self.answers.processes[step.process].label();
        (steps.processes > 1).then(|| printable(&label(), self.layout.name_chars))
    }

    fn difference(self, difference: &Difference) -> String {
        let Difference { section, name, count, typical_count, extra_ns, .. } = difference;
        let name = printable(name, DIFFERENCE_CHARS.min(self.layout.name_chars));
        let counts = match typical_count.round() as u64 {
            typical if typical == *count => String::new(),
            0 => ", not in a typical step".to_owned(),
            typical => format!(", count {} against {}", grouped(*count), grouped(typical)),
        };
        format!("{} (+{}{counts})", qualified(*section, &name), time(*extra_ns))
    }

    fn slow_steps(self, steps: &Steps) -> ReportTable {
        let line = |slow: &SlowStep| {
            let mut differences = slow.differences.iter().map(|it| self.difference(it));
            let first = differences.next().unwrap_or("nothing that is traced".to_owned());
            let process = self.process_of(steps, &slow.step).map(|label| match slow.processes {
                1 => label,
                all => format!("{label} and {} more", grouped(all - 1)),
            });
            let process = process.map(|label| label + if slow.is_late { ", late" } else { "" });
            let notes = slow.is_warm_up.then(|| "warm-up".to_owned()).into_iter().chain(process);
            let rest = differences.collect::<Vec<_>>().join(", ");
            TableRow {
                cells: vec![Label(slow.step.number), Time(slow.step.time_ns), Time(slow.extra_ns)],
                name: notes.chain([first]).collect::<Vec<_>>().join(": "),
                detail: (!rest.is_empty()).then(|| format!("also {rest}")),
                bar: vec![
                    (BarColor::Range, slow.step.time_ns - slow.extra_ns),
                    (BarColor::Wait, slow.extra_ns),
                ],
                ..TableRow::default()
            }
        };
        ReportTable {
            title: "slowest steps, and what took longer in them".into(),
            help: "The extra time is that beyond the median step. Times are inclusive, so a kernel, \
                   the call that waits for it and the ranges around that may all have the same.",
            legend: &[(BarColor::Range, "median"), (BarColor::Wait, "extra")],
            columns: vec!["step", "time", "extra"],
            lines: steps.slowest.iter().take(self.layout.top).map(line).collect(),
            ..ReportTable::default()
        }
    }

    fn each_step(self, steps: &Steps) -> ReportTable {
        let has_gpu_time = steps.each.rows.iter().any(|step| step.gpu_ns > 0);
        let mut columns = vec!["step", "at", "time"];
        columns.extend(["host", "GPU"].into_iter().filter(|_| has_gpu_time));
        let line = |step: &Step| {
            let times = [step.start_ns, step.time_ns, step.host_ns, step.gpu_ns].map(Time);
            TableRow {
                cells: [Label(step.number)].into_iter().chain(times).take(columns.len()).collect(),
                name: self
                    .process_of(steps, step)
                    .map_or(String::new(), |it| format!("slowest on {it}")),
                bar: vec![(BarColor::Range, step.time_ns)],
                ..TableRow::default()
            }
        };
        let title = match (steps.each.rows.len(), steps.each.of) {
            (shown, all) if shown < all => format!("each step (first {shown} of {all})"),
            _ => "each step".to_owned(),
        };
        ReportTable {
            title,
            help: "The host's time is from the push to the pop. The GPU's is the sum of the kernels \
                   and copies that were launched meanwhile.",
            lines: steps.each.rows.iter().map(line).collect(),
            columns,
            ..ReportTable::default()
        }
    }
}
