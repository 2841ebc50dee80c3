//! Collects what each process of a trace counted, and gives every counter and metric a column.

use crate::passes;
use rocprof_counters::{Error, Evaluator, Group, Meaning, Shape};
use rocprof_record::TextId;
use rocprof_trace::{Keep, Process, Trace};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::path::Path;

/// Holds the counters and metrics of all of a trace's processes.
pub struct Counters<'a> {
    pub(crate) trace: &'a Trace,
    /// The name of every counter and metric, by pass and then in the order of the request. A
    /// *column* is an index into these.
    pub names: Vec<String>,
    /// The distinct counter groups, however many ranks and GPUs had each.
    pub(crate) groups: Vec<CompiledGroup>,
    /// What each process counted, in the order of the trace's processes.
    pub(crate) parts: Vec<ProcessCounters>,
    indices: FxHashMap<&'a Path, usize>,
    pub warnings: Vec<String>,
}

/// A counter group with its formulas ready to evaluate.
pub(crate) struct CompiledGroup {
    pub(crate) group: Group,
    pub(crate) evaluator: Evaluator,
    pub(crate) value_count: usize,
    /// The column of each of the group's own counters and metrics.
    pub(crate) columns: Vec<usize>,
}

/// One of [`Counters::groups`] on one GPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct GroupOnAgent {
    pub(crate) agent: u64,
    pub(crate) group: usize,
}

/// A metric that takes the raw values of several passes.
pub(crate) struct Combined {
    pub(crate) result: GroupOnAgent,
    /// The groups whose values, one after another, are those of the result's.
    pub(crate) needs: Vec<usize>,
}

/// Holds what one process counted, and how it relates to the other passes.
#[derive(Default)]
pub(crate) struct ProcessCounters {
    /// The groups that it used, by the ID that its trace has for each.
    pub(crate) uses: BTreeMap<u64, GroupOnAgent>,
    /// The number of its pass, or zero if the program was run once.
    pub(crate) pass: u32,
    /// Whether it repeats a process of an earlier pass, with other counters.
    pub(crate) is_repeat: bool,
    /// The processes that repeat this one, by pass.
    pub(crate) repeats: Vec<usize>,
    pub(crate) combined: Vec<Combined>,
}

/// Describes one column on one GPU.
pub struct ColumnInfo<'a> {
    pub agent: u64,
    pub column: usize,
    pub name: &'a str,
    pub description: &'a str,
    /// A hardware counter's block and event.
    pub event: Option<(&'a str, u32)>,
    /// A derived metric's formula.
    pub expression: Option<&'a str>,
    /// The dimensions of its samples.
    pub shape: &'a Shape,
}

impl CompiledGroup {
    /// Compiles a group. It has no columns until [`Counters::number_columns`] runs.
    pub(crate) fn new(group: Group) -> Result<Self, Error> {
        let (evaluator, value_count) = (group.evaluator()?, group.value_count());
        Ok(Self { group, evaluator, value_count, columns: Vec::new() })
    }

    fn column_infos(&self, agent: u64) -> impl Iterator<Item = ColumnInfo<'_>> {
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
            ColumnInfo { agent, column, name: &own.name, description, event, expression, shape }
        })
    }
}

impl<'a> Counters<'a> {
    /// Reads the counter groups of every process, and matches the passes.
    pub fn of(trace: &'a Trace) -> Self {
        let indices = trace.processes.iter().map(|process| &*process.path).zip(0..).collect();
        let (names, groups, parts, warnings) = Default::default();
        let mut counters = Self { trace, names, groups, parts, indices, warnings };
        let mut known = FxHashMap::default();
        for process in trace.processes.iter() {
            counters.add_part(process, &mut known);
        }
        passes::match_up(&trace.processes, &mut counters.parts);
        counters.number_columns();
        counters
    }

    fn add_part(
        &mut self,
        process: &Process,
        known: &mut FxHashMap<Vec<TextId>, Result<usize, Error>>,
    ) {
        let (mut part, mut problems) = (ProcessCounters::default(), Vec::new());
        for (&id, stored) in &process.catalog.counter_groups {
            let lines = stored.lines.values().copied().collect();
            let compiled = known.entry(lines).or_insert_with_key(|lines| {
                let lines = lines.iter().filter_map(|&line| self.trace.texts.get(line));
                self.groups.push(CompiledGroup::new(Group::from_lines(lines)?)?);
                Ok(self.groups.len() - 1)
            });
            match compiled {
                Ok(group) => {
                    part.pass = self.groups[*group].group.pass;
                    part.uses.insert(id, GroupOnAgent { agent: stored.agent, group: *group });
                }
                Err(cause) => problems.push(format!("has counters that cannot be read: {cause}")),
            }
        }
        if process.metadata.keeps == Keep::Totals && !part.uses.is_empty() {
            problems.push("has no counter values: they are not among the totals".to_owned());
        }
        problems.dedup();
        self.warnings
            .extend(problems.iter().map(|warning| format!("{} {warning}", process.metadata)));
        self.parts.push(part);
    }

    /// Gives each new name a column. Names that have one keep it.
    pub(crate) fn number_columns(&mut self) {
        let mut numbers: FxHashMap<String, usize> = self.names.iter().cloned().zip(0..).collect();
        let mut groups: Vec<&mut CompiledGroup> = self.groups.iter_mut().collect();
        groups.sort_by_key(|compiled| compiled.group.pass);
        for CompiledGroup { group, columns, .. } in groups {
            let number = |name: &String| {
                *numbers.entry(name.clone()).or_insert_with(|| {
                    self.names.push(name.clone());
                    self.names.len() - 1
                })
            };
            *columns = group.columns.iter().map(|column| &column.name).map(number).collect();
        }
    }

    pub(crate) fn part(&self, process: &Process) -> &ProcessCounters {
        &self.parts[self.indices[&*process.path]]
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Returns which run of the program a process belongs to, from 1, or zero if there was only
    /// one.
    pub fn pass(&self, process: &Process) -> u32 {
        self.part(process).pass
    }

    /// Returns the processes without the repeats, whose times would otherwise count twice.
    pub fn first_passes(&self) -> Vec<&'a Process> {
        self.trace.processes.iter().filter(|process| !self.part(process).is_repeat).collect()
    }

    /// Returns the process, and then those that repeated it with other counters.
    pub fn passes_of(&self, process: &'a Process) -> impl Iterator<Item = &'a Process> {
        let repeats = self.part(process).repeats.iter().map(|&index| &self.trace.processes[index]);
        [process].into_iter().chain(repeats)
    }

    /// Describes the columns that a process's dispatches can have, without those of other passes.
    pub fn column_infos(&self, process: &Process) -> Vec<ColumnInfo<'_>> {
        let (part, mut seen) = (self.part(process), FxHashSet::default());
        let uses = part.uses.values().chain(part.combined.iter().map(|combined| &combined.result));
        let all = uses.flat_map(|used| self.groups[used.group].column_infos(used.agent));
        all.filter(|info| seen.insert((info.agent, info.column))).collect()
    }

    pub fn description(&self, column: usize) -> &str {
        let mut all = self.groups.iter().flat_map(|compiled| compiled.column_infos(0));
        all.find(|info| info.column == column).map_or("", |info| info.description)
    }
}
