//! Gives the ranges and marks that differ only by a counter, or by `emit_nvtx`'s suffixes, one name.
//!
//! Only the run can tell a counter from a label: `step 1` and `step 2` each come once, while `layer 1`
//! and `layer 2` come again and again.

use super::{Error, Event, Outcome, Process, Threads, Trace};
use crate::Texts;
use crate::marker_names::{NAMES_AFTER_A_WORD, find_pattern, without_suffixes};
use rocprof_record::{FieldType, Kind, TextId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A pattern with fewer names than this is not taken for a counter's, unless a word such as `step`
/// comes before its number.
const LEAST_NAMES: usize = 5;
/// A pattern with more names than this is a counter's, even if they repeat.
const MOST_LABELS: usize = 1024;
/// The most pairs of a thread and a name that the search for repeats remembers.
const MAX_USES: usize = 1 << 20;
const CACHED_NAMES: usize = 1 << 12;

/// Says which names of a trace are shared.
pub(crate) struct Sharing {
    /// The IDs of the patterns whose numbers are counters.
    counters: FxHashSet<TextId>,
    /// Whether any name may have to be replaced.
    is_needed: bool,
}

impl Trace {
    /// Decides which numbers in names are counters, unless that has been done. No filter on events
    /// changes the result. Until then, every range and mark keeps its own name.
    pub fn find_shared_names(&self, threads: impl Threads) -> Result<(), Error> {
        if self.texts.sharing.get().is_some() {
            return Ok(());
        }
        let (mut families, mut pattern) =
            (FxHashMap::<_, (bool, Vec<TextId>)>::default(), String::new());
        // The messages that are not in memory may have suffixes too.
        let mut has_suffixes = self.texts.fetch.is_some();
        for (id, name) in self.texts.messages() {
            let stem = without_suffixes(name);
            has_suffixes |= stem.len() < name.len();
            if let Some(numbered) = find_pattern(stem, &mut pattern) {
                let family = families.entry(TextId::of(pattern.as_bytes())).or_default();
                family.0 = numbered.follows_word;
                family.1.push(id);
            }
        }
        let mut search = RepeatSearch::default();
        let mut counters = FxHashSet::default();
        for (pattern, (follows_word, ids)) in families {
            let stem = |&id: &TextId| self.texts.in_memory(id).map(without_suffixes);
            let stems = ids.iter().filter_map(stem).collect::<FxHashSet<_>>().len();
            let undecided =
                if follows_word { 2..NAMES_AFTER_A_WORD } else { LEAST_NAMES..MOST_LABELS + 1 };
            if stems >= undecided.end {
                counters.insert(pattern);
            } else if undecided.contains(&stems) && stems == ids.len() {
                search.patterns.extend(ids.into_iter().map(|id| (id, pattern)));
                search.without_repeats().insert(pattern);
            }
        }
        if !search.patterns.is_empty() {
            threads.in_order(&self.processes, |_, process| search.read(process), |read| read)?;
        }
        counters.extend(search.without_repeats().iter());
        let is_needed = has_suffixes || !counters.is_empty();
        let _ = self.texts.sharing.set(Sharing { counters, is_needed });
        Ok(())
    }
}

/// Finds the patterns of which no thread uses any name twice.
#[derive(Default)]
struct RepeatSearch {
    /// The pattern of each name that is looked for.
    patterns: FxHashMap<TextId, TextId>,
    without_repeats: Mutex<FxHashSet<TextId>>,
}

impl RepeatSearch {
    fn without_repeats(&self) -> MutexGuard<'_, FxHashSet<TextId>> {
        self.without_repeats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes the patterns that a process repeats. The order of the processes does not matter.
    fn read(&self, process: &Process) -> Result<(), Error> {
        for total in process.catalog.totals.iter().filter(|total| total.durations.count > 1) {
            self.patterns.get(&TextId(total.site)).map(|it| self.without_repeats().remove(it));
        }
        let mut left = self.without_repeats().clone();
        if left.is_empty() {
            return Ok(());
        }
        let mut uses = FxHashSet::default();
        // The pass stops at an error, and `None` is the one for having seen enough.
        let visit = |Event { record, operation, .. }: Event| {
            if operation.kind == Kind::Marker
                && let Some(pattern) = self.patterns.get(&TextId(record.arg(0)))
                && !uses.insert((record.tid(), record.op(), record.arg(0)))
                && left.remove(pattern)
            {
                self.without_repeats().remove(pattern);
            }
            let is_done = left.is_empty() || uses.len() >= MAX_USES;
            if is_done { Err(None) } else { Ok(()) }
        };
        process.pass::<Option<Error>>(None, &|_| true, visit).err().flatten().map_or(Ok(()), Err)
    }
}

/// The name of a row, which [`Texts`] has too.
#[derive(Clone, Copy)]
pub struct SharedName {
    pub id: TextId,
    /// The number that the name has lost, if it had a counter.
    pub counter: Option<u64>,
}

/// Finds the name that each range or mark shares with others, and caches the latest.
pub struct SharedNames<'a> {
    texts: &'a Texts,
    sharing: Option<&'a Sharing>,
    cache: Vec<(TextId, SharedName)>,
    pattern: String,
}

impl<'a> SharedNames<'a> {
    pub fn new(texts: &'a Texts) -> Self {
        let sharing = texts.sharing.get().filter(|sharing| sharing.is_needed);
        let nothing = (TextId::NONE, SharedName { id: TextId::NONE, counter: None });
        let cache = vec![nothing; sharing.map_or(0, |_| CACHED_NAMES)];
        Self { texts, sharing, cache, pattern: String::new() }
    }

    /// Returns the shared name for a text that an event refers to.
    pub fn of(&mut self, event: &Event, id: TextId) -> SharedName {
        self.find(id, || event.text(id))
    }

    /// Does the same for a text of a total or a definition. It is slower, if the texts are many.
    pub fn of_text(&mut self, id: TextId) -> SharedName {
        let texts = self.texts;
        self.find(id, || texts.find(id))
    }

    fn find<'t>(&mut self, id: TextId, text: impl FnOnce() -> Option<Cow<'t, str>>) -> SharedName {
        let (own, place) =
            (SharedName { id, counter: None }, |id: TextId| (id.0 >> 1) as usize % CACHED_NAMES);
        let Some(sharing) = self.sharing else { return own };
        if self.cache[place(id)].0 == id {
            return self.cache[place(id)].1;
        }
        let name = text().unwrap_or_default();
        let stem = without_suffixes(&name);
        let numbered = find_pattern(stem, &mut self.pattern)
            .map(|numbered| (TextId::of(self.pattern.as_bytes()), numbered.counter));
        let (shared, text) = match numbered {
            Some((id, counter)) if sharing.counters.contains(&id) => {
                (SharedName { id, counter: Some(counter) }, &*self.pattern)
            }
            _ if stem.len() < name.len() => {
                (SharedName { id: TextId::of(stem.as_bytes()), ..own }, stem)
            }
            _ => (own, stem),
        };
        if shared.id != id && self.cache[place(shared.id)].0 != shared.id {
            self.texts.add_shared(shared.id, text);
            self.cache[place(shared.id)] = (shared.id, SharedName { counter: None, ..shared });
        }
        self.cache[place(id)] = (id, shared);
        shared
    }

    /// Returns the arguments that a marker has with its shared name.
    #[inline(never)]
    fn arguments(&mut self, event: &Event) -> Option<[u64; 2]> {
        let site = event.operation.site().filter(|site| site.r#type == FieldType::Name)?;
        let SharedName { id, counter } = self.of(event, TextId(site.value(&event.record)));
        Some([id.0, counter.map_or(0, |counter| counter.saturating_add(1))])
    }
}

impl Process {
    /// Works as [`Process::for_each_event_in`], but each range and mark has its shared name, and
    /// [`Event::counter`].
    #[inline(always)]
    pub fn for_each_event_with_shared_names<E: From<Error>>(
        &self,
        is_wanted: &dyn Fn(u64) -> bool,
        mut visit: impl FnMut(Event) -> Result<(), E>,
    ) -> Result<Outcome, E> {
        let mut names = SharedNames::new(&self.texts);
        let is_needed = names.sharing.is_some();
        self.for_each_event_in(is_wanted, |event| {
            let (args, mut record);
            record = event.record;
            if is_needed
                && event.operation.kind == Kind::Marker
                && let Some(shared) = names.arguments(&event)
            {
                args = shared;
                record = record.with_args(&args);
            }
            visit(Event { record, ..event })
        })
    }
}

impl Event<'_> {
    /// Returns the number that a range or a mark has lost by getting its shared name.
    #[inline]
    pub fn counter(&self) -> Option<u64> {
        self.record.arg(1).checked_sub(1)
    }
}
