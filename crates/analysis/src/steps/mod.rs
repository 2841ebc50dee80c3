//! Times the steps of a program's main loop, and finds what differed in the slow ones.
//!
//! Which range is the step is known only once a process has been read. To spare a second pass, the
//! first times the steps of a guess: an earlier process's range, or that of the first records. A
//! process that keeps only totals has chosen its range and timed its steps itself.

mod differences;
mod job;
mod listing;
mod selection;
mod series;
mod timer;

pub use listing::for_each_step;
pub use selection::find_steps;
pub use timer::TimedStep;

use crate::answers::{SlowStep, Step, Steps};
use crate::ranges::{StepRange, find_step_range};
use crate::rows::Sites;
use crate::scan::extent::{Blocks, Extent};
use crate::scan::plan::ScanPlans;
use crate::scan::progress::ProgressMeter;
use crate::scan::span::Clock;
use differences::StepContents;
use job::JobSteps;
use rocprof_record::{Nanos, Shape, TextId};
use rocprof_trace::{Error, Event, Keep, OTHER_NAMES, Process, Texts, Trace};
use series::{Series, Verdict};
use timer::StepTimer;

/// The number of records from which the step is guessed, in a process that has many times more.
const SAMPLE_RECORDS: u64 = 1 << 16;
const LEAST_RECORDS_TO_SAMPLE: u64 = 16 * SAMPLE_RECORDS;
/// The most slow steps of one process whose contents are looked at.
const MAX_EXAMINED: usize = 10;
/// The most different ranges that the processes of a run may have as their steps.
const MAX_RANGES: usize = 16;

/// Returns whether a process's steps are to be read from its totals by step. No filter applies to those.
fn has_stored_steps(process: &Process) -> bool {
    process.metadata.keeps == Keep::Totals && !process.has_selection()
}

/// Times one process's steps, if it has a guess at their range.
pub(crate) struct StepScan {
    timer: Option<StepTimer>,
    series: Series,
    /// When the GPU work in each block of the file was launched.
    launches: Blocks,
}

impl StepScan {
    fn new(process: &Process, name: Option<TextId>) -> Self {
        let first_number = process.selected_steps().map(|steps| steps.first_number);
        let timer = name.map(|name| StepTimer::new(name, first_number));
        Self { timer, series: Series::default(), launches: Blocks::default() }
    }

    pub(crate) fn begin(
        process: &Process,
        hint: Option<StepHint>,
        texts: &Texts,
    ) -> Result<Self, Error> {
        let mut name = process.selected_steps().map(|steps| steps.name).or(hint.map(|it| it.name));
        if name.is_none() && process.finished_events() >= LEAST_RECORDS_TO_SAMPLE {
            name = find_step_range(process, texts, Some(SAMPLE_RECORDS))?.map(StepRange::name);
        }
        Ok(Self::new(process, name))
    }

    /// Returns the process's steps. `range` is the step by its own tree of ranges.
    pub(crate) fn finish(
        mut self,
        range: Option<StepRange>,
        hint: Option<StepHint>,
        mut again: Rereading,
    ) -> Result<Option<ProcessSteps>, Error> {
        let (process, has_only_totals) = (again.process, has_stored_steps(again.process));
        let selected = process.selected_steps().map(|steps| steps.name);
        let name = match has_only_totals {
            true => self.read_stored(process)?,
            false => selected.or(range.map(StepRange::name)),
        };
        let Some(name) = name else { return Ok(None) };
        if self.timer.as_ref().is_none_or(|timer| timer.name != name) {
            self = Self::new(again.process, Some(name));
            again.meter.pass(again.process, |event| self.add(event))?;
        }
        self.timer.iter_mut().for_each(|timer| timer.finish(|step| self.series.add(step)));
        let verdict = self.series.verdict(selected.is_none() && !process.metadata.begins_midway());
        let least_extra = hint.filter(|hint| hint.name == name).map_or(0, |hint| hint.least_extra);
        let slowest = again.examine(&self, &verdict, least_extra)?;
        let listed = self.series.listed.iter().map(|step| again.describe(step)).collect();
        let count = self.series.count;
        Ok(Some(ProcessSteps { name, range, has_only_totals, count, listed, verdict, slowest }))
    }

    /// Takes the stored steps of the range that the process chose last. Returns that range's name.
    fn read_stored(&mut self, process: &Process) -> Result<Option<TextId>, Error> {
        let mut name = None;
        process.for_each_stored_step(|step| {
            if name.replace(step.name) != Some(step.name) {
                *self = Self::new(process, name);
            }
            self.series.add(step.into());
        })?;
        // As in a whole trace, a range is a step only if it repeats.
        Ok(name.filter(|_| self.series.count >= 3))
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, event: &Event) {
        let Some(timer) = &mut self.timer else { return };
        timer.add(event, |step| self.series.add(step));
        if event.operation.shape == Shape::Gpu {
            let Nanos(launched) = event.launched().unwrap_or_default();
            self.launches.add(event.chunk_offset(), launched, launched);
        }
    }
}

/// Gives what is needed to read parts of a process again, after its first pass.
pub(crate) struct Rereading<'a, 'process, 'meter, 'texts> {
    pub(crate) trace: &'a Trace,
    pub(crate) process: &'a Process,
    /// The process's index among those of the answers.
    pub(crate) index: usize,
    pub(crate) meter: &'a mut ProgressMeter<'meter>,
    pub(crate) plans: &'a ScanPlans<'a>,
    pub(crate) sites: &'a mut Sites<'process, 'texts>,
    pub(crate) host_ticks: &'a Blocks,
}

impl Rereading<'_, '_, '_, '_> {
    fn describe(&self, step: &TimedStep) -> Step {
        Step {
            number: step.number,
            process: self.index,
            start_ns: step.push.saturating_sub(self.trace.start.0),
            time_ns: step.nanos(),
            host_ns: step.pop - step.push,
            gpu_ns: step.gpu_nanos,
        }
    }

    /// Reads the chunks around the slowest steps and some typical ones, and describes the former.
    /// It returns none unless one of them has `least_extra` time beyond the median.
    fn examine(
        &mut self,
        scan: &StepScan,
        verdict: &Verdict,
        least_extra: u64,
    ) -> Result<Vec<SlowStep>, Error> {
        let extra = |step: &TimedStep| step.nanos().saturating_sub(verdict.median);
        let slow =
            verdict.warm_up.first().into_iter().chain(verdict.slowest.iter().take(MAX_EXAMINED));
        let slow: Vec<_> = slow.copied().collect();
        let is_needed = slow.iter().any(|step| extra(step) >= least_extra);
        let Some(timer) = scan.timer.as_ref().filter(|_| is_needed) else { return Ok(Vec::new()) };
        let (typical, clock) = (scan.series.typical(verdict), Clock::of(self.process));
        let around = |[start, end]: [u64; 2]| Extent {
            start: start.saturating_sub(1),
            end: end.saturating_add(1),
        };
        let in_both_units = |step: &TimedStep| {
            let nanos = [step.push, step.pop];
            (around(nanos.map(|moment| clock.ticks_at(Nanos(moment)))), around(nanos))
        };
        let extents: Vec<_> = slow.iter().chain(&typical).map(in_both_units).collect();
        let is_wanted = |chunk| {
            let (on_host, launches) = (self.host_ticks.at(chunk), scan.launches.at(chunk));
            extents.iter().any(|&(ticks, nanos)| {
                on_host.is_some_and(|it| it.overlaps(ticks))
                    || launches.is_some_and(|it| it.overlaps(nanos))
            })
        };
        let mut contents = StepContents::new((timer.name, timer.thread), &slow, &typical);
        if has_stored_steps(self.process) {
            let schema = (self.process, self.plans);
            self.process.for_each_stored_step(|it| contents.add_stored(it, schema, self.sites))?;
        } else {
            self.meter.pass_over(self.process, &is_wanted, |event| {
                contents.add(event, self.plans, self.sites)
            })?;
        }
        let describe = |(index, step): (usize, &TimedStep)| {
            let (differences, waited) = contents.differences(index, extra(step), self.sites.rows);
            SlowStep {
                step: self.describe(step),
                is_warm_up: verdict.warm_up.first().is_some_and(|it| it.number == step.number),
                extra_ns: extra(step),
                processes: 1,
                waited,
                is_late: false,
                differences,
            }
        };
        Ok(slow.iter().enumerate().map(describe).collect())
    }
}

/// Holds the steps of one process.
pub(crate) struct ProcessSteps {
    name: TextId,
    /// The step by the process's own tree of ranges.
    range: Option<StepRange>,
    has_only_totals: bool,
    count: u64,
    listed: Vec<Step>,
    verdict: Verdict,
    slowest: Vec<SlowStep>,
}

/// Tells a scan about the steps of an earlier process, which are likely to be like its own.
#[derive(Clone, Copy)]
pub(crate) struct StepHint {
    name: TextId,
    /// No slow step of that name with less extra time will be listed.
    least_extra: u64,
}

/// Holds the steps of the processes that have been read so far, by their range.
#[derive(Default)]
pub(crate) struct RunSteps {
    /// The name of each range, its best rank in any process, and its steps.
    by_range: Vec<(TextId, Option<StepRange>, JobSteps)>,
    last_name: Option<TextId>,
}

impl RunSteps {
    pub(crate) fn merge(&mut self, steps: Option<ProcessSteps>) {
        let Some(ProcessSteps { name, range, has_only_totals, count, listed, verdict, slowest }) =
            steps
        else {
            return;
        };
        self.last_name = Some(name);
        let known = self.by_range.iter().position(|known| known.0 == name);
        if count == 0 || known.is_none() && self.by_range.len() >= MAX_RANGES {
            return;
        }
        let index = known.unwrap_or(self.by_range.len());
        self.by_range.extend(known.is_none().then(|| (name, range, JobSteps::default())));
        let (_, best, job) = &mut self.by_range[index];
        *best = range.max(*best);
        job.has_only_totals |= has_only_totals;
        job.add(count, listed.into_iter(), &verdict);
        let least_extra = job.least_extra();
        for slow in slowest.into_iter().filter(|slow| slow.extra_ns >= least_extra) {
            job.add_slow(slow);
        }
    }

    pub(crate) fn hint(&self) -> Option<StepHint> {
        let name = self.last_name?;
        let known = self.by_range.iter().find(|known| known.0 == name);
        Some(StepHint { name, least_extra: known.map_or(0, |(.., job)| job.least_extra()) })
    }

    pub(crate) fn into_answer(self, top: usize, texts: &Texts) -> Option<Steps> {
        let (name, _, job) = self.by_range.into_iter().max_by_key(|steps| steps.1)?;
        Some(job.into_answer(texts.find(name).unwrap_or(OTHER_NAMES.into()).into(), top))
    }
}
