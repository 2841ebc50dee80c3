//! Sums the totals of markers that differ only by `emit_nvtx`'s suffixes, or by a counter after a
//! word such as `step`. They would otherwise soon reach the limit on names.

use rocprof_record::definition::Text;
use rocprof_record::{TextId, TextRole};
use rocprof_trace::NameLimit;
use rocprof_trace::marker_names::{NAMES_AFTER_A_WORD, find_pattern, without_suffixes};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many names each generation of `recent` holds. A range that stays open for longer than two
/// generations is summed under its own name.
const GENERATION_NAMES: usize = 1 << 13;
/// The most bytes of shared names, which are kept for good.
const MAX_BYTES: usize = 1 << 18;

#[derive(Default)]
pub(crate) struct SharedTotals {
    /// The shared name of each recent message that has one, with the newer generation first.
    recent: [FxHashMap<TextId, TextId>; 2],
    /// The first names of each pattern. They keep their own totals, since they may prove to be all.
    first_names: FxHashMap<TextId, Vec<TextId>>,
    shared: FxHashSet<TextId>,
    bytes: usize,
    pattern: String,
}

impl SharedTotals {
    /// Notes a text. Returns the words that define its shared name, if that is new.
    pub(crate) fn add(&mut self, text: Text) -> Option<Vec<u64>> {
        let name = str::from_utf8(text.bytes).ok().filter(|_| text.role == TextRole::Message)?;
        let stem = without_suffixes(name);
        let has_counter = find_pattern(stem, &mut self.pattern).is_some_and(|it| it.follows_word)
            && self.has_many_names(TextId::of(stem.as_bytes()));
        let shared = if has_counter { &self.pattern } else { stem };
        if shared == name {
            return None;
        }
        let shared = Text::new(shared.as_bytes(), TextRole::Symbol);
        let is_new = !self.shared.contains(&shared.id);
        if is_new {
            let bytes = self.bytes + shared.bytes.len() + size_of::<Text>();
            self.bytes = Some(bytes).filter(|&bytes| bytes <= MAX_BYTES)?;
            self.shared.insert(shared.id);
        }
        if self.recent[0].len() >= GENERATION_NAMES {
            self.recent.swap(0, 1);
            self.recent[0].clear();
        }
        self.recent[0].insert(text.id, shared.id);
        is_new.then(|| shared.words().collect())
    }

    /// Counts a name of the current pattern. Returns whether it comes after the first ones.
    fn has_many_names(&mut self, name: TextId) -> bool {
        let pattern = TextId::of(self.pattern.as_bytes());
        if self.first_names.len() >= NameLimit::MARKERS && !self.first_names.contains_key(&pattern)
        {
            return false;
        }
        let first = self.first_names.entry(pattern).or_default();
        if first.len() < NAMES_AFTER_A_WORD && !first.contains(&name) {
            first.push(name);
        }
        !first.contains(&name)
    }

    /// Returns the site under which the records with this site are summed.
    #[inline]
    pub(crate) fn site(&self, site: u64) -> u64 {
        if self.shared.is_empty() {
            return site;
        }
        self.recent
            .iter()
            .find_map(|names| names.get(&TextId(site)))
            .map_or(site, |shared| shared.0)
    }

    pub(crate) fn is_shared_name(&self, id: TextId) -> bool {
        self.shared.contains(&id)
    }
}
