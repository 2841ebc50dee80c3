//! Drives one export of a trace: the passes over its events, its progress and its warnings.

mod conventions;
pub(crate) mod cores;
pub(crate) mod dispatch;
pub(crate) mod entry;
pub(crate) mod ids;
mod nesting;
pub(crate) mod plan;
mod stacks;
pub(crate) mod stats;
pub(crate) mod tracks;

use crate::Error;
use crate::walk::conventions::Conventions;
use crate::walk::entry::{CodeLocation, CodeLocations, Entry};
use crate::walk::plan::{ExportPlans, NameOfField};
use rocprof_counter_values::{ByZero, Counters, Join, Reader};
use rocprof_record::{Kind, Shape, StackId};
use rocprof_symbols::Symbols;
use rocprof_trace::{Outcome, Process, Trace};
use rustc_hash::FxHashSet;
use std::rc::Rc;
use std::sync::Arc;

const EVENTS_PER_REPORT: u64 = 1 << 14;

/// The choices that AMD's tools offer, and the facts of a launch that its trace does not have.
#[derive(Clone, Default)]
pub struct ExportOptions {
    /// GPU work gets its queue's track even where its stream is known.
    pub groups_by_queue: bool,
    /// An agent is called `GPU 0`, and not `Agent 4`.
    pub numbers_agents_by_type: bool,
    /// Legacy rocprof's files come without their statistics.
    pub omits_statistics: bool,
    /// The command line that was launched, or nothing if it is not known.
    pub command: Vec<String>,
    /// The launch's settings, as `metadata.config` of rocprofv3's JSON has them.
    pub config: Option<serde_json::Value>,
    /// The host on which the export runs, if the program has just run there too.
    pub host: Rc<crate::rocprofv3::Host>,
}

/// One export of a trace, which a format's `write` carries out.
pub struct Export<'a, 'texts> {
    pub options: ExportOptions,
    pub(crate) trace: &'a Trace,
    pub(crate) symbols: &'a mut Symbols<'texts>,
    pub(crate) counters: Arc<Counters<'a>>,
    /// How the next pass computes kernels' counter values, or `None` if it needs none.
    pub(crate) counting: Option<(ByZero, Join)>,
    /// Whether entries follow [`Conventions`].
    pub(crate) follows_rocprofv3: bool,
    /// Whether entries have their stacks.
    pub(crate) resolves_stacks: bool,
    pub(crate) name_of_field: NameOfField,
    report: &'a mut (dyn FnMut(f64) + Send),
    done: u64,
    total: u64,
    pub(crate) warnings: Vec<String>,
}

impl<'a, 'texts> Export<'a, 'texts> {
    /// Prepares an export. `report` is called now and then with the fraction of the work that is
    /// done.
    pub fn new(
        trace: &'a Trace,
        symbols: &'a mut Symbols<'texts>,
        report: &'a mut (dyn FnMut(f64) + Send),
    ) -> Self {
        let total =
            trace.processes.iter().map(Process::finished_events).fold(1, u64::saturating_add);
        Self {
            options: ExportOptions::default(),
            trace,
            symbols,
            counters: Arc::new(Counters::of(trace)),
            counting: None,
            follows_rocprofv3: false,
            resolves_stacks: false,
            name_of_field: |_, name| Some(name.into()),
            report,
            done: 0,
            total,
            warnings: Vec::new(),
        }
    }

    /// Replaces the trace's own counters, such as with a copy that has further metrics.
    pub fn set_counters(&mut self, counters: Counters<'a>) {
        self.counters = Arc::new(counters);
    }

    /// Returns the counters for a format that has nothing else, or an error if there are none.
    pub(crate) fn required_counters(&self) -> Result<Arc<Counters<'a>>, Error> {
        Some(self.counters.clone()).filter(|counters| !counters.is_empty()).ok_or(Error::NoCounters)
    }

    /// Returns the warnings about what was exported, each once.
    pub fn warnings(mut self) -> Vec<String> {
        self.warnings.extend(self.symbols.warnings().chain(self.counters.warnings.clone()));
        // A counter pass may have been read twice: for itself, and to join it with the first.
        let mut seen = FxHashSet::default();
        self.warnings.retain(|warning| seen.insert(warning.clone()));
        self.warnings
    }

    /// Visits all of a process's events and collects its warnings, for a format that needs one
    /// pass.
    pub(crate) fn walk(
        &mut self,
        process: &Process,
        visit: impl FnMut(&Entry) -> Result<(), Error>,
    ) -> Result<Outcome, Error> {
        let outcome = self.pass(process, None, visit)?;
        self.collect_warnings(process, &outcome);
        Ok(outcome)
    }

    /// Visits all of a process's events, or those of one kind.
    pub(crate) fn pass(
        &mut self,
        process: &Process,
        only: Option<Kind>,
        mut visit: impl FnMut(&Entry) -> Result<(), Error>,
    ) -> Result<Outcome, Error> {
        let (texts, catalog) = (&*self.trace.texts, &process.catalog);
        let mut plans = ExportPlans::new(self.counters.names.len(), self.name_of_field);
        let (mut locations, mut stacks) = (CodeLocations::default(), stacks::Stacks::default());
        let style = self.symbols.kernel_names();
        let mut conventions = self.follows_rocprofv3.then(|| Conventions::new(process, style));
        let counters = self.counters.clone();
        let reader = self.counting.map(|counting| counters.reader(process, counting, None));
        let mut reader = reader.transpose()?.flatten();
        let outcome = process.for_each_event(|event| {
            let (kind, shape) = (event.operation.kind, event.operation.shape);
            // rocprofv3's tables have only RCCL's calls, and not their ties to kernels.
            let is_left_out =
                kind == Kind::Rccl && shape == Shape::Instant && conventions.is_some();
            if only.is_some_and(|only| only != kind) || is_left_out {
                return Ok(());
            }
            self.done += 1;
            if self.done.is_multiple_of(EVENTS_PER_REPORT) {
                (self.report)((self.done as f64 / self.total as f64).min(1.0));
            }
            let plan = plans.of(event.operation);
            for field in &plan.code {
                let address = field.value(&event.record);
                locations.entry(address).or_insert_with(|| {
                    CodeLocation::new(
                        catalog.place(address, texts),
                        self.symbols.source(catalog, address),
                    )
                });
            }
            let stack = plan.stack.as_ref().filter(|_| self.resolves_stacks);
            let stack =
                stack.and_then(|it| stacks.get(StackId(it.value(&event.record)), self.symbols));
            let mut of_kernel = (None, None);
            if plan.kind == Kind::Kernel {
                let name = plan.own_name(&event.record).and_then(|id| self.symbols.kernel(id));
                let reading = reader.as_mut().map(|reader| reader.read(&event));
                of_kernel = (name, reading.transpose()?.flatten());
            }
            let mut entry = Entry::new(&event, plan, of_kernel, &locations);
            entry.stack = stack;
            if let Some(conventions) = &mut conventions {
                conventions.apply(&mut entry)?;
            }
            visit(&entry)
        })?;
        self.warnings.extend(reader.into_iter().flat_map(Reader::warnings));
        Ok(outcome)
    }

    /// Scales the progress for a format that visits each event that many times.
    pub(crate) fn expect_visits(&mut self, visits: u64) {
        self.total = self.total.saturating_mul(visits);
    }

    /// Collects a process's warnings. It must be called once for each process.
    pub(crate) fn collect_warnings(&mut self, process: &Process, outcome: &Outcome) {
        self.warnings.extend(process.warnings(outcome));
        if let dropped @ 1.. = outcome.losses.total() {
            let process = &process.metadata;
            self.warnings
                .push(format!("{process} lacks {dropped} records; `rocprof-rs summary` says why"));
        }
    }
}
