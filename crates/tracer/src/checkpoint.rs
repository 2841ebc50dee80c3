//! The definitions that a trace file must begin with if it leaves the earlier records out.
//!
//! A week's run makes texts, threads and clock readings without end, so only those that a later
//! record can need are kept.

use rocprof_core::{RingId, TEXT_LIFETIME};
use rocprof_record::definition::{Counts, Text};
use rocprof_record::{Definition, Record, Records, TextId, TextRole};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

const MAX_CLOCKS: usize = 64;

/// A definition replaces an earlier one with the same subject.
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
    Losses,
    Itself(Vec<u64>),
}

#[derive(Default)]
pub(crate) struct Checkpoint {
    texts: FxHashMap<TextId, (TextRole, Vec<u64>)>,
    /// By ring, oldest first.
    messages: FxHashMap<u32, VecDeque<TextId>>,
    clocks: Vec<Vec<u64>>,
    /// Each with its place in the order of arrival.
    others: FxHashMap<Subject, (u64, Vec<u64>)>,
    arrivals: u64,
}

fn words_of(record: &Record) -> Vec<u64> {
    let mut words = Vec::new();
    record.append_to(&mut words);
    words
}

impl Checkpoint {
    pub(crate) fn add(&mut self, RingId(ring): RingId, definitions: &[u64]) {
        // Counts go with their kernel, and not with what comes after it.
        for record in Records(definitions).filter(|record| Counts::decode(record).is_none()) {
            if let Some(text) = Text::decode(&record) {
                let kept = self.texts.entry(text.id);
                let (role, _) = kept.or_insert_with(|| (text.role, words_of(&record)));
                match text.role {
                    TextRole::Message => self.messages.entry(ring).or_default().push_back(text.id),
                    TextRole::Symbol => *role = TextRole::Symbol,
                }
                continue;
            }
            let subject = match Definition::decode(&record) {
                Some(Definition::Clocks(_)) => {
                    self.add_clocks(words_of(&record));
                    continue;
                }
                Some(Definition::ThreadName(name)) => Subject::Thread { ring, given: name.given },
                Some(Definition::Stream(stream)) => Subject::Stream { handle: stream.handle },
                Some(Definition::Label(label)) => {
                    Subject::Label { subject: label.subject, handle: label.handle }
                }
                Some(Definition::Losses(_)) => Subject::Losses,
                _ => Subject::Itself(words_of(&record)),
            };
            self.arrivals += 1;
            self.others.insert(subject, (self.arrivals, words_of(&record)));
        }
    }

    /// Old readings thin out. They serve only the starts of what is still open.
    fn add_clocks(&mut self, words: Vec<u64>) {
        self.clocks.push(words);
        if self.clocks.len() > MAX_CLOCKS {
            let mut index = 0usize..;
            self.clocks.retain(|_| index.next().is_some_and(|i| i % 2 == 0 || i >= MAX_CLOCKS / 2));
        }
    }

    pub(crate) fn text_count(&self) -> usize {
        self.texts.len()
    }

    /// Just before the open records are read. One that begins later uses a message that is left
    /// here, or that is still to come.
    pub(crate) fn age_messages(&mut self) {
        for messages in self.messages.values_mut() {
            messages.drain(..messages.len().saturating_sub(TEXT_LIFETIME));
        }
    }

    /// Forgets the messages that have aged, unless a definition or one of `users` names them.
    pub(crate) fn sweep_messages(&mut self, users: &[&[u64]]) {
        let definitions = self.others.values().map(|(_, words)| &words[..]);
        let records = definitions.chain(users.iter().copied()).flat_map(Records);
        let named = records.flat_map(|record| record.args()).map(|&word| TextId(word));
        let needed: FxHashSet<TextId> =
            self.messages.values().flatten().copied().chain(named).collect();
        self.texts.retain(|id, (role, _)| *role == TextRole::Symbol || needed.contains(id));
    }

    pub(crate) fn definitions(&self) -> Vec<u64> {
        let mut others: Vec<_> = self.others.values().collect();
        others.sort_unstable_by_key(|(arrival, _)| arrival);
        let texts = self.texts.values().map(|(_, words)| words);
        let all = self.clocks.iter().chain(texts).chain(others.into_iter().map(|(_, words)| words));
        all.flatten().copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocprof_record::definition::{ThreadName, fixed_words};
    use rocprof_record::{Op, Tid};

    fn text(content: &str, role: TextRole) -> Vec<u64> {
        Text::new(content.as_bytes(), role).words().collect()
    }

    #[test]
    fn only_what_a_later_record_can_need_is_kept() {
        let (mut checkpoint, busy, quiet) = (Checkpoint::default(), RingId(1), RingId(2));
        checkpoint.add(quiet, &text("rare", TextRole::Message));
        checkpoint.add(busy, &text("kernel", TextRole::Symbol));
        checkpoint.add(busy, &text("still open", TextRole::Message));
        for number in 0..3 * TEXT_LIFETIME as u32 {
            let mut words = text(&number.to_string(), TextRole::Message);
            let name = ThreadName { tid: Tid(number), name: TextId::NONE, given: false };
            Definition::from(name).append_to(&mut words);
            checkpoint.add(busy, &words);
        }
        checkpoint.age_messages();
        let open = [&fixed_words(Op::RANGE, 1)[..], &[TextId::of(b"still open").0]].concat();
        checkpoint.sweep_messages(&[&open]);

        let definitions = checkpoint.definitions();
        let texts: Vec<&[u8]> =
            Records(&definitions).filter_map(|record| Some(Text::decode(&record)?.bytes)).collect();
        let oldest = (2 * TEXT_LIFETIME).to_string();
        for kept in ["rare", "kernel", "still open", &oldest] {
            assert!(texts.contains(&kept.as_bytes()), "{kept}");
        }
        assert_eq!(texts.len(), TEXT_LIFETIME + 3);
        assert_eq!(Records(&definitions).count(), texts.len() + 1);
    }
}
