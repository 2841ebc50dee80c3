//! Lists all the steps of one process, for an export.

use super::timer::{StepTimer, TimedStep};
use crate::ranges::find_step_range;
use rocprof_trace::{Error, OTHER_NAMES, Process, Texts};

/// Calls `visit` with the name of a process's step and each of its steps, in order. These are the
/// steps that the summary times, once [`rocprof_trace::Trace::find_shared_names`] has been called.
pub fn for_each_step<E: From<Error>>(
    process: &Process,
    texts: &Texts,
    mut visit: impl FnMut(&str, &TimedStep) -> Result<(), E>,
) -> Result<(), E> {
    if super::has_stored_steps(process) {
        let mut result = Ok(());
        process.for_each_stored_step(|step| {
            if result.is_ok() {
                result = visit(&texts.find(step.name).unwrap_or(OTHER_NAMES.into()), &step.into());
            }
        })?;
        return result;
    }
    let selected = process.selected_steps();
    let id = match selected {
        Some(steps) => Some(steps.name),
        None => find_step_range(process, texts, None)?.map(|range| range.name()),
    };
    let Some(id) = id else { return Ok(()) };
    let name = texts.find(id).unwrap_or(OTHER_NAMES.into());
    let (mut timer, mut done) =
        (StepTimer::new(id, selected.map(|it| it.first_number)), Vec::new());
    process.for_each_event_with_shared_names(&|_| true, |event| {
        timer.add(&event, |step| done.push(step));
        done.drain(..).try_for_each(|step| visit(&name, &step))
    })?;
    timer.finish(|step| done.push(step));
    done.iter().try_for_each(|step| visit(&name, step))
}
