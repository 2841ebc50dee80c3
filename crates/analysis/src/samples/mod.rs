//! Finds where sampled threads spent their time: in all, and while something waited for them.

mod places;
mod split;
mod stacks;
mod stretches;

pub(crate) use stretches::Stretches;

use crate::answers::{Gap, SampledStacks, SampledThread, SampledTime, Samples, Top, sum};
use crate::budget::IdleCauses;
use crate::scan::ScanContext;
use parking_lot::Mutex;
use places::Places;
use rocprof_record::Tid;
use rocprof_symbols::Symbols;
use rocprof_trace::text::{counted, grouped};
use rocprof_trace::{Error, Process, SampleEntry, Sampling, ThreadState};
use rustc_hash::FxHashMap;
use split::{Split, Times};
use std::cmp::Reverse;

/// The number of places that are listed for a thread, or for a stretch of its time.
const MAX_PLACES: usize = 3;
/// Such a place must have one part in this many of the time in its state, or of the stretch.
const LEAST_PART: u64 = 10;

/// Says what a pass over a process's samples has met.
struct Outcome {
    /// The number of samples of running threads.
    count: u64,
    lost: u64,
    is_whole: bool,
}

/// Calls `distribute` for each sample and span, with its thread, its times, and a function that adds
/// a share of it to a split.
fn read(
    process: &Process,
    symbols: &Mutex<Symbols>,
    mut distribute: impl FnMut(u32, [u64; 2], &mut dyn FnMut(&mut Split, f64)),
) -> Result<Outcome, Error> {
    let (mut places, mut count, mut lost) = (Places::new(symbols), 0, 0u64);
    let is_whole = process.for_each_sample(|entry| {
        match entry {
            SampleEntry::Span(span) => {
                distribute(span.tid.0, [span.start, span.end], &mut |split, share| {
                    split.add_span(&span, share)
                });
            }
            SampleEntry::Sample(sample) => {
                count += u64::from(sample.state == ThreadState::Running);
                if let Some(place) = places.of(sample.stack) {
                    distribute(sample.tid.0, [sample.start, sample.end], &mut |split, share| {
                        split.add_sample(&sample, &place, share)
                    });
                }
            }
            SampleEntry::Lost(count) => lost = lost.saturating_add(count),
        }
        Ok::<(), Error>(())
    })?;
    Ok(Outcome { count, lost, is_whole })
}

/// Returns the main things that a thread did in some stretches of time, longest first, for each of
/// several such questions. An answer is empty if the process has no samples of that time.
pub(crate) fn explain(
    process: &Process,
    symbols: &Mutex<Symbols>,
    questions: &[(u32, Stretches)],
) -> Result<Vec<Vec<SampledTime>>, Error> {
    let mut splits = Vec::from_iter(questions.iter().map(|_| Split::default()));
    if !questions.is_empty() {
        read(process, symbols, |tid, [start, end], add| {
            for ((thread, stretches), split) in questions.iter().zip(&mut splits) {
                if *thread == tid {
                    add(split, stretches.share_of(start, end));
                }
            }
        })?;
    }
    let main_places = |split: Split| {
        let least = sum(split.states()) / LEAST_PART;
        let mut longest = split::longest(&split.of_parts().into_times(), MAX_PLACES);
        longest.retain(|time| time.time_ns >= least);
        longest
    };
    Ok(splits.into_iter().map(main_places).collect())
}

/// Returns all that a thread did in some stretches of time, longest first.
pub(crate) fn times_in(
    process: &Process,
    symbols: &Mutex<Symbols>,
    thread: u32,
    stretches: &Stretches,
) -> Result<Vec<SampledTime>, Error> {
    let mut split = Split::default();
    read(process, symbols, |tid, [start, end], add| {
        if tid == thread {
            add(&mut split, stretches.share_of(start, end));
        }
    })?;
    Ok(split::longest(&split.of_parts().into_times(), usize::MAX))
}

/// Adds to each of a process's gaps what the samples say about the thread that ended it.
pub(crate) fn explain_gaps(
    context: &ScanContext,
    process: &Process,
    gaps: &mut [Gap],
) -> Result<(), Error> {
    let question = |gap: &Gap| {
        let start = context.trace.start.0.saturating_add(gap.start_ns);
        (gap.thread, Stretches::of(&[[start, start.saturating_add(gap.length_ns)]]))
    };
    let answers = explain(process, context.symbols, &Vec::from_iter(gaps.iter().map(question)))?;
    gaps.iter_mut().zip(answers).for_each(|(gap, sampled)| gap.sampled = sampled);
    Ok(())
}

/// Holds what the samples of one or more processes say.
#[derive(Default)]
pub(crate) struct SampleTotals {
    sampling: Option<Sampling>,
    count: u64,
    lost: u64,
    /// The threads that wanted a core for longest, and the number of all.
    threads: Vec<SampledThread>,
    thread_count: usize,
    running: Times,
    starved: Times,
    stacks: SampledStacks,
    /// The numbers of processes that have no samples, only their last ones, and damaged ones.
    unsampled: u64,
    cut: u64,
    damaged: u64,
}

impl SampleTotals {
    /// Reads the samples of the process with that index. `starved` has the times in which its GPUs
    /// waited for each thread, if those are known.
    pub(crate) fn of(
        context: &ScanContext,
        index: usize,
        process: &Process,
        starved: Option<&IdleCauses>,
    ) -> Result<Self, Error> {
        let Some(sampling) = process.sampling() else {
            return Ok(Self { unsampled: 1, ..Self::default() });
        };
        let (mut threads, mut while_starved) = (FxHashMap::default(), Split::default());
        let begin_thread = |tid| {
            let mut stretches = Stretches::default();
            for [start, end, nanos] in starved.into_iter().flat_map(|it| it.starved_by(tid)) {
                stretches.push(start, end, nanos);
            }
            (Split::default(), stretches)
        };
        let Outcome { count, lost, is_whole } =
            read(process, context.symbols, |tid, [start, end], add| {
                let (split, starved) = threads.entry(tid).or_insert_with(|| begin_thread(tid));
                add(split, 1.0);
                add(&mut while_starved, starved.share_of(start, end));
            })?;
        let mut totals = Self {
            sampling: Some(sampling),
            count,
            lost,
            thread_count: threads.len(),
            starved: while_starved.of_parts().into_times(),
            stacks: stacks::of(process, context.symbols)?,
            cut: (sampling.earlier_files > 0).into(),
            damaged: (!is_whole).into(),
            ..Self::default()
        };
        for (thread, (split, _)) in threads {
            let (states, mut times) = (split.states(), split.into_times());
            let running = times.iter().filter(|((state, _), _)| *state == ThreadState::Running);
            split::add_all(&mut totals.running, running.map(|(key, &nanos)| (key.clone(), nanos)));
            times.retain(|(state, place), nanos| {
                let least = (states[*state as usize] / LEAST_PART).max(sum(states) / 100);
                place.is_some() && *nanos >= least
            });
            let name = process.sampled_thread_name(Tid(thread)).unwrap_or_default().to_owned();
            let [running_ns, preempted_ns, blocked_ns] = states;
            totals.threads.push(SampledThread {
                process: index,
                thread,
                name,
                running_ns,
                preempted_ns,
                blocked_ns,
                functions: split::longest(&times, MAX_PLACES),
            });
        }
        totals.keep_busiest(context.top);
        Ok(totals)
    }

    fn keep_busiest(&mut self, top: usize) {
        self.threads.sort_by_key(|it| {
            (Reverse(it.running_ns.saturating_add(it.preempted_ns)), it.process, it.thread)
        });
        self.threads.truncate(top);
    }

    pub(crate) fn merge(&mut self, own: Self, top: usize) {
        let lacks_kernel_time = own.sampling.filter(|sampling| !sampling.has_kernel_time);
        self.sampling = lacks_kernel_time.or(self.sampling).or(own.sampling);
        self.count += own.count;
        self.lost = self.lost.saturating_add(own.lost);
        self.threads.extend(own.threads);
        self.keep_busiest(top);
        self.thread_count += own.thread_count;
        split::add_all(&mut self.running, own.running);
        split::add_all(&mut self.starved, own.starved);
        self.stacks.merge(own.stacks);
        self.unsampled += own.unsampled;
        self.cut += own.cut;
        self.damaged += own.damaged;
    }

    /// Returns what a user should know before trusting the samples.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let processes = |count| match count {
            1 => "1 process".to_owned(),
            _ => format!("{} processes", grouped(count)),
        };
        let warning = |count, text| (count > 0 && self.sampling.is_some()).then_some(text);
        let (lost, unsampled) = (counted(self.lost, "record"), processes(self.unsampled));
        let (cut, damaged) = (processes(self.cut), processes(self.damaged));
        [
            warning(self.lost, format!("the sampler lost {lost} of samples and context switches")),
            warning(
                self.unsampled,
                format!(
                    "there are no samples of {unsampled}; rocprof-rs samples only what it starts \
                     on its own host, so put it after srun or mpirun"
                ),
            ),
            warning(self.cut, format!("the size limit kept only the last samples of {cut}")),
            warning(
                self.damaged,
                format!("the samples of {damaged} are damaged, and some are lost"),
            ),
        ]
        .into_iter()
        .flatten()
    }

    pub(crate) fn into_answer(self, top: usize) -> Option<Samples> {
        let Sampling { period_ns, has_kernel_time, .. } = self.sampling?;
        let rows = |times: &Times| Top { of: times.len(), rows: split::longest(times, top) };
        Some(Samples {
            period_ns,
            has_kernel_time,
            count: self.count,
            lost: self.lost,
            running_ns: sum(self.running.values().copied()),
            threads: Top { of: self.thread_count, rows: self.threads },
            functions: rows(&self.running),
            starved_ns: sum(self.starved.values().copied()),
            starved: rows(&self.starved),
            stacks: self.stacks,
        })
    }
}
