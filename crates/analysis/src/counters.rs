//! Totals each kernel's hardware counters over all its dispatches, processes and passes.

use crate::answers::{self, CountedKernel, CounterColumn, CounterFigure, Top};
use crate::kernels::{self, GpuModel};
use rocprof_counter_values::{ByZero, Counters, Join, Reading, ValueOrigin, ValueStats, unit};
use rocprof_record::TextId;
use rocprof_symbols::Symbols;
use rocprof_trace::{Error, Event, OTHER_NAMES, Process, Texts};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Holds a value from the earliest pass that has one, so that a counter in several passes counts
/// once.
#[derive(Default)]
struct OfFirstPass<T>(Option<(u32, T)>);

impl<T: Default> OfFirstPass<T> {
    fn at(&mut self, pass: u32) -> Option<&mut T> {
        self.0.take_if(|(first, _)| pass < *first);
        let (first, value) = self.0.get_or_insert_with(|| (pass, T::default()));
        (*first == pass).then_some(value)
    }

    fn into_inner(self) -> T {
        self.0.map(|(_, value)| value).unwrap_or_default()
    }
}

#[derive(Default)]
struct Kernel {
    /// How many dispatches were counted, and their nanoseconds.
    dispatches: OfFirstPass<[u64; 2]>,
    /// The statistics of each column.
    all_stats: BTreeMap<usize, OfFirstPass<ValueStats>>,
    /// The indices in [`KernelCounters::models`] of the GPUs that ran it.
    models: BTreeSet<usize>,
}

#[derive(Default)]
pub(crate) struct KernelCounters {
    /// The kernels, by symbol.
    kernels: FxHashMap<TextId, Kernel>,
    passes: BTreeSet<u32>,
    models: Vec<GpuModel>,
    /// The index in `models` of each GPU of the process that is being read.
    agents: BTreeMap<u64, usize>,
}

impl KernelCounters {
    fn add(&mut self, pass: u32, event: &Event, reading: &Reading, takes_other_passes: bool) {
        let kernel = self.kernels.entry(TextId(event.record.arg(0))).or_default();
        let agent = event.operation.field("agent").map(|field| field.value(&event.record));
        kernel.models.extend(agent.and_then(|agent| self.agents.get(&agent)));
        if let Some([count, nanos]) = kernel.dispatches.at(pass) {
            let [start, end] = event.times();
            (*count, *nanos) = (*count + 1, nanos.saturating_add(end.0 - start.0));
        }
        for value in &reading.values {
            if value.source != ValueOrigin::OtherPass || takes_other_passes {
                let stats = kernel.all_stats.entry(value.column).or_default().at(pass);
                if let Some((stats, total)) = stats.zip(value.total) {
                    stats.add(total);
                }
            }
        }
    }

    fn note_models(&mut self, process: &Process, texts: &Texts) {
        self.agents.clear();
        for &agent in process.catalog.agents.keys() {
            let Some(model) = GpuModel::of(&process.catalog, texts, agent) else { continue };
            let known = self.models.iter().position(|known| *known == model);
            self.agents.insert(agent, known.unwrap_or(self.models.len()));
            self.models.extend(known.is_none().then_some(model));
        }
    }

    /// Adds a process and the passes that repeat it. Returns the warnings.
    pub(crate) fn read(
        &mut self,
        counters: &Counters,
        process: &Process,
        texts: &Texts,
    ) -> Result<Vec<String>, Error> {
        if counters.is_empty() {
            return Ok(Vec::new());
        }
        self.note_models(process, texts);
        self.passes.extend(counters.passes_of(process).map(|pass| counters.pass(pass)));
        // Each pass adds its own values, so the passes need not launch in the same order. With a
        // window of time they must be joined, since only the first pass's dispatches show which are
        // in it.
        let has_window = process.window().is_some();
        let mut add_repeat = |repeat: &Process, event: &Event, reading: &Reading| {
            if !has_window {
                self.add(counters.pass(repeat), event, reading, false);
            }
        };
        let counting = (ByZero::Empty, Join::All);
        let Some(mut reader) = counters.reader(process, counting, Some(&mut add_repeat))? else {
            return Ok(Vec::new());
        };
        let pass = counters.pass(process);
        process.for_each_event(|event| {
            if let Some(reading) = reader.read(&event)? {
                self.add(pass, &event, reading, has_window);
            }
            Ok::<(), Error>(())
        })?;
        Ok(reader.warnings())
    }

    /// Returns a warning if `GRBM_COUNT` is zero for a kernel. It counts the GPU's clock, so a true
    /// value is never zero.
    pub(crate) fn warning_of_zeros(&self, counters: &Counters) -> Option<String> {
        let column = counters.names.iter().position(|name| name == "GRBM_COUNT")?;
        let all_stats = self.kernels.values().filter_map(|kernel| kernel.all_stats.get(&column)?.0);
        all_stats.into_iter().any(|(_, stats)| stats.count > 0 && stats.min == 0.0).then(|| {
            "GRBM_COUNT is 0 for a kernel, so the GPU was not counting and other zeros may be false \
             too; on gfx11 and later, set its power_dpm_force_performance_level to profile_standard"
                .to_owned()
        })
    }

    /// Returns the results, or `None` if the run asked for no counters.
    pub(crate) fn answers(
        self,
        counters: &Counters,
        symbols: &mut Symbols,
        top: usize,
    ) -> Option<answers::Counters> {
        let describe = |(column, name): (usize, &String)| CounterColumn {
            name: name.clone(),
            description: counters.description(column).to_owned(),
            unit: unit(name),
        };
        let all_stats = |(column, stats): (usize, OfFirstPass<ValueStats>)| {
            let stats @ ValueStats { count, total, .. } = stats.into_inner();
            let (name, mean) = (counters.names[column].clone(), stats.mean());
            let [total, min, max] =
                [total, stats.min, stats.max].map(|value| mean.and(Some(value)));
            CounterFigure { name, count, total, mean, min, max }
        };
        let only_model = |used: &BTreeSet<usize>| {
            used.first().filter(|_| used.len() == 1).map(|&index| &self.models[index])
        };
        let row = |(symbol, kernel): (TextId, Kernel)| {
            let [dispatches, total_ns] = kernel.dispatches.into_inner();
            let name = symbols.kernel(symbol).unwrap_or(OTHER_NAMES).to_owned();
            let counters: Vec<_> = kernel.all_stats.into_iter().map(all_stats).collect();
            let mean = |name: &str| counters.iter().find(|counter| counter.name == name)?.mean;
            let nanos = total_ns as f64 / dispatches.max(1) as f64;
            let rates = kernels::rates(mean, nanos, only_model(&kernel.models));
            CountedKernel { name, dispatches, total_ns, counters, rates }
        };
        let used = self.kernels.values().flat_map(|kernel| &kernel.models).copied().collect();
        let rows = self.kernels.into_iter().map(row).collect();
        let weight = |row: &CountedKernel| (row.total_ns, Reverse(row.name.clone()));
        (!counters.is_empty()).then(|| answers::Counters {
            passes: self.passes.into_iter().filter(|&pass| pass > 0).collect(),
            columns: counters.names.iter().enumerate().map(describe).collect(),
            kernels: Top::by(rows, top, weight, |row| row),
            peaks: only_model(&used).and_then(kernels::peaks),
        })
    }
}
