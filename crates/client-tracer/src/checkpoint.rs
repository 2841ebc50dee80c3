//! Keeps the definitions that later records may need, for a trace that leaves earlier chunks out.
//! That happens when a new file replaces the trace file, and when a full backlog has refused
//! chunks.
//!
//! A week's run makes texts, threads and clock readings without end, so only those that a later
//! record can need are kept. Every run pays for this, so a text costs little more than its copy.

use rocprof_core::{RingId, STACK_LIFETIME, TEXT_LIFETIME, stack_weight};
use rocprof_record::definition::{Counts, Text};
use rocprof_record::{Definition, Record, Records, TextId, TextRole};
use rocprof_trace::Texts;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;

const MAX_CLOCKS: usize = 64;

/// Says what a definition is about. A definition replaces an earlier one with the same subject.
#[derive(PartialEq, Eq, Hash)]
enum Subject {
    /// A ring has one thread at a time.
    Thread {
        ring: u32,
        given: bool,
    },
    Stream {
        handle: u64,
    },
    Label {
        subject: u64,
        handle: u64,
    },
    Mapping {
        end: u64,
    },
    MappedFile {
        end: u64,
    },
    Waited {
        cause: u64,
    },
    Losses,
    /// Only the latest pause can reach the time of later records.
    Pause,
    Collection,
}

/// Holds the last messages of one ring, or its last stacks, as records, oldest first.
#[derive(Default)]
struct Messages {
    words: Vec<u64>,
    /// The sum of their weights.
    count: usize,
    /// The weight of the oldest messages, to which no new record can refer.
    aged: usize,
}

/// Returns for how many texts one counts.
fn weight(text: Text) -> usize {
    if text.role == TextRole::Stack { stack_weight(text.bytes.len()) } else { 1 }
}

/// Returns how many times as long as a ring's messages its messages or its stacks are kept.
const fn lifetimes(are_stacks: bool) -> usize {
    if are_stacks { STACK_LIFETIME / TEXT_LIFETIME } else { 1 }
}

/// Marks a moment in the checkpoint's history. The default is its beginning.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    symbols: usize,
    permanent_words: usize,
    arrivals: u64,
}

#[derive(Default)]
pub(crate) struct Checkpoint {
    /// The IDs of all symbols. Their texts are in the recorder's [`Texts`].
    symbols: Vec<TextId>,
    /// The definitions that are never replaced, in the order of arrival.
    permanent: Vec<u64>,
    /// The IDs of those symbols, and hashes of those definitions.
    known: FxHashSet<u64>,
    /// The latest definition of each subject, with its number in the order of arrival.
    replaceable: FxHashMap<Subject, (u64, Vec<u64>)>,
    arrivals: u64,
    clocks: Vec<Vec<u64>>,
    /// The recent messages and stacks, by their ring and whether they are stacks.
    messages: FxHashMap<(u32, bool), Messages>,
    has_many_messages: bool,
    /// Aged messages that an open record, a definition or a total still names.
    held: FxHashMap<TextId, Vec<u64>>,
    /// The messages that a graph has as its names, and those that a total has.
    kept_messages: FxHashSet<TextId>,
    names_of_totals: FxHashSet<TextId>,
}

fn words_of(record: &Record) -> Vec<u64> {
    let mut words = Vec::new();
    record.append_to(&mut words);
    words
}

fn subject_of(definition: Definition, ring: u32) -> Option<Subject> {
    Some(match definition {
        Definition::ThreadName(name) => Subject::Thread { ring, given: name.given },
        Definition::Stream(stream) => Subject::Stream { handle: stream.handle },
        Definition::Label(label) => Subject::Label { subject: label.subject, handle: label.handle },
        Definition::Mapping(mapping) => Subject::Mapping { end: mapping.end },
        Definition::MappedFile(file) => Subject::MappedFile { end: file.mapping_end },
        Definition::Waited(waited) => Subject::Waited { cause: waited.cause },
        Definition::Losses(_) => Subject::Losses,
        Definition::Pause(_) => Subject::Pause,
        Definition::Collection(_) => Subject::Collection,
        _ => return None,
    })
}

impl Checkpoint {
    pub(crate) fn add(&mut self, RingId(ring): RingId, record: &Record) {
        if let Some(text) = Text::decode(record) {
            match text.role {
                TextRole::Symbol => {
                    if self.known.insert(text.id.0) {
                        self.symbols.push(text.id);
                    }
                }
                TextRole::Message | TextRole::Stack => {
                    let is_stack = text.role == TextRole::Stack;
                    let messages = self.messages.entry((ring, is_stack)).or_default();
                    record.append_to(&mut messages.words);
                    messages.count += weight(text);
                    self.has_many_messages |=
                        messages.count >= lifetimes(is_stack) * TEXT_LIFETIME * 3 / 2;
                }
            }
            return;
        }
        let definition = Definition::decode(record);
        match definition {
            Some(Definition::CapturedPath(path)) => _ = self.kept_messages.insert(path.name),
            Some(Definition::CapturedStack(captured)) => {
                _ = self.kept_messages.insert(captured.stack.text())
            }
            _ => {}
        }
        if let Some(Definition::Clocks(_)) = definition {
            self.add_clocks(words_of(record));
        } else if let Some(subject) = definition.and_then(|it| subject_of(it, ring)) {
            self.arrivals += 1;
            self.replaceable.insert(subject, (self.arrivals, words_of(record)));
        // Counter values belong to their own kernel, so no later record needs them.
        } else if Counts::decode(record).is_none()
            && self.known.insert(FxBuildHasher.hash_one((record.op().0, record.args())))
        {
            record.append_to(&mut self.permanent);
        }
    }

    /// Adds a clock reading, and thins out the old ones, which serve only the starts of records
    /// that are still open.
    fn add_clocks(&mut self, words: Vec<u64>) {
        self.clocks.push(words);
        if self.clocks.len() > MAX_CLOCKS {
            let mut index = 0usize..;
            self.clocks.retain(|_| index.next().is_some_and(|i| i % 2 == 0 || i >= MAX_CLOCKS / 2));
        }
    }

    /// Keeps a message for as long as the trace, since a total has it as its name.
    pub(crate) fn keep_message(&mut self, id: TextId) {
        self.names_of_totals.insert(id);
    }

    /// Forgets what describes one trace and not the process, before the next capture.
    pub(crate) fn restart(&mut self) {
        use Subject::*;
        self.replaceable.retain(|it, _| !matches!(it, Waited { .. } | Losses | Pause | Collection));
        self.clocks.clear();
        self.names_of_totals.clear();
    }

    /// Returns whether it is time to forget old messages.
    pub(crate) fn has_many_messages(&self) -> bool {
        self.has_many_messages
    }

    /// Marks all but the last `kept` messages of each ring as aged. Call it just before the open
    /// records are read: one that begins later names a message that is left, or is still to come.
    pub(crate) fn age_messages(&mut self, kept: usize) {
        for (&(_, are_stacks), ring) in &mut self.messages {
            ring.aged = ring.count.saturating_sub(lifetimes(are_stacks) * kept);
        }
    }

    /// Forgets the aged messages, unless a definition, a total or an `open` record names them.
    pub(crate) fn forget_aged_messages(&mut self, open: &[u64]) {
        let users = self.replaceable.values().map(|(_, words)| &words[..]).chain([open]);
        let named = users.flat_map(Records).flat_map(|record| record.args());
        let named: FxHashSet<TextId> = named.map(|&word| TextId(word)).collect();
        let keepers = [&self.kept_messages, &self.names_of_totals, &named];
        let is_needed = |id: &TextId| keepers.iter().any(|ids| ids.contains(id));
        self.held.retain(|id, _| is_needed(id));
        for ring in self.messages.values_mut() {
            let mut aged_words = 0;
            for record in Records(&ring.words) {
                let weight = Text::decode(&record).map_or(1, weight);
                let Some(left) = ring.aged.checked_sub(weight) else { break };
                (ring.aged, ring.count) = (left, ring.count - weight);
                aged_words += record.header().words();
                let id = Some(TextId(record.arg(0))).filter(is_needed);
                self.held.extend(id.map(|id| (id, words_of(&record))));
            }
            ring.words.drain(..aged_words);
            ring.aged = 0;
        }
        self.has_many_messages = false;
    }

    pub(crate) fn position(&self) -> Position {
        let (symbols, permanent_words) = (self.symbols.len(), self.permanent.len());
        Position { symbols, permanent_words, arrivals: self.arrivals }
    }

    /// Returns the definitions that came after `position`, with all the clock readings and messages.
    pub(crate) fn definitions_since(&self, position: Position, texts: &Texts) -> Vec<u64> {
        let mut words = self.clocks.concat();
        for &id in &self.symbols[position.symbols..] {
            let bytes = texts.get(id).unwrap_or_default().as_bytes();
            words.extend(Text { id, ..Text::new(bytes, TextRole::Symbol) }.words());
        }
        let (mut seen, recent) = (FxHashSet::default(), self.messages.values().map(|it| &it.words));
        let messages = self.held.values().chain(recent).flat_map(|words| Records(words));
        for text in messages.filter(|text| seen.insert(text.arg(0))) {
            text.append_to(&mut words);
        }
        words.extend(&self.permanent[position.permanent_words..]);
        let mut replaceable: Vec<_> =
            self.replaceable.values().filter(|(arrival, _)| *arrival > position.arrivals).collect();
        replaceable.sort_unstable_by_key(|(arrival, _)| arrival);
        words.extend(replaceable.into_iter().flat_map(|(_, words)| words));
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocprof_record::definition::{ThreadName, fixed_words};
    use rocprof_record::{Op, Tid};
    use rocprof_trace::Catalog;

    #[derive(Default)]
    struct Recorder {
        checkpoint: Checkpoint,
        texts: Texts,
    }

    impl Recorder {
        fn add(&mut self, ring: u32, words: &[u64]) {
            for record in Records(words) {
                Catalog::default().add(&record, &mut self.texts);
                self.checkpoint.add(RingId(ring), &record);
            }
        }

        fn add_text(&mut self, ring: u32, content: &str, role: TextRole) {
            self.add(ring, &Text::new(content.as_bytes(), role).words().collect::<Vec<_>>());
        }

        /// Returns the texts, and the number of other definitions.
        fn since(&self, position: Position) -> (Vec<String>, usize) {
            let words = self.checkpoint.definitions_since(position, &self.texts);
            let texts = Records(&words).filter_map(|record| Some(Text::decode(&record)?.bytes));
            let texts: Vec<String> =
                texts.map(|text| String::from_utf8_lossy(text).into()).collect();
            let others = Records(&words).count() - texts.len();
            (texts, others)
        }
    }

    #[test]
    fn only_what_a_later_record_can_need_is_kept() {
        let (mut recorder, busy, quiet) = (Recorder::default(), 1, 2);
        recorder.add_text(quiet, "rare", TextRole::Message);
        recorder.add_text(busy, "kernel", TextRole::Symbol);
        recorder.add_text(busy, "still open", TextRole::Message);
        recorder.add_text(busy, "has a total", TextRole::Message);
        recorder.checkpoint.keep_message(TextId::of(b"has a total"));
        for number in 0..3 * TEXT_LIFETIME as u32 {
            recorder.add_text(busy, &number.to_string(), TextRole::Message);
            let (mut words, name) = (Vec::new(), TextId::NONE);
            Definition::from(ThreadName { tid: Tid(number), name, given: false })
                .append_to(&mut words);
            recorder.add(busy, &words);
        }
        assert!(recorder.checkpoint.has_many_messages());
        recorder.checkpoint.age_messages(TEXT_LIFETIME);
        let open = [&fixed_words(Op::RANGE, 1)[..], &[TextId::of(b"still open").0]].concat();
        recorder.checkpoint.forget_aged_messages(&open);

        let (texts, others) = recorder.since(Position::default());
        for kept in
            ["rare", "kernel", "still open", "has a total", &(2 * TEXT_LIFETIME).to_string()]
        {
            assert!(texts.iter().any(|text| text == kept), "{kept}");
        }
        assert_eq!((texts.len(), others), (TEXT_LIFETIME + 4, 1));
    }

    #[test]
    fn a_symbol_is_given_once_and_not_again_after_a_mark() {
        let mut recorder = Recorder::default();
        recorder.add_text(1, "first", TextRole::Symbol);
        let position = recorder.checkpoint.position();
        for name in ["first", "second", "second"] {
            recorder.add_text(2, name, TextRole::Symbol);
        }
        assert_eq!(recorder.since(position).0, ["second"]);
        assert_eq!(recorder.since(Position::default()).0, ["first", "second"]);
    }
}
