//! Adds metrics after the run, which are computed from the raw values that it stored.

use crate::Counters;
use crate::counters::{Combined, CompiledGroup, GroupOnAgent};
use rocprof_counters::{Definitions, Error, Group};
use std::collections::{BTreeMap, BTreeSet};

/// The way in which a metric is computed from several groups of one GPU.
enum Recipe {
    /// A new group whose only column is the metric, and the groups whose raw values it needs.
    Join(usize, Vec<usize>),
    /// One of the groups can compute it alone.
    Needless,
    Impossible(Error),
}

impl Counters<'_> {
    /// Adds metrics, each given as `NAME` or `NAME=EXPRESSION`, which may use the earlier ones.
    /// `load` returns an architecture's definitions. It is an error if no dispatch could have one
    /// of the metrics.
    pub fn add_metrics(
        &mut self,
        metrics: &[String],
        load: impl Fn(&str) -> Result<Definitions, Error>,
    ) -> Result<(), Error> {
        let Some(first) = metrics.first() else { return Ok(()) };
        if self.groups.is_empty() {
            return Err(format!("{first}: the trace has no counters; run with --pmc"));
        }
        let architectures: BTreeSet<String> =
            self.groups.iter().map(|compiled| compiled.group.architecture.clone()).collect();
        let loaded = |architecture: String| load(&architecture).map(|all| (architecture, all));
        let definitions = architectures.into_iter().map(loaded).collect::<Result<_, _>>()?;
        let stored = self.groups.len();
        for count in 1..=metrics.len() {
            self.add_last(&metrics[..count], stored, &definitions)?;
            self.number_columns();
        }
        Ok(())
    }

    /// Adds the last of `metrics`. The first `stored` groups are the run's, and the rest were made
    /// for earlier metrics.
    fn add_last(
        &mut self,
        metrics: &[String],
        stored: usize,
        definitions: &BTreeMap<String, Definitions>,
    ) -> Result<(), Error> {
        let metric = &metrics[metrics.len() - 1];
        if let Some((name, _)) = metric.split_once('=')
            && self.names.iter().any(|known| known == name.trim())
        {
            return Err(format!("{} is a column already; choose another name", name.trim()));
        }
        let (mut has_it, mut cause) = (vec![false; stored], None);
        for (compiled, has_it) in self.groups.iter_mut().zip(&mut has_it) {
            let mut group = compiled.group.clone();
            match group.add_metric(metric, &definitions[&group.architecture]) {
                Ok(()) => (*compiled, *has_it) = (CompiledGroup::new(group)?, true),
                Err(error) => _ = cause.get_or_insert(error),
            }
        }

        let (mut recipes, mut is_possible) = (BTreeMap::new(), has_it.contains(&true));
        for index in 0..self.parts.len() {
            for (agent, groups) in self.groups_by_agent(index) {
                let recipe = recipes.entry(groups).or_insert_with_key(|groups| {
                    if groups.iter().any(|&group| has_it[group]) {
                        Recipe::Needless
                    } else {
                        self.recipe(groups, metrics, definitions)
                    }
                });
                match recipe {
                    Recipe::Join(group, needs) => {
                        let (result, needs) =
                            (GroupOnAgent { agent, group: *group }, needs.clone());
                        self.parts[index].combined.push(Combined { result, needs });
                        is_possible = true;
                    }
                    Recipe::Needless => {}
                    Recipe::Impossible(error) => cause = Some(error.clone()),
                }
            }
        }
        cause.filter(|_| !is_possible).map_or(Ok(()), |cause| Err(cause + &self.what_is_stored()))
    }

    /// Returns the groups that a process and its repeats used on each agent. A repeat itself has
    /// none.
    fn groups_by_agent(&self, index: usize) -> BTreeMap<u64, Vec<usize>> {
        let (part, mut groups) = (&self.parts[index], BTreeMap::<_, Vec<_>>::new());
        let passes = [part].into_iter().chain(part.repeats.iter().map(|&other| &self.parts[other]));
        for used in passes.filter(|_| !part.is_repeat).flat_map(|pass| pass.uses.values()) {
            groups.entry(used.agent).or_default().push(used.group);
        }
        groups
    }

    fn recipe(
        &mut self,
        groups: &[usize],
        metrics: &[String],
        definitions: &BTreeMap<String, Definitions>,
    ) -> Recipe {
        let (metric, earlier) = metrics.split_last().expect("there is one to add");
        let join = |groups: &[usize]| {
            let mut joined = Group::join(groups.iter().map(|&group| &self.groups[group].group));
            let definitions = &definitions[&joined.architecture];
            // An earlier metric that fails is already present or cannot be computed, which matters
            // only if this one uses it.
            for metric in earlier {
                _ = joined.add_metric(metric, definitions);
            }
            joined.columns.clear();
            joined.add_metric(metric, definitions).map(|()| joined)
        };
        let (mut needs, mut joined) = match join(groups) {
            Ok(joined) => (groups.to_vec(), joined),
            Err(cause) => return Recipe::Impossible(cause),
        };
        // A dispatch that only some passes have can still have the metric.
        for index in (0..needs.len()).rev() {
            let fewer = [&needs[..index], &needs[index + 1..]].concat();
            if let Some(Ok(smaller)) = (!fewer.is_empty()).then(|| join(&fewer)) {
                (needs, joined) = (fewer, smaller);
            }
        }
        let passes: BTreeSet<_> = needs.iter().map(|&need| self.groups[need].group.pass).collect();
        if passes.len() < needs.len() {
            let name = &joined.columns[0].name;
            return Recipe::Impossible(format!(
                "{name}: no dispatch has all its counters, as their groups took turns; \
                count them in one group, or rerun for each"
            ));
        }
        match CompiledGroup::new(joined) {
            Ok(compiled) => self.groups.push(compiled),
            Err(cause) => return Recipe::Impossible(cause),
        }
        Recipe::Join(self.groups.len() - 1, needs)
    }

    /// Returns the end of an error message, which lists the counters that the trace has.
    fn what_is_stored(&self) -> String {
        const LISTED: usize = 24;

        let counters = self.groups.iter().flat_map(|compiled| &compiled.group.counters);
        let names: BTreeSet<&str> = counters.map(|counter| &*counter.name).collect();
        let rest = if names.len() > LISTED { " …" } else { "" };
        let listed = Vec::from_iter(names.into_iter().take(LISTED)).join(" ");
        format!("; the trace has raw values of {listed}{rest}")
    }
}
