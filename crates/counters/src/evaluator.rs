//! Computes a group's columns from one dispatch's raw values.
//!
//! Shapes are known beforehand, so the formulas become a list of steps over one array, and a
//! dispatch allocates nothing.

use crate::expression::{Operator, Reduction, Selection};
use crate::formula::{Formula, Instances, Over, Samples};
use crate::{Dimension, Error, HardwareCounter, Shape};
use std::ops::Range;

const MAX_CELLS: usize = 1 << 22;

/// Chooses the result of a division by zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByZero {
    /// The quotient has no value, and neither has anything that depends on it.
    Empty,
    /// The quotient is zero, as in AMD's tools.
    Zero,
}

/// Locates one term's values in the array of cells.
#[derive(Clone, Debug)]
struct Values {
    first: usize,
    shape: Shape,
}

#[derive(Clone, Debug)]
enum Action {
    /// Loads the raw values at these positions.
    Load(Vec<usize>),
    LoadDuration,
    Copy(Vec<usize>),
    /// Applies an operator to two runs of cells. A side that is one cell is combined with each cell
    /// of the other.
    Combine(Operator, [Range<usize>; 2]),
    /// Reduces a run of cells. It holds the first cell, and for each cell of the run the result
    /// that it belongs to.
    Reduce(Reduction, usize, Vec<usize>),
}

/// Holds a group's compiled formulas, and the values from their last evaluation.
#[derive(Clone, Debug, Default)]
pub struct Evaluator {
    cells: Vec<f64>,
    /// The steps, each with the cells that it writes. Those come after the cells that it reads.
    steps: Vec<(Action, Range<usize>)>,
    columns: Vec<Values>,
}

impl Values {
    fn cells(&self) -> Range<usize> {
        self.first..self.first + self.shape.value_count()
    }
}

impl Evaluator {
    /// Computes all the columns. `raw` is in the order of the group's counters, and any value that
    /// it lacks counts as none. `nanos` is the time over which they were counted, if that is known.
    pub fn evaluate(&mut self, raw: &[u64], nanos: Option<u64>, by_zero: ByZero) {
        for (action, target) in &self.steps {
            let (known, results) = self.cells[..target.end].split_at_mut(target.start);
            match action {
                Action::Load(positions) => {
                    let value = |&at: &usize| raw.get(at).map_or(f64::NAN, |&count| count as f64);
                    results.iter_mut().zip(positions).for_each(|(cell, at)| *cell = value(at));
                }
                Action::LoadDuration => results.fill(nanos.map_or(f64::NAN, |nanos| nanos as f64)),
                Action::Copy(cells) => {
                    results.iter_mut().zip(cells).for_each(|(cell, &at)| *cell = known[at]);
                }
                Action::Combine(operator, sides) => {
                    let [left, right] = sides.clone().map(|side| known[side].iter().cycle());
                    for (cell, (&left, &right)) in results.iter_mut().zip(left.zip(right)) {
                        *cell = operator.apply(left, right, by_zero);
                    }
                }
                Action::Reduce(reduction, first, owners) => {
                    reduction.apply(&known[*first..], owners, results);
                }
            }
        }
    }

    /// Returns a column's values, in the order of its [`Evaluator::shape`]. NaN stands for no
    /// value.
    pub fn values(&self, column: usize) -> &[f64] {
        &self.cells[self.columns[column].cells()]
    }

    /// Returns the shape of a column's values.
    pub fn shape(&self, column: usize) -> &Shape {
        &self.columns[column].shape
    }

    /// Returns the sum of each column's values.
    pub fn totals(&self) -> impl Iterator<Item = Option<f64>> {
        let total = |column| self.values(column).iter().sum::<f64>();
        (0..self.columns.len()).map(total).map(|total| total.is_finite().then_some(total))
    }

    /// Compiles one more column. `counters` describes the raw values.
    pub(crate) fn add_column(
        &mut self,
        formula: &Formula,
        counters: &[HardwareCounter],
    ) -> Result<(), Error> {
        self.compile(formula, counters).map(|values| self.columns.push(values))
    }

    fn step(&mut self, shape: Shape, action: Option<Action>) -> Result<Values, Error> {
        let values = Values { first: self.cells.len(), shape };
        if values.cells().end > MAX_CELLS {
            return Err(format!("it takes more than {MAX_CELLS} values to compute"));
        }
        self.cells.resize(values.cells().end, f64::NAN);
        self.steps.extend(action.map(|action| (action, values.cells())));
        Ok(values)
    }

    fn compile(
        &mut self,
        formula: &Formula,
        counters: &[HardwareCounter],
    ) -> Result<Values, Error> {
        match formula {
            Formula::Number(number) => {
                let constant = self.step(Shape::default(), None)?;
                self.cells[constant.first] = *number;
                Ok(constant)
            }
            Formula::Duration => self.step(Shape::default(), Some(Action::LoadDuration)),
            Formula::Samples(samples) => self.load(samples, counters),
            Formula::Chain(first, others) => {
                let mut left = self.compile(first, counters)?;
                for (operator, other) in others {
                    let right = self.compile(other, counters)?;
                    left = self.combine(*operator, left, right)?;
                }
                Ok(left)
            }
            Formula::Reduce(inner, reduction, over) => {
                self.compile(inner, counters).and_then(|all| self.reduce(all, *reduction, over))
            }
            Formula::Select(inner, selections) => {
                selections.iter().try_fold(self.compile(inner, counters)?, |all, selection| {
                    self.select(all, selection)
                })
            }
        }
    }

    /// Adds the step that loads a counter's samples. After passes are joined, the instances of one
    /// event may be in several counters.
    #[inline(never)]
    fn load(&mut self, samples: &Samples, counters: &[HardwareCounter]) -> Result<Values, Error> {
        let starts = counters.iter().scan(0, |next, counter| {
            Some((std::mem::replace(next, *next + counter.shape.value_count()), counter))
        });
        let stored: Vec<_> = starts.filter(|(_, counter)| counter.counts(samples)).collect();
        let (_, any) = stored.first().ok_or_else(|| format!("{} was not counted", samples.name))?;
        let shape = any.shape_of(samples)?;
        let position = |place: crate::Coordinates| {
            let find = |(first, counter): &(usize, &HardwareCounter)| {
                Some(first + counter.shape.position(place)?)
            };
            let instance = place[Dimension::Instance as usize];
            (stored.iter().find_map(find))
                .ok_or_else(|| format!("{}[{instance}] was not counted", samples.name))
        };
        let positions = shape.places().map(position).collect::<Result<_, _>>()?;
        let is_one = matches!(samples.instances, Instances::Only(_));
        let axes =
            shape.0.into_iter().filter(|axis| !is_one || axis.dimension != Dimension::Instance);
        self.step(Shape(axes.collect()), Some(Action::Load(positions)))
    }

    #[inline(never)]
    fn combine(
        &mut self,
        operator: Operator,
        left: Values,
        right: Values,
    ) -> Result<Values, Error> {
        let sides = [left.cells(), right.cells()];
        let shape = match sides.clone().map(|side| side.len()) {
            [1, 1] if left.shape.0.is_empty() => right.shape,
            [1, other] if other > 1 => right.shape,
            [own, other] if own == other || other == 1 => left.shape,
            [own, other] => {
                return Err(format!(
                    "it combines {own} values with {other}; reduce one side first"
                ));
            }
        };
        self.step(shape, Some(Action::Combine(operator, sides)))
    }

    #[inline(never)]
    fn reduce(&mut self, all: Values, reduction: Reduction, over: &Over) -> Result<Values, Error> {
        let stays = |dimension: Dimension| match over {
            Over::All => false,
            Over::Only(dimensions) => !dimensions.contains(&dimension),
            Over::AllButInstances => dimension == Dimension::Instance,
        };
        let shape =
            Shape(all.shape.0.iter().filter(|axis| stays(axis.dimension)).cloned().collect());
        let owners = all.shape.places().filter_map(|place| shape.position(place)).collect();
        self.step(shape, Some(Action::Reduce(reduction, all.first, owners)))
    }

    #[inline(never)]
    fn select(&mut self, all: Values, (dimension, ranges): &Selection) -> Result<Values, Error> {
        let is_wanted = |index: u8| ranges.iter().any(|range| range.contains(&index.into()));
        let has_dimension = all.shape.0.iter().any(|axis| axis.dimension == *dimension);
        let mut shape = all.shape.clone().narrowed(*dimension, is_wanted);
        if shape.value_count() == 0 || !has_dimension && !is_wanted(0) {
            return Err(format!("it selects an index that {} lacks", dimension.name()));
        }
        let cells = shape.places().filter_map(|place| Some(all.first + all.shape.position(place)?));
        let cells = cells.collect();
        shape.0.retain(|axis| axis.dimension != *dimension || axis.indices.len() > 1);
        self.step(shape, Some(Action::Copy(cells)))
    }
}

impl Operator {
    fn apply(self, left: f64, right: f64, by_zero: ByZero) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide if right != 0.0 => left / right,
            Self::Divide if by_zero == ByZero::Zero => 0.0,
            Self::Divide => f64::NAN,
        }
    }
}

impl Reduction {
    fn apply(self, values: &[f64], owners: &[usize], results: &mut [f64]) {
        results.fill(match self {
            Self::Sum | Self::Mean => 0.0,
            Self::Least => f64::INFINITY,
            Self::Most => f64::NEG_INFINITY,
        });
        for (&value, &owner) in values.iter().zip(owners) {
            let result = &mut results[owner];
            match self {
                Self::Sum | Self::Mean => *result += value,
                Self::Least if value < *result => *result = value,
                Self::Most if value > *result => *result = value,
                _ if value.is_nan() => *result = value,
                _ => {}
            }
        }
        if self == Self::Mean {
            let share = (owners.len() / results.len()) as f64;
            results.iter_mut().for_each(|result| *result /= share);
        }
    }
}
