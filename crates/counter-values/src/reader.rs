//! Gives each dispatch of one process its values.

use crate::Counters;
use crate::counters::{GroupOnAgent, ProcessCounters};
use crate::spool::Spool;
use rocprof_counters::{ByZero, Evaluator};
use rocprof_record::layout::gpu;
use rocprof_record::{Kind, TextId};
use rocprof_trace::{Error, Event, Process};
use rustc_hash::FxHashMap;
use std::io;
use std::ops::Range;

/// Selects which values a dispatch takes from the same dispatch in the later passes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Join {
    /// Only the metrics that no one pass could give.
    Combined,
    All,
}

/// Receives a dispatch of a repeat, with the values that the repeat counted itself.
type VisitRepeat<'a> = &'a mut dyn FnMut(&Process, &Event, &Reading);

/// The pass that a value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueOrigin {
    Own,
    OtherPass,
    Combined,
}

/// The value of one column for one dispatch.
pub struct Value {
    pub column: usize,
    /// The sum of its samples. `None` if it depends on a division by zero.
    pub total: Option<f64>,
    pub source: ValueOrigin,
    samples: Range<usize>,
}

/// Holds one dispatch's values, with at most one for each column.
#[derive(Default)]
pub struct Reading {
    pub values: Vec<Value>,
    samples: Vec<f64>,
    /// The index of each column in `values`.
    positions: Vec<Option<usize>>,
}

impl Reading {
    /// Returns a column's total, or `None` if it was not counted or has no value.
    pub fn get(&self, column: usize) -> Option<f64> {
        self.values[self.positions[column]?].total
    }

    /// Returns each column that has a value, with its total.
    pub fn totals(&self) -> impl Iterator<Item = (usize, f64)> {
        self.values.iter().filter_map(|value| Some((value.column, value.total?)))
    }

    /// Returns a value's samples, in the order of its column's shape.
    pub fn samples(&self, value: &Value) -> &[f64] {
        &self.samples[value.samples.clone()]
    }
}

/// Evaluates raw counts, and holds the latest result.
struct Calculator<'a> {
    counters: &'a Counters<'a>,
    by_zero: ByZero,
    /// The evaluator of each group that has been used.
    evaluators: FxHashMap<usize, Evaluator>,
    /// The duration of the current dispatch, if it finished.
    nanos: Option<u64>,
    reading: Reading,
}

impl Calculator<'_> {
    fn begin(&mut self, dispatch: &Event) {
        let [start, end] = dispatch.times();
        self.nanos = (!dispatch.is_unfinished()).then_some(end.0 - start.0);
        let Reading { values, samples, positions } = &mut self.reading;
        for value in values.drain(..) {
            positions[value.column] = None;
        }
        samples.clear();
    }

    fn add(&mut self, group: usize, raw: &[u64], source: ValueOrigin) {
        let (compiled, reading) = (&self.counters.groups[group], &mut self.reading);
        let evaluator = self.evaluators.entry(group).or_insert_with(|| compiled.evaluator.clone());
        evaluator.evaluate(raw, self.nanos, self.by_zero);
        for (index, (&column, total)) in compiled.columns.iter().zip(evaluator.totals()).enumerate()
        {
            if reading.positions[column].is_none() {
                reading.positions[column] = Some(reading.values.len());
                let first = reading.samples.len();
                reading.samples.extend_from_slice(evaluator.values(index));
                let samples = first..reading.samples.len();
                reading.values.push(Value { column, total, source, samples });
            }
        }
    }
}

/// Counts how many of one process's dispatches could be read and joined.
struct Pass<'a> {
    process: &'a Process,
    part: &'a ProcessCounters,
    /// How many dispatches had all their values, and how many only some.
    whole: u64,
    incomplete: u64,
    /// For a repeat, how many of its whole dispatches the first pass has too. `different` counts
    /// those that were of another kernel or GPU there, with the ID of the first.
    found: u64,
    different: Option<(u64, u64)>,
}

impl<'a> Pass<'a> {
    fn new(counters: &'a Counters, process: &'a Process) -> Self {
        let part = counters.part(process);
        Self { process, part, whole: 0, incomplete: 0, found: 0, different: None }
    }

    /// Appends the raw values to `raw` and returns their group's ID, if they are all there.
    fn take(&mut self, counters: &Counters, event: &Event, raw: &mut Vec<u64>) -> Option<u64> {
        let counts = event.counts()?;
        let expected = |used: &GroupOnAgent| counters.groups[used.group].value_count;
        if self.part.uses.get(&counts.group).map(expected) != Some(counts.values.len()) {
            self.incomplete += 1;
            return None;
        }
        self.whole += 1;
        raw.extend_from_slice(&counts.values);
        Some(counts.group)
    }

    fn warning(&self) -> Option<String> {
        let (name, count) = (&self.process.metadata, self.incomplete);
        let all = self.whole + count;
        (count > 0).then(|| {
            format!("{name}: {count} of {all} counted dispatches lack some values, and show none")
        })
    }
}

/// Computes the values of one process's dispatches, in the order in which they are read.
pub struct Reader<'a> {
    calculator: Calculator<'a>,
    join: Join,
    own: Pass<'a>,
    repeats: Vec<Pass<'a>>,
    spool: Option<Spool>,
    /// The current dispatch's raw values from all passes. `present` says where each pass's are.
    raw: Vec<u64>,
    present: Vec<(GroupOnAgent, Range<usize>)>,
    joined: Vec<u64>,
    warnings: Vec<String>,
}

impl Counters<'_> {
    /// Returns a reader for a process, or `None` if it counted nothing. If the reader will need the
    /// process's repeats, this reads them now, and calls `visit` for each of their counted
    /// dispatches.
    pub fn reader<'a>(
        &'a self,
        process: &'a Process,
        (by_zero, join): (ByZero, Join),
        visit: Option<VisitRepeat>,
    ) -> Result<Option<Reader<'a>>, Error> {
        if !process.has_counts() && self.part(process).repeats.is_empty() {
            return Ok(None);
        }
        let reading = Reading { positions: vec![None; self.names.len()], ..Reading::default() };
        let (evaluators, repeats, spool, raw, present, joined, warnings) = Default::default();
        let calculator = Calculator { counters: self, by_zero, evaluators, nanos: None, reading };
        let own = Pass::new(self, process);
        let mut reader =
            Reader { calculator, join, own, repeats, spool, raw, present, joined, warnings };
        let part = reader.own.part;
        if !part.repeats.is_empty() && (join == Join::All || !part.combined.is_empty()) {
            reader.read_repeats(visit)?;
        }
        Ok(Some(reader))
    }
}

fn identify(event: &Event) -> (u64, TextId) {
    (event.record.arg(gpu::SERIAL), TextId(event.record.arg(0)))
}

impl Reader<'_> {
    fn read_repeats(&mut self, mut visit: Option<VisitRepeat>) -> Result<(), Error> {
        let (counters, repeats) = (self.calculator.counters, &self.own.part.repeats);
        let mut spool = Spool::new(repeats.len()).map_err(Error::NoScratchSpace)?;
        for (number, &index) in repeats.iter().enumerate() {
            let process = &counters.trace.processes[index];
            let mut pass = Pass::new(counters, process);
            // It ran later, so a window of time is meant for the first pass alone.
            let outcome = process.for_each_event_at_any_time(|event| {
                self.raw.clear();
                let Some(id) = pass.take(counters, &event, &mut self.raw) else { return Ok(()) };
                if let Some(visit) = &mut visit {
                    self.calculator.begin(&event);
                    self.calculator.add(pass.part.uses[&id].group, &self.raw, ValueOrigin::Own);
                    visit(process, &event, &self.calculator.reading);
                }
                let (dispatch, kernel) = identify(&event);
                spool.add((dispatch, number), kernel, id, &self.raw).map_err(Error::NoScratchSpace)
            })?;
            self.warnings.extend(process.warnings(&outcome));
            if let dropped @ 1.. = outcome.losses.total() {
                let (name, number) = (&process.metadata, pass.part.pass);
                self.warnings.push(format!("{name}, of pass {number}, lacks {dropped} records"));
            }
            self.repeats.push(pass);
        }
        spool.flush().map_err(Error::NoScratchSpace)?;
        self.spool = Some(spool);
        Ok(())
    }

    /// Returns an event's values, or `None` unless it is a dispatch with all its counts.
    pub fn read(&mut self, event: &Event) -> Result<Option<&Reading>, Error> {
        if event.operation.kind != Kind::Kernel {
            return Ok(None);
        }
        self.calculator.begin(event);
        self.present.clear();
        self.raw.clear();
        if let Some(id) = self.own.take(self.calculator.counters, event, &mut self.raw) {
            let used = self.own.part.uses[&id];
            self.calculator.add(used.group, &self.raw, ValueOrigin::Own);
            self.present.push((used, 0..self.raw.len()));
        }
        self.add_repeats(event).map_err(Error::NoScratchSpace)?;
        self.add_combined();
        Ok(Some(&self.calculator.reading).filter(|reading| !reading.values.is_empty()))
    }

    fn add_repeats(&mut self, event: &Event) -> io::Result<()> {
        let Some(spool) = &mut self.spool else { return Ok(()) };
        let (dispatch, kernel) = identify(event);
        let agent = event.operation.field("agent").map(|field| field.value(&event.record));
        for (number, pass) in self.repeats.iter_mut().enumerate() {
            let Some(slot) = spool.find(dispatch, number)? else { continue };
            let used = pass.part.uses[&slot.group];
            pass.found += 1;
            if (slot.kernel, Some(used.agent)) != (kernel, agent) {
                pass.different.get_or_insert((0, dispatch)).0 += 1;
                continue;
            }
            let first = self.raw.len();
            spool.read(
                slot,
                self.calculator.counters.groups[used.group].value_count,
                &mut self.raw,
            )?;
            self.present.push((used, first..self.raw.len()));
            if self.join == Join::All {
                self.calculator.add(used.group, &self.raw[first..], ValueOrigin::OtherPass);
            }
        }
        Ok(())
    }

    fn add_combined(&mut self) {
        for combined in &self.own.part.combined {
            self.joined.clear();
            let append = |&group: &usize| {
                let wanted = GroupOnAgent { agent: combined.result.agent, group };
                let (_, place) = self.present.iter().find(|(used, _)| *used == wanted)?;
                self.joined.extend_from_slice(&self.raw[place.clone()]);
                Some(())
            };
            if combined.needs.iter().try_for_each(append).is_some() {
                self.calculator.add(combined.result.group, &self.joined, ValueOrigin::Combined);
            }
        }
    }

    /// Returns the warnings about the values. Call it after the last event.
    pub fn warnings(mut self) -> Vec<String> {
        let (first, sees_all) = (self.own.part.pass, self.own.process.window().is_none());
        self.warnings.extend(self.own.warning());
        for pass in &self.repeats {
            let (name, number) = (&pass.process.metadata, pass.part.pass);
            let unjoined = |count: u64, how: &str| {
                let all = pass.whole;
                format!(
                    "{name}: {count} of the {all} dispatches of pass {number} {how} pass {first}, \
                    and are not joined with it; the program must launch the same in each run"
                )
            };
            self.warnings.extend(pass.warning());
            if let Some((count, dispatch)) = pass.different {
                let how = format!("(from ID {dispatch}) are of another kernel or GPU in");
                self.warnings.push(unjoined(count, &how));
            }
            if sees_all && pass.found < pass.whole {
                self.warnings.push(unjoined(pass.whole - pass.found, "are missing from"));
            }
        }
        self.warnings
    }
}
