//! Writes folded stacks, which flamegraph.pl, inferno and speedscope read.
//!
//! A line has a stack's frames, outermost first and joined by `;`, then a blank and nanoseconds.
//! Its first frame says whether that is the time of GPU work, or of running or blocked threads.

use crate::{Error, Export};
use rocprof_record::{Shape, StackId};
use rocprof_symbols::{Frame, Stack, Symbols};
use rocprof_trace::{Event, Process, SampleEntry, SampledStack, ThreadState};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

/// At this many stacks, their lines are written. Readers sum the lines that have the same stack.
const MAX_STACKS: usize = 1 << 12;
/// The same for samples, many of whose stacks differ only in an address.
const MAX_SAMPLED_STACKS: usize = 1 << 14;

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

/// Holds the time of samples, by their state and stack.
#[derive(Default)]
struct SampledTimes {
    nanos: FxHashMap<(ThreadState, SampledStack), u64>,
    has_any: bool,
}

impl SampledTimes {
    /// Adds the samples of a process. Returns false if some are damaged.
    fn add(
        &mut self,
        process: &Process,
        symbols: &mut Symbols,
        output: &mut impl Write,
    ) -> Result<bool, Error> {
        process.for_each_sample(|entry| {
            if let SampleEntry::Sample(sample) = entry {
                let total = self.nanos.entry((sample.state, sample.stack)).or_default();
                (*total, self.has_any) = (total.saturating_add(sample.weight), true);
            }
            if self.nanos.len() == MAX_SAMPLED_STACKS {
                self.flush(symbols, output)?;
            }
            Ok(())
        })
    }

    fn flush(&mut self, symbols: &mut Symbols, output: &mut impl Write) -> io::Result<()> {
        let mut lines: BTreeMap<String, u64> = BTreeMap::new();
        for ((state, stack), nanos) in self.nanos.drain() {
            let (root, stack) = (format!("CPU {}", state.name()), symbols.sampled_stack(stack));
            let total = lines.entry(fold(&root, &stack, Frame::sampled_name)).or_default();
            *total = total.saturating_add(nanos);
        }
        lines.iter().try_for_each(|(line, nanos)| writeln!(output, "{line} {nanos}"))
    }
}

/// Writes the whole trace to `output`, summed over its processes.
pub fn write(export: &mut Export, output: &mut dyn Write) -> Result<(), Error> {
    let (mut output, mut times, mut is_empty) = (BufWriter::new(output), Times::default(), true);
    let mut sampled = SampledTimes::default();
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
        if !sampled.add(process, export.symbols, &mut output)? {
            export.warnings.push(format!("{} lacks some of its samples", process.metadata));
        }
    }
    times.flush(&mut output, 0)?;
    sampled.flush(export.symbols, &mut output)?;
    if is_empty && !sampled.has_any {
        export.warnings.push(
            "the trace has no GPU work and no samples, so there are no stacks to fold".into(),
        );
    }
    Ok(output.flush()?)
}
