//! Accumulates the durations of each kernel, call, range and construct, in one process or in all.

use crate::Section;
use crate::answers::{self, Imbalance, Listing, Top, Transfer, sum};
use crate::distribution::{Distribution, Resolution};
use crate::openmp::is_in_runtime;
use crate::ranks::OverRanks;
use crate::row_names::RowName;
use parking_lot::Mutex;
use rocprof_record::{Kind, Op, Operation, TextId};
use rocprof_symbols::Symbols;
use rocprof_trace::{Durations, NameLimit, ProcessView, SharedNames, Texts};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::num::Saturating;
use std::sync::Arc;

/// The most bytes of names. Beyond them, as beyond the [`NameLimit`], new names are summed as one.
/// Markers get half, so that they cannot crowd out the program's kernels and its code.
const MAX_NAME_BYTES: usize = 32 << 20;
/// The most histogram buckets of all rows together. Beyond this, every row gets coarser buckets.
const MAX_BUCKETS: usize = 4 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct RowId(u32);

/// Maps the rows of one process to those of the run.
pub(crate) struct RowIds(Vec<RowId>);

impl RowIds {
    pub(crate) fn of(&self, RowId(index): RowId) -> RowId {
        self.0[index as usize]
    }
}

/// Holds an extra value for some of the rows.
#[derive(Default)]
pub(crate) struct ByRow<T>(Vec<Option<T>>);

impl<T: Default> ByRow<T> {
    #[inline]
    pub(crate) fn at(&mut self, RowId(index): RowId) -> &mut T {
        if self.0.len() <= index as usize {
            self.0.resize_with(index as usize + 1, || None);
        }
        self.0[index as usize].get_or_insert_default()
    }

    /// Adds the values of one process to those of the run.
    pub(crate) fn merge(&mut self, own: Self, ids: &RowIds, mut merge: impl FnMut(&mut T, T)) {
        for (&row, value) in ids.0.iter().zip(own.0) {
            if let Some(value) = value {
                merge(self.at(row), value);
            }
        }
    }

    pub(crate) fn get(&self, RowId(index): RowId) -> Option<&T> {
        self.0.get(index as usize)?.as_ref()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (RowId, &T)> {
        (0..).zip(&self.0).filter_map(|(index, value)| Some((RowId(index), value.as_ref()?)))
    }
}

pub(crate) struct Entry {
    key: Arc<(Section, RowName)>,
    /// The operation, the variant and the site for which it was made, in the process that made it.
    first_site: (Op, u8, u64),
    pub(crate) durations: Distribution,
    /// Whether it is of an OpenMP construct whose address is in libomp itself.
    pub(crate) is_in_runtime: bool,
    bytes: Saturating<u64>,
    ranks: OverRanks,
    /// The row's total when the current rank first used it.
    total_before_rank: Option<u64>,
}

impl Entry {
    pub(crate) fn section(&self) -> Section {
        self.key.0
    }

    pub(crate) fn name(&self) -> &str {
        &self.key.1.name
    }
}

#[derive(Default)]
pub(crate) struct Rows {
    entries: Vec<Entry>,
    ids: FxHashMap<Arc<(Section, RowName)>, RowId>,
    limit: NameLimit,
    has_left_out_names: bool,
    name_bytes: usize,
    buckets: usize,
    resolution: Resolution,
    in_this_rank: Vec<RowId>,
}

impl std::ops::Index<RowId> for Rows {
    type Output = Entry;

    fn index(&self, RowId(index): RowId) -> &Entry {
        &self.entries[index as usize]
    }
}

impl Rows {
    #[inline(always)]
    pub(crate) fn add(&mut self, RowId(index): RowId, nanos: u64) {
        if let added @ 1.. = self.entries[index as usize].durations.add(nanos) {
            self.count_buckets(added);
        }
    }

    pub(crate) fn add_totals(&mut self, RowId(index): RowId, totals: Durations) {
        self.entries[index as usize].durations.add_totals(totals);
    }

    pub(crate) fn add_bytes(&mut self, RowId(index): RowId, bytes: u64) {
        self.entries[index as usize].bytes += bytes;
    }

    #[cold]
    fn count_buckets(&mut self, added: usize) {
        self.buckets += added;
        if self.buckets > MAX_BUCKETS {
            self.coarsen(self.resolution.halved());
        }
    }

    fn coarsen(&mut self, resolution: Resolution) {
        let coarsen = |entry: &mut Entry| entry.durations.coarsen(resolution);
        (self.resolution, self.buckets) = (resolution, self.entries.iter_mut().map(coarsen).sum());
    }

    /// Returns whether a limit has made it sum some names as one.
    pub(crate) fn has_left_out_names(&self) -> bool {
        self.has_left_out_names
    }

    /// Returns empty rows in which the names of these count towards the limit, and so are admitted.
    pub(crate) fn with_same_names(&self) -> Self {
        Self { limit: self.limit.clone(), ..Self::default() }
    }

    /// Adds the rows of one process, and returns which of these each has become.
    pub(crate) fn merge(
        &mut self,
        own: Self,
        origin: ProcessView,
        symbols: &Mutex<Symbols>,
    ) -> RowIds {
        if own.resolution > self.resolution {
            self.coarsen(own.resolution);
        }
        let merge = |Entry { key, first_site, durations, bytes, .. }: Entry| {
            let (op, variant, site) = first_site;
            let key = match origin.metadata.operations.get(op) {
                Some(operation) if !self.admits_site(operation, site, &key) => {
                    let name = RowName::of(origin, &mut symbols.lock(), operation, variant, 0);
                    Arc::new((key.0, name))
                }
                _ => key,
            };
            let row = self.id(key, first_site);
            let entry = &mut self.entries[row.0 as usize];
            entry.bytes += bytes;
            if let added @ 1.. = entry.durations.merge(&durations) {
                self.count_buckets(added);
            }
            row
        };
        RowIds(own.entries.into_iter().map(merge).collect())
    }

    /// Applies both limits to a site whose name is known already.
    fn admits_site(&mut self, operation: &Operation, site: u64, key: &(Section, RowName)) -> bool {
        let is_marker = operation.kind == Kind::Marker;
        site == 0
            || (!is_marker || self.limit.admits(operation, site)) && self.admits(operation, key)
    }

    /// Returns whether the row exists or may be made. The limit on markers is checked earlier.
    fn admits(&mut self, operation: &Operation, key: &(Section, RowName)) -> bool {
        let has_room = match operation.kind {
            Kind::Marker => self.name_bytes < MAX_NAME_BYTES / 2,
            // One place in the code has another address in each process, but the same row.
            _ => {
                self.name_bytes < MAX_NAME_BYTES
                    && self.limit.admits(operation, FxBuildHasher.hash_one(key))
            }
        };
        has_room || self.ids.contains_key(key)
    }

    fn id(&mut self, key: Arc<(Section, RowName)>, first_site: (Op, u8, u64)) -> RowId {
        let id = *self.ids.entry(key).or_insert_with_key(|key| {
            self.name_bytes += key.1.name.len();
            self.entries.push(Entry {
                key: key.clone(),
                first_site,
                durations: Distribution::new(self.resolution),
                is_in_runtime: matches!(key.0, Section::Regions | Section::Constructs)
                    && is_in_runtime(&key.1.name),
                bytes: Saturating(0),
                ranks: OverRanks::default(),
                total_before_rank: None,
            });
            RowId(self.entries.len() as u32 - 1)
        });
        let entry = &mut self.entries[id.0 as usize];
        if entry.total_before_rank.is_none() {
            entry.total_before_rank = Some(entry.durations.sum());
            self.in_this_rank.push(id);
        }
        id
    }

    /// Ends a rank. Call it after the last process that has this rank.
    pub(crate) fn end_rank(&mut self, rank: Option<u32>) {
        for RowId(index) in self.in_this_rank.drain(..) {
            let entry = &mut self.entries[index as usize];
            if let (Some(before), Some(rank)) = (entry.total_before_rank.take(), rank) {
                entry.ranks.add(rank, entry.durations.sum() - before);
            }
        }
    }

    pub(crate) fn quantile_error(&self) -> f64 {
        self.resolution.error()
    }

    fn used(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.durations.count() > 0)
    }

    /// Returns the top rows of each section. `ranks` is the number of ranks, if there are several.
    pub(crate) fn listings(
        &self,
        top: usize,
        ranks: Option<u64>,
        texts: &Texts,
    ) -> BTreeMap<Section, Listing> {
        let mut sections: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in self.used() {
            sections.entry(entry.section()).or_default().push(entry);
        }
        let describe = |entry: &Entry, all_ns: u64| {
            let (times, Saturating(bytes)) = (entry.durations.times(), entry.bytes);
            let bytes_per_second = answers::share(bytes, times.total_ns).unwrap_or(0.0) * 1e9;
            answers::Row {
                name: entry.name().to_owned(),
                symbol: (entry.section() == Section::Kernels)
                    .then(|| entry.key.1.symbol(texts))
                    .flatten(),
                times,
                share: answers::share(times.total_ns, all_ns)
                    .filter(|_| entry.section() == Section::Kernels),
                // Totals have no bytes, and a row that has any totals has no minimum.
                transfer: (bytes > 0 && times.min_ns.is_some())
                    .then_some(Transfer { bytes, bytes_per_second }),
                ranks: ranks.map(|ranks| entry.ranks.spread(ranks)),
            }
        };
        let list = |entries: Vec<_>| {
            let total = |of: fn(&Distribution) -> u64| {
                sum(entries.iter().map(|entry: &&Entry| of(&entry.durations)))
            };
            let (count, total_ns) = (total(Distribution::count), total(Distribution::sum));
            let top =
                Top::by(entries, top, |entry| weight(entry), |entry| describe(entry, total_ns));
            Listing { count, total_ns, top }
        };
        sections.into_iter().map(|(section, entries)| (section, list(entries))).collect()
    }

    pub(crate) fn imbalances(&self, top: usize, ranks: u64) -> Top<Imbalance> {
        let spreads = self.used().map(|entry| (entry, entry.ranks.spread(ranks)));
        Top::by(
            spreads.filter(|(_, spread)| spread.excess_ns() > 0).collect(),
            top,
            |(_, spread)| spread.excess_ns(),
            |(entry, spread)| Imbalance {
                section: entry.section(),
                name: entry.name().to_owned(),
                spread,
            },
        )
    }
}

fn weight(entry: &Entry) -> (u64, u64, Reverse<&RowName>) {
    (entry.durations.sum(), entry.durations.count(), Reverse(&entry.key.1))
}

/// Identifies a row within one process: an operation, its variant, and its name or code address, or
/// else zero.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) operation: &'a Operation,
    pub(crate) section: Section,
    pub(crate) variant: u8,
    pub(crate) site: u64,
}

/// Maps one process's sites to their rows.
pub(crate) struct Sites<'a, 'texts> {
    pub(crate) rows: &'a mut Rows,
    origin: ProcessView<'a>,
    pub(crate) symbols: &'a Mutex<Symbols<'texts>>,
    ids: FxHashMap<(Op, u8, u64), RowId>,
    shared_names: Option<SharedNames<'a>>,
}

impl<'a, 'texts> Sites<'a, 'texts> {
    pub(crate) fn new(
        rows: &'a mut Rows,
        origin: ProcessView<'a>,
        symbols: &'a Mutex<Symbols<'texts>>,
    ) -> Self {
        Self { rows, origin, symbols, ids: FxHashMap::default(), shared_names: None }
    }

    #[inline(always)]
    pub(crate) fn row(&mut self, site: Site) -> RowId {
        match self.ids.get(&(site.operation.op, site.variant, site.site)) {
            Some(&id) => id,
            None => self.new_row(site),
        }
    }

    /// Does the same for a site that may not have its shared name yet, such as a stored total's.
    pub(crate) fn row_with_shared_name(&mut self, mut site: Site) -> RowId {
        if site.operation.kind == Kind::Marker {
            let names =
                self.shared_names.get_or_insert_with(|| SharedNames::new(self.origin.texts));
            site.site = names.of_text(TextId(site.site)).id.0;
        }
        self.row(site)
    }

    #[cold]
    fn new_row(&mut self, site: Site) -> RowId {
        let (Site { operation, variant, .. }, nameless) = (site, Site { site: 0, ..site });
        // A name beyond the limit is neither resolved nor cached, which bounds the time and memory.
        let is_beyond_limit = site.site != 0
            && match operation.kind {
                Kind::Marker => !self.rows.limit.admits(operation, site.site),
                _ => self.ids.len() >= NameLimit::MARKERS + NameLimit::OTHERS,
            };
        if is_beyond_limit {
            self.rows.has_left_out_names = true;
            return self.row(nameless);
        }
        let name =
            RowName::of(self.origin, &mut self.symbols.lock(), operation, variant, site.site);
        let key = (site.section, name);
        let id = if site.site == 0 || self.rows.admits(operation, &key) {
            self.rows.id(Arc::new(key), (operation.op, variant, site.site))
        } else {
            self.rows.has_left_out_names = true;
            self.row(nameless)
        };
        self.ids.insert((operation.op, variant, site.site), id);
        id
    }
}
