//! Writes folded stacks, which flamegraph.pl, inferno and speedscope read.
//!
//! A line has a stack's frames, outermost first and joined by `;`, then a blank and nanoseconds.

use crate::{Error, Export};
use rocprof_record::{Shape, StackId};
use rocprof_symbols::{Frame, Stack};
use rocprof_trace::Event;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

/// At this many stacks, their lines are written. Readers sum the lines that have the same stack.
const MAX_STACKS: usize = 1 << 12;

/// Appends a frame. The format has no escapes, so its separators become other characters.
fn push_frame(line: &mut String, name: &str) {
    line.push(';');
    line.extend(name.chars().map(|character| match character {
        ';' => ':',
        _ if character.is_control() => ' ',
        _ => character,
    }));
}

/// Returns the beginning of a stack's line. `label` names a frame.
fn fold(root: &str, stack: &Stack, label: impl Fn(&Frame) -> String) -> String {
    let mut line = root.to_owned();
    stack.frames_to_show().for_each(|frame| push_frame(&mut line, &label(frame)));
    line
}

/// Holds the time of what has ended in one stack, by its name.
struct OfStack {
    callers: String,
    nanos: FxHashMap<String, u64>,
}

#[derive(Default)]
struct Times(FxHashMap<StackId, OfStack>);

impl Times {
    fn add(&mut self, id: StackId, callers: impl FnOnce() -> String, name: &str, nanos: u64) {
        let begin = || OfStack { callers: callers(), nanos: FxHashMap::default() };
        let by_name = &mut self.0.entry(id).or_insert_with(begin).nanos;
        match by_name.get_mut(name) {
            Some(total) => *total = total.saturating_add(nanos),
            None => _ = by_name.insert(name.to_owned(), nanos),
        }
    }

    /// Writes the lines and forgets them, if there are at least that many stacks.
    fn flush(&mut self, output: &mut impl Write, least_stacks: usize) -> io::Result<()> {
        if self.0.len() < least_stacks {
            return Ok(());
        }
        // Two stacks with different addresses can have the same names and lines.
        let mut lines: BTreeMap<String, u64> = BTreeMap::new();
        for (_, OfStack { callers, nanos }) in self.0.drain() {
            for (name, nanos) in nanos {
                let mut line = callers.clone();
                push_frame(&mut line, &name);
                let total = lines.entry(line).or_default();
                *total = total.saturating_add(nanos);
            }
        }
        lines.iter().try_for_each(|(line, nanos)| writeln!(output, "{line} {nanos}"))
    }
}

/// Writes the whole trace to `output`, summed over its processes.
pub fn write(export: &mut Export, output: &mut dyn Write) -> Result<(), Error> {
    let (mut output, mut times, mut is_empty) = (BufWriter::new(output), Times::default(), true);
    export.resolves_stacks = true;
    for process in &export.trace.processes {
        export.walk(process, |entry| {
            let Event { operation, record, .. } = entry.event;
            if entry.shape() == Shape::Gpu && !entry.event.is_unfinished() {
                let copy = operation.copy_by_kernel(record.header().variant());
                let name = copy.map_or_else(|| entry.name(), Into::into);
                let (id, stack) = entry.stack.unzip();
                let callers = || fold("GPU", stack.unwrap_or(&Stack::default()), Frame::label);
                times.add(id.unwrap_or_default(), callers, &name, entry.duration());
                is_empty = false;
            }
            Ok(times.flush(&mut output, MAX_STACKS)?)
        })?;
    }
    times.flush(&mut output, 0)?;
    if is_empty {
        export.warnings.push("the trace has no GPU work, so there are no stacks to fold".into());
    }
    Ok(output.flush()?)
}
