//! Adds the totals of one process to those of the run.
//!
//! Each process is read on its own, on any thread. The results are merged on one thread, in the
//! order of the processes, so the answers are the same on any number of cores.

use crate::RunTotals;
use crate::scan::{Hints, ProcessTotals, ScanContext};
use rocprof_trace::{Keep, Process};
use std::cmp::Reverse;

impl RunTotals {
    pub(crate) fn merge(&mut self, own: ProcessTotals, process: &Process, context: &ScanContext) {
        let ProcessTotals {
            info,
            unfinished,
            losses,
            warnings,
            lacks_gpu_times,
            has_totals_of_tasks,
            rows,
            ranges,
            steps,
            resources,
            lines,
            gpus,
            gaps,
            latency,
            latency_when_idle,
            openmp,
            budget,
            communication,
            shifts,
            samples,
        } = own;
        let (metadata, origin) = (&process.metadata, context.view_of(process));
        let ids = &self.rows.merge(rows, origin, context.symbols);
        self.ranges.merge(ranges);
        self.steps.merge(steps);
        self.resources.merge(resources, ids);
        self.lines.merge(lines, ids, &self.rows, context.symbols);
        self.openmp.merge(openmp, ids);
        self.budget.merge(budget, ids);
        self.communication.merge(communication);
        self.latency.merge(&latency);
        self.shifts.merge(shifts);
        self.samples.merge(samples, context.top);
        self.overhead.add(&process.catalog.waits);
        self.overhead.serialized_kernels |= crate::budget::is_serialized(process);

        self.status.add(origin, info.records, unfinished, losses);
        self.status.warnings.extend(warnings);
        self.lacks_gpu_times |= lacks_gpu_times;
        self.lacks_earlier_events |= metadata.earlier_events > 0 && metadata.keeps != Keep::Totals;
        self.has_totals_of_tasks |= has_totals_of_tasks;
        if info.missing_kernels == 0 {
            self.gpus.extend(gpus);
            self.latency_when_idle.merge(&latency_when_idle);
            let least_gap = self.least_gap(context);
            self.gaps.extend(gaps.into_iter().filter(|gap| gap.length_ns > least_gap));
            self.gaps.sort_by_key(|gap| (Reverse(gap.length_ns), gap.start_ns));
            self.gaps.truncate(context.max_gaps());
        }
        self.processes.push(info);
        *context.hints.lock() =
            Hints { least_gap: self.least_gap(context), step: self.steps.hint() };
    }

    /// Returns the length that a further gap must exceed to be among the longest.
    fn least_gap(&self, context: &ScanContext) -> u64 {
        self.gaps.get(context.max_gaps() - 1).map_or(0, |gap| gap.length_ns)
    }
}
