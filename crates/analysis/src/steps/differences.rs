//! Finds which kernels, calls and ranges took more time in a few slow steps than in typical ones.

use super::timer::TimedStep;
use crate::Section;
use crate::answers::{Difference, sum};
use crate::rows::{RowId, Rows, Sites};
use crate::scan::plan::ScanPlans;
use rocprof_record::{Kind, Nanos, TextId, Tid};
use rocprof_trace::{Event, Process, SiteTotal, StepTotals};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The most differences that are listed for a step.
const MAX_DIFFERENCES: usize = 5;
/// A difference is listed if it has one part in this many of the step's extra time.
const LEAST_PART: u64 = 10;

/// The count and the time of each row.
type Contents = FxHashMap<RowId, [u64; 2]>;

pub(super) struct StepContents {
    name: TextId,
    thread: Option<Tid>,
    /// The steps in the order of time, each with its index into `contents`.
    steps: Vec<(TimedStep, usize)>,
    /// The contents of each slow step, and last the sum over the typical steps.
    contents: Vec<Contents>,
    typical_steps: u64,
}

impl StepContents {
    pub(super) fn new(
        (name, thread): (TextId, Option<Tid>),
        slow: &[TimedStep],
        typical: &[TimedStep],
    ) -> Self {
        let typical_ones = typical.iter().map(|&step| (step, slow.len()));
        let mut steps: Vec<_> = slow.iter().copied().zip(0..).chain(typical_ones).collect();
        steps.sort_by_key(|(step, _)| step.push);
        let contents = vec![Contents::default(); slow.len() + 1];
        Self { name, thread, steps, contents, typical_steps: typical.len().max(1) as u64 }
    }

    /// Adds an event that is in one of the steps. Of other threads, only GPU work and HIP calls count,
    /// since all else that they do meanwhile just grows with the step.
    pub(super) fn add(&mut self, event: &Event, plans: &ScanPlans, sites: &mut Sites) {
        let (record, operation) = (&event.record, event.operation);
        let [Nanos(start), Nanos(end)] = event.times();
        let [first, last] = event.launched().map_or([start, end], |Nanos(launched)| [launched; 2]);
        let is_counted = match operation.kind {
            _ if event.is_unfinished() => false,
            Kind::Kernel | Kind::Copy | Kind::Hip => true,
            Kind::Marker if record.arg(0) == self.name.0 => false,
            _ => Some(record.tid()) == self.thread,
        };
        let index = self.steps.partition_point(|(step, _)| step.pop < last);
        if let Some(&(step, contents)) = self.steps.get(index)
            && is_counted
            && step.push <= first
            && let Some(site) = plans.of(operation).site(operation, record)
        {
            let [count, nanos] = self.contents[contents].entry(sites.row(site)).or_default();
            (*count, *nanos) = (*count + 1, nanos.saturating_add(end - start));
        }
    }

    /// Adds the stored totals of a step, if it is one of the steps.
    pub(super) fn add_stored(
        &mut self,
        stored: &StepTotals,
        (process, plans): (&Process, &ScanPlans),
        sites: &mut Sites,
    ) {
        let index = self.steps.binary_search_by_key(&stored.push, |(step, _)| step.push);
        let Ok(contents) = index.map(|index| self.steps[index].1) else { return };
        for &SiteTotal { op, variant, site, count, nanos } in &stored.sites {
            if let Some(operation) = process.metadata.operations.get(op)
                && let Some(site) = plans.of(operation).site_of(operation, variant, site)
            {
                let total = self.contents[contents].entry(sites.row_with_shared_name(site));
                let total = total.or_default();
                *total = [total[0].saturating_add(count.into()), total[1].saturating_add(nanos)];
            }
        }
    }

    /// Returns the differences of the slow step with this index, which took `extra` more time. It
    /// also returns whether communication took most of that.
    pub(super) fn differences(
        &self,
        index: usize,
        extra: u64,
        rows: &Rows,
    ) -> (Vec<Difference>, bool) {
        let typical = &self.contents[self.contents.len() - 1];
        let compare = |(&row, &[count, time_ns]): (&RowId, &[u64; 2])| {
            let [typical_count, typical_nanos] = typical.get(&row).copied().unwrap_or_default();
            let extra_ns = time_ns.saturating_sub(typical_nanos / self.typical_steps);
            (extra_ns > extra / LEAST_PART).then(|| Difference {
                section: rows[row].section(),
                name: rows[row].name().to_owned(),
                count,
                time_ns,
                typical_count: typical_count as f64 / self.typical_steps as f64,
                extra_ns,
            })
        };
        let mut found: Vec<_> = self.contents[index].iter().filter_map(compare).collect();
        // What has most of the extra time comes first, and there the most specific: a kernel before
        // the call that waited for it, and an inner range before those around it.
        found.sort_by_cached_key(|it| {
            let has_most = it.extra_ns >= extra / 2;
            let place = has_most.then_some((generality(it.section), it.time_ns));
            (!has_most, place, Reverse(it.extra_ns), it.name.clone())
        });
        let waited = sum(found.iter().filter(|it| is_communication(it)).map(|it| it.extra_ns));
        found.truncate(MAX_DIFFERENCES);
        (found, waited > extra / 2)
    }
}

fn is_communication(Difference { section, name, .. }: &Difference) -> bool {
    match section {
        Section::Kernels => name.contains("ncclDevKernel"),
        Section::Calls(api) => [Kind::Mpi, Kind::Rccl].iter().any(|it| it.api() == Some(*api)),
        _ => false,
    }
}

fn generality(section: Section) -> u8 {
    match section {
        Section::Kernels | Section::Copies => 0,
        Section::Calls(api) if Some(api) == Kind::Hip.api() => 1,
        Section::Targets | Section::Regions => 2,
        Section::Ranges | Section::ProcessRanges => 3,
        _ => 4,
    }
}
