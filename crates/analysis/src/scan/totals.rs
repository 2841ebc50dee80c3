//! Adds what a trace has only the totals of.

use super::ProcessScan;
use super::plan::{Role, ScanPlans};
use crate::answers::sum;
use rocprof_record::Shape;

impl ProcessScan<'_, '_> {
    /// Adds the stored totals, which a trace has in place of events that it did not keep. Returns
    /// whether they have tasks, whose time cannot be taken out of the waits that ran them.
    pub(super) fn add_totals(&mut self, plans: &ScanPlans) -> bool {
        let (process, mut has_tasks) = (self.process, false);
        let mut of_runtime = Vec::new();
        for tally in &process.catalog.totals {
            let Some(operation) = process.metadata.operations.get(tally.op) else { continue };
            let (plan, totals) = (plans.of(operation), tally.durations);
            self.records = sum([self.records, totals.count, totals.unfinished]);
            self.unfinished = sum([self.unfinished, totals.unfinished]);
            has_tasks |= matches!(plan.role, Role::Task);
            let Some(site) = plan.site_of(operation, tally.variant, tally.site) else { continue };
            let scale = if operation.shape == Shape::Gpu { 1.0 } else { self.clock.nanos_per_tick };
            let (row, totals) = (self.sites.row_with_shared_name(site), totals.scaled(scale));
            let may_be_helpers =
                matches!(plan.role, Role::Masked | Role::Region | Role::Wait { .. });
            if may_be_helpers && self.sites.rows[row].is_in_runtime {
                of_runtime.push((plan.role, row, totals));
            } else {
                self.sites.rows.add_totals(row, totals);
            }
        }
        // Without a masked construct among them, they are the program's own, after tail calls.
        if !of_runtime.iter().any(|(role, ..)| matches!(role, Role::Masked)) {
            of_runtime
                .into_iter()
                .for_each(|(_, row, totals)| self.sites.rows.add_totals(row, totals));
        }
        let timeline = &self.process.catalog.timeline;
        if let Some((first, last)) = timeline.first().zip(timeline.last())
            && !process.catalog.totals.is_empty()
        {
            self.host_ticks.add(0, first.ticks.0, last.ticks.0);
        }
        has_tasks
    }
}
