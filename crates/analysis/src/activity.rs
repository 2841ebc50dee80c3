//! Says what a process has done in its last few seconds, for a live view.
//!
//! It reads a snapshot of bounded size, so it may hold all of that snapshot's times in memory.

use crate::answers::sum;
use crate::timeline::for_each_step;
use rocprof_record::{Kind, Nanos, Shape, TextId};
use rocprof_symbols::Symbols;
use rocprof_trace::{Communication, CommunicationReader, Error, OTHER_NAMES, Process, Texts};
use std::collections::BTreeMap;
use std::time::Duration;

/// Describes the recorded part of a process's last seconds. Each share is of that time.
#[derive(Default)]
pub struct Activity {
    /// How much of those seconds was recorded. With none, there are no shares.
    pub recorded_ns: u64,
    /// Whether the process is paused now.
    pub is_paused: bool,
    /// The name of each GPU that the process has used lately, with the share for which it had work.
    pub gpus: Vec<(String, f64)>,
    /// The names of the kernels, with their shares, and the largest first.
    pub kernels: Vec<(String, f64)>,
    /// The share in MPI's calls or RCCL's kernels, if the process has a communicator.
    pub communication: Option<f64>,
    pub step: Option<RecentSteps>,
    /// The records that were dropped in the time of the snapshot.
    pub dropped: u64,
}

/// Describes the latest steps.
pub struct RecentSteps {
    /// The name of the range that is a step.
    pub name: String,
    /// The number of the last step, if that range's name has a counter.
    pub number: Option<u64>,
    /// The median time of the steps that ended in those seconds, or else the time of the last.
    pub time_ns: u64,
}

/// Holds the stretches of the last seconds that were recorded, in order.
struct Recorded(Vec<[u64; 2]>);

impl Recorded {
    fn of(process: &Process, [mut start, end]: [u64; 2]) -> Self {
        let mut stretches = Vec::new();
        for [Nanos(paused), Nanos(resumed)] in process.pauses().chain([[Nanos(end); 2]]) {
            stretches.extend((start < paused.min(end)).then_some([start, paused.min(end)]));
            start = start.max(resumed);
        }
        Self(stretches)
    }

    fn time_in(&self, [start, end]: [u64; 2]) -> u64 {
        let later = &self.0[self.0.partition_point(|stretch| stretch[1] <= start)..];
        let overlapping = later.iter().take_while(|stretch| stretch[0] < end);
        sum(overlapping.map(|stretch| stretch[1].min(end).saturating_sub(stretch[0].max(start))))
    }

    /// Returns the recorded time that is in any of the spans.
    fn time_in_any(&self, mut spans: Vec<[u64; 2]>) -> u64 {
        spans.sort_unstable();
        let mut counted = 0;
        sum(spans.into_iter().map(|[start, end]| {
            let new = [start.max(counted), end.max(counted)];
            counted = new[1];
            self.time_in(new)
        }))
    }
}

fn recent_steps(
    process: &Process,
    texts: &Texts,
    since: u64,
) -> Result<Option<RecentSteps>, Error> {
    let (mut last, mut times) = (None, Vec::new());
    for_each_step(process, texts, |name, step| {
        times.extend((step.pop >= since).then(|| step.nanos()));
        last.get_or_insert_with(|| (name.to_owned(), *step)).1 = *step;
        Ok::<(), Error>(())
    })?;
    times.sort_unstable();
    Ok(last.map(|(name, step)| RecentSteps {
        number: name.contains('*').then_some(step.number),
        time_ns: times.get(times.len() / 2).copied().unwrap_or(step.nanos()),
        name,
    }))
}

/// Describes the last `length` of a process. Work that has not finished counts until the end. Call
/// [`rocprof_trace::Trace::find_shared_names`] first.
pub fn activity(
    process: &Process,
    texts: &Texts,
    symbols: &mut Symbols,
    length: Duration,
) -> Result<Activity, Error> {
    let (Nanos(end), first) = (process.last_seen(), process.catalog.timeline.first());
    let since = end.saturating_sub(length.as_nanos().try_into().unwrap_or(u64::MAX));
    let recorded = Recorded::of(process, [since.max(first.map_or(end, |it| it.nanos.0)), end]);

    let (mut gpus, mut kernels) = (BTreeMap::<u64, Vec<_>>::new(), BTreeMap::<u64, u64>::new());
    let (mut reader, mut waits) = (CommunicationReader::new(process), Vec::new());
    let mut add_wait = |row: &Communication| {
        let [Nanos(start), Nanos(finish)] = row.wait.unwrap_or(row.call);
        // A program works between its polls, so only their own time counts.
        let start = start.max(finish.saturating_sub(row.time_ns));
        waits.push([start, if row.is_finished { finish } else { end }]);
    };
    let outcome = process.for_each_event(|event| {
        reader.iter_mut().for_each(|reader| reader.add(&event, &mut add_wait));
        let (record, operation) = (&event.record, event.operation);
        if operation.shape == Shape::Gpu {
            let [Nanos(start), Nanos(finish)] = event.times();
            let span = [start, if event.is_unfinished() { end } else { finish }];
            if let Some(agent) = operation.field("agent") {
                gpus.entry(agent.value(record)).or_default().push(span);
            }
            if operation.kind == Kind::Kernel && record.header().variant() == 0 {
                *kernels.entry(record.arg(0)).or_default() += recorded.time_in([start, finish]);
            }
        }
        Ok::<(), Error>(())
    })?;
    let has_communicator = reader.map(|reader| reader.finish(&mut add_wait)).is_some();

    let mut activity = Activity {
        recorded_ns: recorded.time_in([0, end]),
        is_paused: process.pauses().last().is_some_and(|[_, resumed]| resumed.0 > end),
        step: recent_steps(process, texts, since)?,
        dropped: outcome.losses.total(),
        ..Activity::default()
    };
    if activity.recorded_ns == 0 {
        return Ok(activity);
    }
    let share = |nanos: u64| nanos as f64 / activity.recorded_ns as f64;
    // The busy share is known only if every kernel is traced.
    let has_all =
        process.catalog.collection.is_some_and(|it| it.has_kernels && !it.filters_kernels);
    let busy = |(agent, spans)| {
        (process.catalog.agent_name(agent, texts), share(recorded.time_in_any(spans)))
    };
    activity.gpus = gpus.into_iter().filter(|_| has_all).map(busy).collect();
    let mut by_name = BTreeMap::<String, f64>::new();
    for (symbol, nanos) in kernels.into_iter().filter(|kernel| kernel.1 > 0) {
        let name = symbols.kernel(TextId(symbol)).unwrap_or(OTHER_NAMES);
        *by_name.entry(name.to_owned()).or_default() += share(nanos);
    }
    activity.kernels = by_name.into_iter().collect();
    activity.kernels.sort_by(|one, other| other.1.total_cmp(&one.1));
    activity.communication = has_communicator.then(|| share(recorded.time_in_any(waits)));
    Ok(activity)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_work_counts_once_and_only_while_it_was_recorded() {
        let recorded = Recorded(vec![[100, 200], [300, 400]]);
        assert_eq!(recorded.time_in([0, u64::MAX]), 200);
        assert_eq!(recorded.time_in_any(vec![[150, 350], [0, 120], [160, 170], [340, 360]]), 130);
    }
}
