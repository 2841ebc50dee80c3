//! Resolves the names in an expression, until only hardware counters and numbers are left.

use crate::expression::{ACCUMULATIONS, Expression, Operator, Reduction, Reference, Selection};
use crate::{Accumulation, Definition, Definitions, Dimension, Error, Gpu, Meaning};

/// Limits the depth of a metric, together with all that it refers to.
const MAX_NESTING: usize = 48;
const MAX_TERMS: usize = 2048;
const DURATION: &str = "DURATION_NS";

/// An expression in which every name has been resolved.
#[derive(Debug)]
pub(crate) enum Formula {
    Number(f64),
    /// The kernel's duration in nanoseconds.
    Duration,
    Samples(Samples),
    Chain(Box<Self>, Vec<(Operator, Self)>),
    Reduce(Box<Self>, Reduction, Over),
    Select(Box<Self>, Vec<Selection>),
}

/// The dimensions that a reduction removes.
#[derive(Debug)]
pub(crate) enum Over {
    All,
    Only(Vec<Dimension>),
    AllButInstances,
}

/// Names a hardware counter, and the instances of it that a formula needs.
#[derive(Clone, Debug)]
pub(crate) struct Samples {
    pub(crate) name: String,
    pub(crate) block: String,
    pub(crate) event: u32,
    pub(crate) accumulation: Accumulation,
    pub(crate) instances: Instances,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Instances {
    All,
    /// The first so many instances, or all if there are fewer.
    First(u32),
    Only(u32),
}

impl Instances {
    pub(crate) fn include(self, instance: u8) -> bool {
        match self {
            Self::All => true,
            Self::First(count) => u32::from(instance) < count,
            Self::Only(only) => u32::from(instance) == only,
        }
    }
}

/// Returns the accumulation, if the name is one of the two counters that add up the counter in the
/// register before theirs.
pub(crate) fn accumulates_previous(name: &str) -> Option<Accumulation> {
    match name {
        "SQ_ACCUM_PREV" => Some(Accumulation::EveryFourthCycle),
        "SQ_ACCUM_PREV_HIRES" => Some(Accumulation::EveryCycle),
        _ => None,
    }
}

pub(crate) fn accumulated(name: &str, accumulation: Accumulation) -> String {
    format!("accumulate({name},{})", ACCUMULATIONS[accumulation as usize].0)
}

/// Holds a formula, with the counters and the definitions that it needs.
pub(crate) struct Resolved<'a> {
    pub(crate) formula: Formula,
    pub(crate) samples: Vec<Samples>,
    pub(crate) definitions: Vec<&'a Definition>,
}

/// Parses an expression, and resolves its names for one GPU.
pub(crate) fn resolve<'a>(
    expression: &str,
    definitions: &'a Definitions,
    gpu: &Gpu,
) -> Result<Resolved<'a>, Error> {
    let mut resolver = Resolver {
        definitions,
        gpu,
        inside: Vec::new(),
        used: Vec::new(),
        samples: Vec::new(),
        terms: 0,
    };
    match resolver.expression(&expression.parse()?, false, 0) {
        Ok(formula) => {
            Ok(Resolved { formula, samples: resolver.samples, definitions: resolver.used })
        }
        Err(cause) => Err(match resolver.inside.last() {
            Some(culprit) => culprit.origin.error(format_args!("{}: {cause}", culprit.name)),
            None => cause,
        }),
    }
}

struct Resolver<'a, 'gpu> {
    definitions: &'a Definitions,
    gpu: &'gpu Gpu,
    /// The metrics that are being expanded, the outermost first. After an error, the last is the
    /// one at fault.
    inside: Vec<&'a Definition>,
    used: Vec<&'a Definition>,
    samples: Vec<Samples>,
    terms: usize,
}

impl<'a> Resolver<'a, '_> {
    /// Resolves one expression. `takes_totals` is as in [`Meaning::Derived`].
    fn expression(
        &mut self,
        expression: &Expression,
        takes_totals: bool,
        depth: usize,
    ) -> Result<Formula, Error> {
        self.terms += 1;
        if depth > MAX_NESTING || self.terms > MAX_TERMS {
            self.inside.truncate(1);
            return Err(too_large());
        }
        let inner = |this: &mut Self, inner, totals| this.expression(inner, totals, depth + 1);
        Ok(match expression {
            Expression::Number(number) => Formula::Number(*number),
            Expression::Chain(first, others) => {
                let (first, mut resolved) = (inner(self, first, takes_totals)?, Vec::new());
                for (operator, other) in others {
                    resolved.push((*operator, inner(self, other, takes_totals)?));
                }
                Formula::Chain(first.into(), resolved)
            }
            Expression::Reduce(values, reduction, over) => {
                let over = if over.is_empty() { Over::All } else { Over::Only(over.clone()) };
                Formula::Reduce(inner(self, values, false)?.into(), *reduction, over)
            }
            Expression::Select(values, selections) => {
                Formula::Select(inner(self, values, false)?.into(), selections.clone())
            }
            Expression::Reference(reference) => match self.derived(reference)? {
                Some((expression, own_totals)) => {
                    let formula = inner(self, &expression, own_totals)?;
                    self.inside.pop();
                    total_if(takes_totals, formula)
                }
                None => total_if(takes_totals, self.leaf(expression, reference)?),
            },
            Expression::Accumulate(counter, _) | Expression::ReduceInstances(counter, ..) => {
                total_if(takes_totals, self.leaf(expression, counter)?)
            }
        })
    }

    /// Begins to expand the metric that the reference names, if it names one, and returns its
    /// expression.
    #[inline(never)]
    fn derived(&mut self, reference: &Reference) -> Result<Option<(Expression, bool)>, Error> {
        // Inside a metric that is named for an instance, that name means the counter's instance.
        let indexed = reference.instance.and_then(|_| self.definitions.get(&reference.to_string()));
        let indexed = indexed.filter(|own| self.inside.iter().all(|outer| outer.name != own.name));
        let found = indexed.or_else(|| self.definitions.get(&reference.name));
        let found = found.filter(|_| reference.event.is_none());
        let Some(
            metric @ Definition { meaning: Meaning::Derived { expression, takes_totals }, .. },
        ) = found
        else {
            return Ok(None);
        };
        if reference.instance.is_some() && indexed.is_none() {
            return Err(format!("{} is derived, so it has no instances", metric.name));
        }
        if let Some(first) = self.inside.iter().position(|outer| outer.name == metric.name) {
            let cycle = self.inside[first..].iter().chain([&metric]).map(|step| &*step.name);
            let cycle = cycle.collect::<Vec<_>>().join(" -> ");
            self.inside.truncate(first + 1);
            return Err(format!("it depends on itself: {cycle}"));
        }
        self.inside.push(metric);
        self.used.push(metric);
        Ok(Some((expression.parse()?, *takes_totals)))
    }

    /// Resolves a constant, the duration, or a hardware counter together with the function that `expression`
    /// applies to it.
    #[inline(never)]
    fn leaf(&mut self, expression: &Expression, counter: &Reference) -> Result<Formula, Error> {
        let is_bare = counter.instance.or(counter.event).is_none();
        if matches!(expression, Expression::Reference(_) if is_bare)
            && self.definitions.get(&counter.name).is_none()
        {
            if counter.name.eq_ignore_ascii_case(DURATION) {
                return Ok(Formula::Duration);
            }
            if let Some(constant) = self.gpu.constant(&counter.name) {
                return Ok(Formula::Number(constant as f64));
            }
        }
        let mut samples = self.hardware(counter)?;
        match *expression {
            Expression::ReduceInstances(_, _, 0) => return Err("it reduces no instance".to_owned()),
            Expression::ReduceInstances(_, _, count) if counter.instance.is_none() => {
                samples.instances = Instances::First(count);
            }
            Expression::Accumulate(_, Accumulation::None) => {}
            Expression::Accumulate(_, accumulation) => samples.accumulate(accumulation)?,
            _ => {}
        }
        self.samples.push(samples.clone());
        let samples = Formula::Samples(samples);
        Ok(match *expression {
            Expression::ReduceInstances(_, reduction, _) => {
                let totals = Formula::Reduce(samples.into(), Reduction::Sum, Over::AllButInstances);
                Formula::Reduce(totals.into(), reduction, Over::All)
            }
            _ => samples,
        })
    }

    fn hardware(
        &mut self,
        Reference { name, instance, event }: &Reference,
    ) -> Result<Samples, Error> {
        let (name, block, event) = match (event, self.definitions.get(name)) {
            (Some(event), _) => {
                (format!("{name}:{event}").to_uppercase(), name.to_uppercase(), event)
            }
            (_, Some(found @ Definition { meaning: Meaning::Hardware { block, event }, .. })) => {
                self.used.push(found);
                (found.name.clone(), block.clone(), event)
            }
            (_, Some(found)) => return Err(format!("{} is not a hardware counter", found.name)),
            (_, None) => return Err(self.definitions.unknown(name)),
        };
        if let Some(accumulation) = accumulates_previous(&name) {
            let previous = self.samples.iter().rfind(|samples| samples.block == block);
            let mut samples = (previous.cloned())
                .ok_or_else(|| format!("{name} must follow the SQ counter that it adds up"))?;
            return samples.accumulate(accumulation).map(|()| samples);
        }
        let instances = instance.map_or(Instances::All, Instances::Only);
        Ok(Samples { name, block, event: *event, accumulation: Accumulation::None, instances })
    }
}

impl Samples {
    fn accumulate(&mut self, accumulation: Accumulation) -> Result<(), Error> {
        if self.block != "SQ" {
            return Err(format!("only SQ accumulates, and {} is of {}", self.name, self.block));
        }
        if self.accumulation == Accumulation::None {
            (self.name, self.accumulation) = (accumulated(&self.name, accumulation), accumulation);
        }
        Ok(())
    }
}

fn total_if(takes_totals: bool, formula: Formula) -> Formula {
    match formula {
        Formula::Number(_) | Formula::Duration | Formula::Reduce(_, _, Over::All) => formula,
        _ if takes_totals => Formula::Reduce(formula.into(), Reduction::Sum, Over::All),
        _ => formula,
    }
}

#[cold]
fn too_large() -> Error {
    format!(
        "with all that it refers to, it has over {MAX_TERMS} terms or nests over {MAX_NESTING} deep"
    )
}
