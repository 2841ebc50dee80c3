//! Adds the spans of a process's threads to the rows, to OpenMP's figures and to the budget.

use super::ProcessScan;
use super::plan::{Role, ScanPlan, is_barrier};
use super::span::{Span, innermost_first};
use crate::Section;
use crate::budget::HostSpan;
use crate::openmp::Scope;
use crate::rows::{RowId, Site};
use rocprof_record::Nanos;
use rocprof_trace::Event;

impl ProcessScan<'_, '_> {
    #[inline(always)]
    pub(super) fn add_span(&mut self, event: &Event, plan: &ScanPlan) {
        let (record, span) = (&event.record, self.clock.span(event));
        self.host_ticks.add(event.chunk_offset(), span.start, span.end);
        let is_finished = !event.is_unfinished();
        let mut is_counted = is_finished || matches!(plan.role, Role::Range);
        self.unfinished += u64::from(!is_counted);
        let Some(site) = plan.site(event.operation, record) else {
            return self.add_span_without_row(event, plan, span);
        };
        let (row, nanos) = (self.sites.row(site), self.clock.nanos(span.ticks()));
        match plan.role {
            Role::Wait { barriers } => {
                let is_barrier = is_barrier(barriers, record);
                let has_site = site.site != 0 && !self.sites.rows[row].is_in_runtime;
                let scope = Scope::Wait { row, is_barrier, has_site, is_finished };
                return self.add_scope(span, scope, is_finished);
            }
            Role::Memory => self.resources.add_allocation(event, &mut self.sites),
            Role::Mpi => self.add_mpi_call(event, row),
            Role::Task => self.add_scope(span, Scope::Task, is_finished),
            Role::Acquire { lock } if is_finished => {
                let thread = self.threads.at(span.tid);
                self.openmp.acquire(thread, lock.value(record), row, &span, nanos);
            }
            Role::Masked if self.sites.rows[row].is_in_runtime => {
                return self.threads.at(span.tid).leads_helpers = true;
            }
            Role::Region if !is_finished => self.open_regions.push((span, row)),
            Role::Region => is_counted = self.add_region(&span, row, event.times()),
            _ => {}
        }
        if is_counted {
            self.sites.rows.add(row, nanos);
            self.add_to_line(event, plan, row, nanos);
        }
        if plan.explains_idle_time && self.has_gpus {
            self.sweep_span(event, row);
        }
    }

    #[inline(always)]
    fn add_span_without_row(&mut self, event: &Event, plan: &ScanPlan, span: Span) {
        let record = &event.record;
        match plan.role {
            Role::Member { region: operation, team_size, thread_index } => {
                let (section, site) = (Section::Regions, record.arg(0));
                let scope = Scope::Member {
                    region: self.sites.row(Site { operation, section, variant: 0, site }),
                    team_size: team_size.value(record) as u32,
                    is_primary: thread_index.value(record) == 0,
                };
                self.add_scope(span, scope, !event.is_unfinished());
            }
            Role::Release { lock } => {
                let thread = self.threads.at(span.tid);
                self.openmp.release(thread, lock.value(record), span.end, &self.clock);
            }
            _ => {}
        }
    }

    /// Adds an MPI call to the budget, if it communicates or waits.
    #[inline(never)]
    fn add_mpi_call(&mut self, event: &Event, row: RowId) {
        if self.is_communication(event) {
            self.regions.add_communication(event.times().map(|moment| moment.0), &self.collected);
            self.mpi_rows.insert(row);
        }
    }

    /// Adds a parallel region to the budget. Returns false if it is that of libomp's helper team.
    #[inline]
    fn add_region(&mut self, span: &Span, row: RowId, times: [Nanos; 2]) -> bool {
        let is_programs = !self.threads.at(span.tid).leads_helpers;
        if is_programs {
            self.regions.add(row, times.map(|moment| moment.0), &self.collected);
        }
        is_programs
    }

    #[inline(always)]
    fn add_scope(&mut self, span: Span, scope: Scope, is_in_order: bool) {
        if is_in_order {
            self.openmp.add(self.threads.at(span.tid), &span, scope, &self.clock, self.sites.rows);
        } else {
            self.open_scopes.push((span, scope));
        }
    }

    /// Adds the unfinished scopes and regions, which the reader gives in the order of their starts.
    pub(super) fn add_open_scopes(&mut self) {
        for (span, scope) in innermost_first(std::mem::take(&mut self.open_scopes)) {
            self.add_scope(span, scope, true);
        }
        for (span, row) in std::mem::take(&mut self.open_regions) {
            self.add_region(&span, row, [span.start, span.end].map(|at| self.clock.moment(at)));
        }
    }

    /// Offers a span as a cause of the GPUs' idle time.
    #[inline(always)]
    fn sweep_span(&mut self, event: &Event, row: RowId) {
        let (record, [Nanos(start), Nanos(end)]) = (&event.record, event.times());
        let span = HostSpan { tid: record.tid().0, row, ancestor: record.ancestor().0, start, end };
        if event.is_unfinished() {
            self.sweep.usage.together.causes.add_unfinished(span);
        } else {
            self.sweep.add_span(span);
        }
    }

    /// Adds to the sweep exactly what the first pass added of an event.
    pub(super) fn sweep_again(&mut self, event: &Event, plan: &ScanPlan) {
        if !plan.explains_idle_time {
            self.sweep_work(event, plan);
        } else if self.has_gpus
            && let Some(site) = plan.site(event.operation, &event.record)
        {
            let row = self.sites.row(site);
            self.sweep_span(event, row);
        }
    }
}
