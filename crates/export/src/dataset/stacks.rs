//! Finds where a process's events came from, and adds the frames of its stacks to the tables.

use super::tables::Tables;
use crate::Error;
use crate::walk::entry::Entry;
use rocprof_record::{StackId, stack};
use rocprof_symbols::{Frame, Symbols};
use rocprof_trace::{Process, Sample, SampleEntry, SampledStack};
use rustc_hash::FxHashMap;

/// Says where an event was called or launched.
pub(super) struct Origin<'a> {
    pub(super) stack: StackId,
    /// The name of the framework's innermost operator in that stack.
    pub(super) operator: Option<&'a str>,
}

/// Collects the stacks that one process's rows refer to.
#[derive(Default)]
pub(super) struct Stacks {
    /// Each stack, with its innermost operator.
    used: FxHashMap<StackId, Option<Box<str>>>,
}

fn innermost_operator(stack: &str) -> Option<Box<str>> {
    stack::Frames::of(stack).find_map(|frame| match frame {
        stack::Frame::Operator { name, .. } => Some(name.into()),
        _ => None,
    })
}

impl Stacks {
    pub(super) fn origin_of(&mut self, Entry { event, plan, .. }: &Entry) -> Origin<'_> {
        let stack = StackId(plan.stack.as_ref().map_or(0, |field| field.value(&event.record)));
        if stack == StackId::NONE {
            return Origin { stack, operator: None };
        }
        let find = || innermost_operator(&event.text(stack.text())?);
        Origin { stack, operator: self.used.entry(stack).or_insert_with(find).as_deref() }
    }

    /// Adds the process's samples and the states of its threads. Returns whether none is missing.
    pub(super) fn add_samples(
        &mut self,
        process: &Process,
        symbols: &mut Symbols,
        tables: &mut Tables,
    ) -> Result<bool, Error> {
        let (mut functions, mut has_lost) =
            (FxHashMap::<StackId, Option<String>>::default(), false);
        let is_whole = process.for_each_sample(|entry| match entry {
            SampleEntry::Sample(sample) => {
                let Sample { stack: SampledStack { innermost, callers }, .. } = sample;
                self.used.extend([(innermost, None), (callers, None)]);
                let find = || symbols.stack(innermost)?.frames.last().map(Frame::sampled_name);
                tables.samples(&sample, functions.entry(innermost).or_insert_with(find).as_deref())
            }
            SampleEntry::Span(span) => tables.thread_states(&span, span.times()),
            SampleEntry::Lost(count) => {
                has_lost |= count > 0;
                Ok(())
            }
        })?;
        Ok(is_whole && !has_lost)
    }

    /// Adds a row for each frame of each stack.
    pub(super) fn finish(self, symbols: &mut Symbols, tables: &mut Tables) -> Result<(), Error> {
        let mut ids = Vec::from_iter(self.used.into_keys());
        ids.sort_unstable();
        for id in ids.into_iter().filter(|&id| id != StackId::NONE) {
            let stack = symbols.stack(id).unwrap_or_default();
            let own = stack.own_frame();
            for (depth, frame) in (0..).zip(stack.frames.iter().rev()) {
                let is_own = own.is_some_and(|own| std::ptr::eq(own, frame));
                tables.stacks(id, &stack, depth, frame, is_own)?;
            }
        }
        Ok(())
    }
}
