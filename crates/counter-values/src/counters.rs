//! What the processes of a trace counted.

use crate::passes;
use rocprof_counters::{Error, Evaluator, Group, Meaning, Shape};
use rocprof_record::TextId;
use rocprof_trace::{Keep, Process, Trace};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::path::Path;

pub struct Counters<'a> {
    pub(crate) trace: &'a Trace,
    /// Of every counter and metric, by pass and then as they were asked for. A *column* is an index
    /// into these.
    pub names: Vec<String>,
    /// Each once, however many ranks and GPUs had it.
    pub(crate) groups: Vec<Compiled>,
    /// For each process.
    pub(crate) parts: Vec<Part>,
    indices: FxHashMap<&'a Path, usize>,
    pub warnings: Vec<String>,
}

pub(crate) struct Compiled {
    pub(crate) group: Group,
    pub(crate) evaluator: Evaluator,
    pub(crate) value_count: usize,
    /// For each of the group's own.
    pub(crate) columns: Vec<usize>,
}

/// One of [`Counters::groups`] on one GPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Use {
    pub(crate) agent: u64,
    pub(crate) group: usize,
}

/// A metric that takes the raw values of several passes.
pub(crate) struct Combined {
    pub(crate) result: Use,
    /// The groups whose values, one after another, are those of the result's.
    pub(crate) needs: Vec<usize>,
}

/// A process's part in the counting.
#[derive(Default)]
pub(crate) struct Part {
    /// By the ID that the trace has for it.
    pub(crate) uses: BTreeMap<u64, Use>,
    /// Zero if the program was run once.
    pub(crate) pass: u32,
    /// It did again what a process of another pass did.
    pub(crate) is_repeat: bool,
    /// The processes that repeat this one, by pass.
    pub(crate) repeats: Vec<usize>,
    pub(crate) combined: Vec<Combined>,
}

/// A column on one GPU.
pub struct About<'a> {
    pub agent: u64,
    pub column: usize,
    pub name: &'a str,
    pub description: &'a str,
    /// A hardware counter's block and event.
    pub event: Option<(&'a str, u32)>,
    /// A derived metric's.
    pub expression: Option<&'a str>,
    /// Of its samples.
    pub shape: &'a Shape,
}

impl Compiled {
    /// It has no columns until [`Counters::number_columns`].
    pub(crate) fn new(group: Group) -> Result<Self, Error> {
        let (evaluator, value_count) = (group.evaluator()?, group.value_count());
        Ok(Self { group, evaluator, value_count, columns: Vec::new() })
    }

    fn about(&self, agent: u64) -> impl Iterator<Item = About<'_>> {
        (self.group.columns.iter().zip(&self.columns).enumerate()).map(move |(index, columns)| {
            let (own, &column) = columns;
            let definition = self.group.definition_of(own);
            let (event, expression) = match definition.map(|definition| &definition.meaning) {
                Some(Meaning::Hardware { block, event }) => (Some((&**block, *event)), None),
                Some(Meaning::Derived { expression, .. }) => (None, Some(&**expression)),
                None => (None, None),
            };
            let description = definition.map_or("", |definition| &definition.description);
            let shape = self.evaluator.shape(index);
            About { agent, column, name: &own.name, description, event, expression, shape }
        })
    }
}

impl<'a> Counters<'a> {
    pub fn of(trace: &'a Trace) -> Self {
        let indices = trace.processes.iter().map(|process| &*process.path).zip(0..).collect();
        let (names, groups, parts, warnings) = Default::default();
        let mut counters = Self { trace, names, groups, parts, indices, warnings };
        let mut known = FxHashMap::default();
        trace.processes.iter().for_each(|process| counters.add_part(process, &mut known));
        passes::match_up(&trace.processes, &mut counters.parts);
        counters.number_columns();
        counters
    }

    fn add_part(
        &mut self,
        process: &Process,
        known: &mut FxHashMap<Vec<TextId>, Result<usize, Error>>,
    ) {
        let (mut part, mut faults) = (Part::default(), Vec::new());
        for (&id, stored) in &process.catalog.counter_groups {
            let lines = stored.lines.values().copied().collect();
            let compiled = known.entry(lines).or_insert_with_key(|lines| {
                let lines = lines.iter().filter_map(|&line| self.trace.texts.get(line));
                self.groups.push(Compiled::new(Group::from_lines(lines)?)?);
                Ok(self.groups.len() - 1)
            });
            match compiled {
                Ok(group) => {
                    part.pass = self.groups[*group].group.pass;
                    part.uses.insert(id, Use { agent: stored.agent, group: *group });
                }
                Err(cause) => faults.push(format!("has counters that cannot be read: {cause}")),
            }
        }
        if process.metadata.keeps == Keep::Totals && !part.uses.is_empty() {
            faults.push("has no counter values: they are not among the totals".to_owned());
        }
        faults.dedup();
        self.warnings.extend(faults.iter().map(|fault| format!("{} {fault}", process.metadata)));
        self.parts.push(part);
    }

    /// Those that have a number keep it.
    pub(crate) fn number_columns(&mut self) {
        let mut numbers: FxHashMap<String, usize> = self.names.iter().cloned().zip(0..).collect();
        let mut groups: Vec<&mut Compiled> = self.groups.iter_mut().collect();
        groups.sort_by_key(|compiled| compiled.group.pass);
        for Compiled { group, columns, .. } in groups {
            let number = |name: &String| {
                *numbers.entry(name.clone()).or_insert_with(|| {
                    self.names.push(name.clone());
                    self.names.len() - 1
                })
            };
            *columns = group.columns.iter().map(|column| &column.name).map(number).collect();
        }
    }

    pub(crate) fn part(&self, process: &Process) -> &Part {
        &self.parts[self.indices[&*process.path]]
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Which run of the program it belongs to, from 1. Zero if there was to be only one.
    pub fn pass(&self, process: &Process) -> u32 {
        self.part(process).pass
    }

    /// The processes, without those that only ran the program again, whose times would count twice.
    pub fn first_passes(&self) -> Vec<&'a Process> {
        self.trace.processes.iter().filter(|process| !self.part(process).is_repeat).collect()
    }

    /// The process, and then those that repeated it with other counters.
    pub fn passes_of(&self, process: &'a Process) -> impl Iterator<Item = &'a Process> {
        let repeats = self.part(process).repeats.iter().map(|&index| &self.trace.processes[index]);
        [process].into_iter().chain(repeats)
    }

    /// What its dispatches can have a value for, without those of other passes.
    pub fn about(&self, process: &Process) -> Vec<About<'_>> {
        let (part, mut seen) = (self.part(process), FxHashSet::default());
        let uses = part.uses.values().chain(part.combined.iter().map(|combined| &combined.result));
        let all = uses.flat_map(|used| self.groups[used.group].about(used.agent));
        all.filter(|about| seen.insert((about.agent, about.column))).collect()
    }

    pub fn description(&self, column: usize) -> &str {
        let mut all = self.groups.iter().flat_map(|compiled| compiled.about(0));
        all.find(|about| about.column == column).map_or("", |about| about.description)
    }
}
