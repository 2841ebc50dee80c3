//! Describes what one pass counts on one GPU, and the columns that are computed from it.

use crate::formula::{Instances, Samples, resolve};
use crate::{Accumulation, Choice, Definition, Definitions, Dimension, Error, Evaluator};
use crate::{Gpu, InputLocation, Meaning, Shape};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Limits the samples of one event in all its instances. An MI300X has 352 at most.
const MAX_SAMPLES: usize = 1 << 14;

/// One event, in some or all of its block's instances.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HardwareCounter {
    pub name: String,
    pub block: String,
    pub event: u32,
    pub accumulation: Accumulation,
    /// How many instances the block has.
    pub block_instances: usize,
    /// The shape of its raw values.
    pub shape: Shape,
}

/// One value that the user asked for: a counter or a derived metric.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// The heading, such as `GPUBusy` or `TA_TA_BUSY[11]`.
    pub name: String,
    /// The expression to compute, which is nearly always just the name.
    pub expression: String,
}

/// Holds what one pass counts on one GPU, with all that a reader needs to compute its columns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    pub architecture: String,
    /// The number of this run of the program, from 1, or zero if there was to be only one run.
    pub pass: u32,
    /// The GPU's [`Gpu::properties`].
    pub properties: BTreeMap<String, u64>,
    /// The hardware counters. A dispatch's raw values are those of each counter, in this order.
    pub counters: Vec<HardwareCounter>,
    pub columns: Vec<Column>,
    /// The definitions of every name that the columns refer to.
    pub definitions: Vec<Definition>,
}

/// One line of a group's stored form. Each part has a line of JSON, so that none is too long for a
/// text of the trace.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredLine {
    Group { architecture: String, pass: u32, properties: BTreeMap<String, u64>, lines: usize },
    Counter(HardwareCounter),
    Column(Column),
    Definition(Definition),
}

impl Column {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), expression: name.to_owned() }
    }

    /// Makes the column for a choice, with its name in the definition's letter case.
    pub(crate) fn of(choice: &Choice, definitions: &Definitions) -> Self {
        let mut reference = choice.reference.clone();
        reference.name = match definitions.get(&reference.name) {
            _ if reference.event.is_some() => reference.name.to_uppercase(),
            Some(definition) => definition.name.clone(),
            None => reference.name,
        };
        Self::named(&reference.to_string())
    }
}

impl HardwareCounter {
    fn of(samples: &Samples, gpu: &Gpu) -> Result<Self, Error> {
        let Samples { name, block, event, accumulation, .. } = samples.clone();
        let found = gpu.blocks.get(&block).ok_or_else(|| {
            format!("{name} is of the block {block}, which {} lacks", gpu.architecture)
        })?;
        let (shape, block_instances) = (found.shape.clone(), found.shape.instances().len());
        let whole = Self { name, block, event, accumulation, block_instances, shape };
        Ok(Self { shape: whole.shape_of(samples)?, ..whole })
    }

    pub(crate) fn counts(&self, samples: &Samples) -> bool {
        (&self.block, self.event, self.accumulation)
            == (&samples.block, samples.event, samples.accumulation)
    }

    /// Returns the shape of those samples, whether or not this counter has them all.
    pub(crate) fn shape_of(&self, samples: &Samples) -> Result<Shape, Error> {
        if let Instances::Only(instance) = samples.instances
            && instance as usize >= self.block_instances
        {
            let (name, last) = (&samples.name, self.block_instances - 1);
            return Err(format!("{name} has no instance {instance}: the last is {name}[{last}]"));
        }
        let all = (0..=u8::MAX).take(self.block_instances);
        Ok(self.with_instances(all.filter(|&instance| samples.instances.include(instance))))
    }

    fn with_instances(&self, instances: impl Iterator<Item = u8>) -> Shape {
        let mut shape = self.shape.clone();
        if let Some(axis) = shape.0.iter_mut().find(|axis| axis.dimension == Dimension::Instance) {
            axis.indices = instances.collect();
            axis.indices.sort_unstable();
            axis.indices.dedup();
        }
        shape
    }

    /// Returns whether it is safe to compute with, even if it came from a damaged file.
    fn is_sound(&self) -> bool {
        let rises = |axis: &crate::Axis| axis.indices.is_sorted_by(|a, b| a < b);
        self.block_instances > 0
            && (1..=MAX_SAMPLES / self.block_instances)
                .contains(&(self.shape.value_count() / self.shape.instances().len().max(1)))
            && self.shape.0.is_sorted_by(|a, b| a.dimension < b.dimension)
            && self.shape.0.iter().all(rises)
    }
}

impl Group {
    /// Makes the group for those columns. It may need more registers than there are: see
    /// [`Group::overfull_block`].
    pub fn new(gpu: &Gpu, definitions: &Definitions, columns: Vec<Column>) -> Result<Self, Error> {
        let (architecture, properties) = (gpu.architecture.clone(), gpu.properties.clone());
        let mut group = Self { architecture, properties, ..Self::default() };
        for column in columns {
            let resolved = resolve(&column.expression, definitions, gpu)?;
            let blame = |cause| match definitions.get(&column.name) {
                Some(metric @ Definition { meaning: Meaning::Derived { .. }, .. }) => {
                    metric.origin.error(format_args!("{}: {cause}", metric.name))
                }
                _ => cause,
            };
            for samples in &resolved.samples {
                let needed = HardwareCounter::of(samples, gpu).map_err(blame)?;
                match group.counters.iter_mut().find(|counter| counter.counts(samples)) {
                    Some(known) => {
                        let both = known.shape.instances().iter().chain(needed.shape.instances());
                        known.shape = known.with_instances(both.copied());
                    }
                    None => group.counters.push(needed),
                }
            }
            Evaluator::default().add_column(&resolved.formula, &group.counters).map_err(blame)?;
            group.keep(column, resolved.definitions);
        }
        Ok(group)
    }

    fn keep<'a>(&mut self, column: Column, used: impl IntoIterator<Item = &'a Definition>) {
        for definition in used {
            if !self.definitions.iter().any(|known| known.name == definition.name) {
                self.definitions.push(definition.clone());
            }
        }
        if !self.columns.iter().any(|known| known.name == column.name) {
            self.columns.push(column);
        }
    }

    /// Returns how many raw values a dispatch has.
    pub fn value_count(&self) -> usize {
        self.counters.iter().map(|counter| counter.shape.value_count()).sum()
    }

    /// Returns the definition of a column's name, with or else without its `[instance]`. A constant
    /// or `SQ:4` has none.
    pub fn definition_of(&self, column: &Column) -> Option<&Definition> {
        let named = |name: &str| self.definitions.iter().find(|definition| definition.name == name);
        named(&column.name).or_else(|| named(column.name.split(['[', '(']).next()?))
    }

    /// Returns what the group's formulas are resolved against: its GPU without the blocks, and
    /// `others` with the group's own definitions added.
    fn context(&self, mut others: Definitions) -> (Gpu, Definitions) {
        let (architecture, properties) = (self.architecture.clone(), self.properties.clone());
        self.definitions.iter().cloned().for_each(|definition| others.add(definition));
        (Gpu { architecture, properties, ..Gpu::default() }, others)
    }

    /// Compiles the group's columns.
    pub fn evaluator(&self) -> Result<Evaluator, Error> {
        let (gpu, definitions) = self.context(Definitions::none(&self.architecture));
        let mut evaluator = Evaluator::default();
        for column in &self.columns {
            let formula = resolve(&column.expression, &definitions, &gpu)?.formula;
            evaluator.add_column(&formula, &self.counters)?;
        }
        Ok(evaluator)
    }

    /// Adds the column `NAME` or `NAME=EXPRESSION`, if the raw values allow. A name means what it
    /// did in the run, and otherwise what `definitions` say. A counter in the expression stands for
    /// its total, unless it is reduced or selected from.
    pub fn add_metric(&mut self, metric: &str, definitions: &Definitions) -> Result<(), Error> {
        let (gpu, mut definitions) = self.context(definitions.clone());
        let column = match metric.split_once('=') {
            Some((name, expression)) => {
                let (name, expression) = (name.trim(), expression.trim().to_owned());
                if self.definitions.iter().any(|known| known.name == name) {
                    return Err(format!("{name} is defined already; choose another name"));
                }
                let meaning = Meaning::Derived { expression, takes_totals: true };
                definitions.add(Definition::new(name, "", meaning, InputLocation::default())?);
                Column::named(name)
            }
            None => {
                Column::of(&Choice::parse(metric.trim(), &InputLocation::default())?, &definitions)
            }
        };
        let resolved = resolve(&column.expression, &definitions, &gpu)?;
        (Evaluator::default().add_column(&resolved.formula, &self.counters))
            .map_err(|cause| format!("{}: {cause}", column.name))?;
        self.keep(column, resolved.definitions);
        Ok(())
    }

    /// Joins the passes of one GPU into one group, whose raw values are those of each pass in
    /// order. A counter that several passes have is taken from the first, so evaluate a pass's own
    /// columns with that pass's group.
    pub fn join<'a>(passes: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut passes = passes.into_iter();
        let mut joined = Self { pass: 0, ..passes.next().cloned().unwrap_or_default() };
        for pass in passes {
            joined.counters.extend(pass.counters.iter().cloned());
            pass.columns.iter().for_each(|column| joined.keep(column.clone(), &pass.definitions));
        }
        joined
    }

    /// Returns the stored form.
    pub fn to_lines(&self) -> Vec<String> {
        let Self { architecture, pass, properties, counters, columns, definitions } = self.clone();
        let lines = 1 + counters.len() + columns.len() + definitions.len();
        [StoredLine::Group { architecture, pass, properties, lines }]
            .into_iter()
            .chain(counters.into_iter().map(StoredLine::Counter))
            .chain(columns.into_iter().map(StoredLine::Column))
            .chain(definitions.into_iter().map(StoredLine::Definition))
            .map(|line| serde_json::to_string(&line).expect("it has only strings and numbers"))
            .collect()
    }

    /// Reads the stored form. Fails unless all of its lines are there.
    pub fn from_lines<'a>(lines: impl IntoIterator<Item = &'a str>) -> Result<Self, Error> {
        let (mut group, mut count, mut expected) = (Self::default(), 0, None);
        for line in lines {
            count += 1;
            match serde_json::from_str(line).map_err(|error| error.to_string())? {
                StoredLine::Group { architecture, pass, properties, lines } => {
                    group = Self { architecture, pass, properties, ..group };
                    expected = Some(lines);
                }
                StoredLine::Counter(counter) => group.counters.push(counter),
                StoredLine::Column(column) => group.columns.push(column),
                StoredLine::Definition(definition) => group.definitions.push(definition),
            }
        }
        let is_whole =
            expected == Some(count) && group.counters.iter().all(HardwareCounter::is_sound);
        is_whole.then_some(group).ok_or("the description of its counters is incomplete".to_owned())
    }
}
