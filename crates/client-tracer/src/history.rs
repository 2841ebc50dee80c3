//! Keeps what the recorder must remember of the records that have passed through it, in bounded
//! memory.

use crate::checkpoint::{Checkpoint, Position};
use crate::communication::CommunicationLog;
use crate::shared_totals::SharedTotals;
use crate::steps::{FinishedSteps, StepLog};
use crate::{Settings, mappings};
use rocprof_core::RingId;
use rocprof_record::definition::Text;
use rocprof_record::{Definition, FieldType, Op, Records, Schema, TextId, TextRole};
use rocprof_trace::{Catalog, Chunk, Keep, Tally, Texts, Totals};

// These bound the memory for the totals and the status. The trace itself has every name.
const MAX_MESSAGE_BYTES: usize = 1 << 20;
const MAX_ANCHORS: usize = 64;
const MAX_THREADS: usize = 4096;

pub(crate) struct History {
    pub(crate) schema: Schema,
    pub(crate) catalog: Catalog,
    pub(crate) texts: Texts,
    pub(crate) totals: Totals,
    shared_totals: SharedTotals,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) communication: CommunicationLog,
    /// It is `None` unless steps are to be stored or watched.
    steps: Option<StepLog>,
    /// Whether a file that leaves earlier records out begins with their totals.
    stores_totals: bool,
}

impl History {
    pub(crate) fn new(settings: &Settings) -> Self {
        let (mut schema, keeps) = (Schema::current(), settings.retention.keeps());
        schema.operations.retain(|operation| !operation.is_described_at_first_call());
        let has_steps = keeps == Keep::Totals || settings.slow_steps.is_some();
        Self {
            steps: has_steps.then(|| StepLog::new(&schema, settings.slow_steps)),
            schema,
            catalog: Catalog::default(),
            texts: Texts::with_message_limit(MAX_MESSAGE_BYTES),
            totals: Totals::default(),
            shared_totals: SharedTotals::default(),
            checkpoint: Checkpoint::default(),
            communication: CommunicationLog::default(),
            stores_totals: keeps != Keep::Last,
        }
    }

    /// Forgets all that is about one trace and not the process, before the next capture.
    pub(crate) fn restart(&mut self) {
        (self.totals, self.catalog.timeline, self.catalog.waits) = Default::default();
        self.catalog.forget_pauses();
        self.checkpoint.restart();
        self.communication.restart();
        self.steps.iter_mut().for_each(StepLog::restart);
    }

    /// Adds definitions that no later file is to begin with.
    pub(crate) fn add_to_catalog(&mut self, definitions: &[u64]) {
        Records(definitions).for_each(|record| self.catalog.add(&record, &mut self.texts));
    }

    pub(crate) fn add_to_steps(&mut self, chunk: &Chunk, tallies: &[Tally]) {
        if let Some(steps) = &mut self.steps {
            steps.add(chunk.packed_events(), tallies, (&self.texts, &self.catalog.timeline));
        }
    }

    /// Returns the steps that can change no more, or if the trace ends, all that are left.
    pub(crate) fn finish_steps(&mut self, is_last: bool) -> Option<FinishedSteps> {
        let shared_site = |site| self.shared_totals.site(site);
        Some(self.steps.as_mut()?.finish(&self.catalog.timeline, &shared_site, is_last))
    }

    pub(crate) fn has_unfinished_steps(&self) -> bool {
        self.steps.as_ref().is_some_and(StepLog::has_unfinished)
    }

    pub(crate) fn add_definitions(&mut self, ring: RingId, definitions: &[u64]) {
        for record in Records(definitions) {
            // A stack would only take the room that `texts` has for the names of markers.
            if Text::decode(&record).is_some_and(|text| text.role == TextRole::Stack) {
                self.catalog.has_stacks = true;
            } else {
                self.catalog.add(&record, &mut self.texts);
            }
            self.checkpoint.add(ring, &record);
            if let (Some(steps), Some(text)) = (&mut self.steps, Text::decode(&record)) {
                steps.add_text(text);
            }
            if let Some(definition) = Definition::decode(&record) {
                self.communication.define(definition, &self.texts);
            }
            if let Some(shared) =
                Text::decode(&record).and_then(|text| self.shared_totals.add(text))
            {
                self.add_definitions(ring, &shared);
            }
        }
        self.catalog.timeline.thin(MAX_ANCHORS);
        while self.catalog.threads.len() > MAX_THREADS {
            self.catalog.threads.pop_last();
        }
    }

    /// Adds to the totals. Returns whether a new site is code that no known mapping holds.
    pub(crate) fn add_tallies(&mut self, tallies: &[Tally]) -> bool {
        let mut has_unmapped_code = false;
        for &tally in tallies {
            let is_marker = matches!(tally.op, Op::RANGE | Op::PROCESS_RANGE | Op::MARK);
            let site = if is_marker { self.shared_totals.site(tally.site) } else { tally.site };
            let tally = Tally { site, ..tally };
            if self.totals.add(tally, &self.schema) {
                has_unmapped_code |= self.is_unmapped_code(tally);
                if self.stores_totals {
                    self.checkpoint.keep_message(TextId(tally.site));
                }
            }
        }
        has_unmapped_code
    }

    pub(crate) fn is_unmapped_code(&self, tally: Tally) -> bool {
        let site = self.schema.get(tally.op).and_then(|operation| operation.site());
        tally.site != 0
            && site.is_some_and(|site| site.r#type == FieldType::Code)
            && self.catalog.mapping(tally.site).is_none()
    }

    /// Returns the definitions of the code that has been mapped since the last time.
    pub(crate) fn new_mappings(&self) -> Vec<u64> {
        mappings::describe(|mapping| self.catalog.mapping(mapping.start) != Some(mapping))
    }

    /// Returns the totals of the whole run as definitions.
    pub(crate) fn run_totals(&self) -> Vec<u64> {
        let mut words = Vec::new();
        for tally in self.totals.iter() {
            // A file that does not begin with totals may have lost the texts that name them, and
            // no record has a shared name.
            let id = TextId(tally.site);
            let may_be_missing = !self.stores_totals || self.shared_totals.is_shared_name(id);
            if let Some(name) = self.texts.get(id).filter(|_| may_be_missing) {
                words.extend(Text { id, ..Text::new(name.as_bytes(), TextRole::Symbol) }.words());
            }
            Definition::RunTotal(tally.into()).append_to(&mut words);
        }
        words
    }

    /// Returns the definitions with which a file begins if it leaves out all chunks so far.
    pub(crate) fn head_of_file(&self) -> Vec<u64> {
        let mut words = self.checkpoint.definitions_since(Position::default(), &self.texts);
        words.extend(self.communication.definitions());
        if self.stores_totals {
            for tally in self.totals.iter() {
                Definition::Total(tally.into()).append_to(&mut words);
            }
        }
        words
    }
}
