//! Turns lists of counters into a group for each pass and GPU.

use crate::formula::{accumulated, accumulates_previous};
use crate::packing::{least_passes, pack};
use crate::{Choice, Column, Definitions, Error, Gpu, Group, Meaning, roofline};
use rocprof_settings::Variables;
use std::collections::{BTreeMap, BTreeSet};

/// Limits the passes of one list, since packing takes memory that grows with their square.
const MAX_PASSES_OF_LIST: usize = 128;

/// Says what each pass counts on each GPU.
#[derive(Debug, Default)]
pub struct PassPlan {
    /// The groups, by pass and then by GPU. `None` means that the GPU has nothing to count in that
    /// pass.
    pub passes: Vec<Vec<Option<Group>>>,
    /// A line for each counter that no GPU will count.
    pub errors: Vec<Error>,
    /// Whether some GPU will count each choice, in the order of the lists. It is empty if the
    /// definitions could not be read.
    pub is_counted: Vec<bool>,
    /// A line for each counter that only some GPUs will count, although it was asked of all.
    pub warnings: Vec<String>,
}

impl PassPlan {
    /// Plans the passes. A list is split only if it must be, and lists are never merged.
    pub fn new(lists: &[Vec<Choice>], gpus: &[Gpu], variables: &impl Variables) -> Self {
        let mut loaded = BTreeMap::new();
        for architecture in gpus.iter().map(|gpu| &gpu.architecture) {
            loaded
                .entry(architecture)
                .or_insert_with(|| Definitions::load(architecture, variables));
        }
        let mut plan = Self::default();
        for error in loaded.values().filter_map(|definitions| definitions.as_ref().err()) {
            plan.errors.push(error.clone());
        }
        let definitions = gpus.iter().map(|gpu| loaded[&gpu.architecture].as_ref().ok());
        if let Some(definitions) = definitions.collect::<Option<Vec<_>>>() {
            let mut planners: Vec<_> = gpus.iter().zip(definitions).map(Planner::new).collect();
            lists.iter().for_each(|list| plan.add_list(list, &mut planners));
        }
        let mut seen = BTreeSet::new();
        plan.errors.retain(|error| seen.insert(error.clone()));
        plan
    }

    fn add_list(&mut self, list: &[Choice], planners: &mut [Planner]) {
        for choice in list {
            let (count, mut is_counted, mut causes) = (planners.len(), false, Vec::new());
            for (device, planner) in planners.iter_mut().enumerate() {
                if choice.device.is_none_or(|only| only == device) {
                    match planner.add_or_skip(choice) {
                        Ok(()) => is_counted = true,
                        Err(cause) => causes.push((device, cause)),
                    }
                }
            }
            self.is_counted.push(is_counted);
            if is_counted {
                let left_out = |(device, cause)| format!("GPU {device} goes without: {cause}");
                self.warnings.extend(causes.into_iter().map(left_out));
                continue;
            }
            // Prefer the error of a GPU that knows the name, since that one says more.
            let lacks_name = |&(device, _): &(usize, Error)| {
                planners[device].definitions.get(&choice.reference.name).is_none()
            };
            let cause =
                causes.into_iter().min_by_key(lacks_name).map(|first| first.1).unwrap_or_else(
                    || {
                        let shown = "as ROCR_VISIBLE_DEVICES shows them, from 0";
                        format!("{choice}: no such device; the number of GPUs is {count}, {shown}")
                    },
                );
            self.errors.push(choice.origin.error(cause));
        }
        if let Some(choice) = list.first().filter(|_| planners.iter().any(Planner::is_overfull)) {
            let cause = format!("the list needs more than {MAX_PASSES_OF_LIST} passes; split it");
            self.errors.push(choice.origin.error(cause));
            planners.iter_mut().for_each(|planner| planner.columns.clear());
        }
        let first = self.passes.len();
        for (device, groups) in
            planners.iter_mut().map(Planner::end_list).enumerate().collect::<Vec<_>>()
        {
            for (pass, group) in (first..).zip(groups) {
                if pass == self.passes.len() {
                    self.passes.push(vec![None; planners.len()]);
                }
                self.passes[pass][device] = group.map_err(|error| self.errors.push(error)).ok();
            }
        }
    }
}

/// Collects one GPU's columns, a list at a time.
struct Planner<'a> {
    gpu: &'a Gpu,
    definitions: &'a Definitions,
    /// The columns of the current list, each as a group by itself.
    columns: Vec<Group>,
    /// The names of those columns. A counter that a list has twice is counted once.
    names: BTreeSet<String>,
    /// The list's last SQ counter, which a following `SQ_ACCUM_PREV` adds up.
    level: Option<String>,
    /// Whether the list's last SQ counter was left out.
    lacks_level: bool,
    /// The expression that each name has had in any list.
    meanings: BTreeMap<String, String>,
}

impl<'a> Planner<'a> {
    fn new((gpu, definitions): (&'a Gpu, &'a Definitions)) -> Self {
        let (columns, names, level, lacks_level, meanings) = Default::default();
        Self { gpu, definitions, columns, names, level, lacks_level, meanings }
    }

    /// Adds a counter. `SQ_ACCUM_PREV` is left out with the counter that it was to add up, since it
    /// would add up another.
    fn add_or_skip(&mut self, choice: &Choice) -> Result<(), Error> {
        let name = choice.name().to_uppercase();
        if self.lacks_level && accumulates_previous(&name).is_some() {
            return Err(format!("{name} follows a counter that is not counted"));
        }
        let added = self.add(choice);
        if name.starts_with("SQ_") || name.starts_with("SQ:") {
            self.lacks_level = added.is_err();
        }
        added
    }

    fn add(&mut self, choice: &Choice) -> Result<(), Error> {
        let mut column = Column::of(choice, self.definitions);
        if column.name.eq_ignore_ascii_case(roofline::NAME)
            && self.definitions.get(&column.name).is_none()
        {
            return self.add_roofline(choice);
        }
        if let Some((accumulation, level)) =
            accumulates_previous(&column.name).zip(self.level.take())
        {
            column.expression = accumulated(&level, accumulation);
            let first =
                self.meanings.entry(column.name.clone()).or_insert(column.expression.clone());
            if *first != column.expression {
                column.name = format!("{}({level})", column.name);
            }
        } else if let Some(Meaning::Hardware { block, .. }) =
            self.definitions.get(&column.name).map(|definition| &definition.meaning)
        {
            self.level = (block == "SQ").then(|| column.name.clone());
        }
        let name = column.name.clone();
        if self.names.contains(&name) {
            return Ok(());
        }
        let alone = Group::new(self.gpu, self.definitions, vec![column])?;
        if let Some(cause) = alone.overfull_block(self.gpu) {
            let parts: Vec<&str> = alone.counters.iter().map(|counter| &*counter.name).collect();
            let advice =
                format!("count {}, then use --metric {name} on the trace", parts.join(" "));
            return Err(format!("{name} fits in no pass: {cause}; {advice}"));
        }
        self.columns.push(alone);
        self.names.insert(name);
        Ok(())
    }

    /// Adds those of the roofline's counters that this GPU has. It fails if there are none.
    fn add_roofline(&mut self, choice: &Choice) -> Result<(), Error> {
        let mut names = roofline::counters();
        names.retain(|name| self.definitions.get(name).is_some());
        if names.is_empty() {
            let architecture = &self.gpu.architecture;
            return Err(format!("{architecture} has none of the counters for a roofline"));
        }
        names.iter().try_for_each(|name| self.add(&Choice::parse(name, &choice.origin)?))
    }

    fn is_overfull(&self) -> bool {
        least_passes(self.gpu, &self.columns.iter().collect::<Vec<_>>()) > MAX_PASSES_OF_LIST
    }

    fn end_list(&mut self) -> Vec<Result<Group, Error>> {
        self.names.clear();
        self.lacks_level = false;
        let (columns, _) = (std::mem::take(&mut self.columns), self.level.take());
        let group = |pass: Vec<usize>| {
            let own = pass.into_iter().flat_map(|index| columns[index].columns.clone());
            Group::new(self.gpu, self.definitions, own.collect())
        };
        pack(self.gpu, &columns.iter().collect::<Vec<_>>()).into_iter().map(group).collect()
    }
}
