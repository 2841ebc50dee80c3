//! Finds the stretch of each process that some numbered steps cover.

use super::timer::{StepTimer, TimedStep};
use crate::ranges::find_step_range;
use rocprof_record::Nanos;
use rocprof_trace::text::printable;
use rocprof_trace::{Error, SelectedSteps, Trace};
use std::ops::RangeInclusive;

const NAME_CHARS: usize = 60;

/// Returns, for each process, where the steps with these numbers are. A process that has no steps
/// gets the time that those of the others cover.
pub fn find_steps(
    trace: &Trace,
    numbers: &RangeInclusive<u64>,
) -> Result<Vec<SelectedSteps>, Box<dyn std::error::Error>> {
    trace.find_shared_names(rocprof_parallel::AllCores)?;
    let (read, mut best) = (|_, process| find_step_range(process, &trace.texts, None), None);
    rocprof_parallel::in_order(&trace.processes, read, |own| own.map(|own| best = best.max(own)))?;
    let Some(name) = best.map(|range| range.name()) else {
        return Err(
            "--steps: the trace has no steps, since it has no pushed range that repeats".into()
        );
    };

    let (mut found, mut all_numbers) = (Vec::new(), None::<[u64; 2]>);
    for process in &trace.processes {
        let (mut timer, mut ends) = (StepTimer::new(name, None), None::<[TimedStep; 2]>);
        let mut note = |step: TimedStep| {
            let [least, most] = all_numbers.unwrap_or([step.number; 2]);
            all_numbers = Some([least.min(step.number), most.max(step.number)]);
            if numbers.contains(&step.number) {
                ends.get_or_insert([step; 2])[1] = step;
            }
        };
        process.for_each_event_with_shared_names(&|_| true, |event| {
            timer.add(&event, &mut note);
            Ok::<(), Error>(())
        })?;
        timer.finish(&mut note);
        let selected = ends.map(|[first, last]| SelectedSteps {
            name,
            first_number: first.number,
            on_host: [first.push, last.pop].map(Nanos),
            window: [first.start, last.end].map(Nanos),
        });
        found.push((timer.thread.is_some(), selected));
    }

    let cover = |[one, other]: [[Nanos; 2]; 2]| [one[0].min(other[0]), one[1].max(other[1])];
    let all = found.iter().filter_map(|found| found.1).reduce(|all, next| SelectedSteps {
        on_host: cover([all.on_host, next.on_host]),
        window: cover([all.window, next.window]),
        ..all
    });
    let Some(all) = all else {
        let name = printable(&trace.texts.find(name).unwrap_or_default(), NAME_CHARS);
        let [least, most] = all_numbers.unwrap_or_default();
        return Err(format!("--steps: none of the steps has such a number; those of the range {name} go from {least} to {most}").into());
    };
    let nothing = SelectedSteps { on_host: [Nanos(0); 2], window: [all.window[0]; 2], ..all };
    let or_else =
        |(has_steps, own): (bool, Option<_>)| own.unwrap_or(if has_steps { nothing } else { all });
    Ok(found.into_iter().map(or_else).collect())
}
