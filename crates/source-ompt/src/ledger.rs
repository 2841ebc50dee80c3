//! A table in which one thread leaves words for another. It takes no lock, and no
//! memory until it is used.

use rocprof_os::LazyZeroed;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

const INDEX_BITS: u32 = 15;
/// How far an entry may be from its key's home.
const REACH: usize = 32;
/// An entry that finds no room in one level goes to the next, which is made then.
const LEVELS: usize = 32;
const FREE: u64 = 0;
const BUSY: u64 = u64::MAX;

struct Entry<const N: usize> {
    key: AtomicU64,
    words: [AtomicU64; N],
}

fn home_of(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - INDEX_BITS)) as usize
}

/// No key is zero or all ones.
pub(crate) struct Ledger<const N: usize>([LazyZeroed<[Entry<N>; 1 << INDEX_BITS]>; LEVELS]);

impl<const N: usize> Ledger<N> {
    pub(crate) const fn new() -> Self {
        // SAFETY: zeros are free entries.
        Self([const { unsafe { LazyZeroed::new() } }; _])
    }

    fn near(&self, key: u64) -> impl Iterator<Item = &Entry<N>> {
        let home = home_of(key);
        let levels = self.0.iter().map_while(LazyZeroed::peek);
        levels.flat_map(move |level| (home..home + REACH).map(|index| &level[index % level.len()]))
    }

    /// Where all levels are taken an older entry gives way, so those that nobody removes cannot
    /// clog the table.
    pub(crate) fn insert(&self, key: u64, words: [u64; N]) {
        let claim = |entry: &Entry<N>, is_fit: fn(u64) -> bool| {
            entry.key.fetch_update(Acquire, Relaxed, |old| is_fit(old).then_some(BUSY)).is_ok()
        };
        let claim_free = || self.near(key).find(|entry| claim(entry, |old| old == FREE));
        let add_level = || self.0.iter().find(|level| level.peek().is_none())?.get();
        let entry = (claim_free().or_else(|| add_level().and_then(|_| claim_free())))
            .or_else(|| self.near(key).find(|entry| claim(entry, |old| old != BUSY)));
        if let Some(entry) = entry {
            fence(Release);
            entry.words.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
            entry.key.store(key, Release);
        }
    }

    fn find(&self, key: u64) -> Option<(&Entry<N>, [u64; N])> {
        let entry = self.near(key).find(|entry| entry.key.load(Acquire) == key)?;
        let words = entry.words.each_ref().map(|word| word.load(Relaxed));
        fence(Acquire);
        (entry.key.load(Relaxed) == key).then_some((entry, words))
    }

    pub(crate) fn get(&self, key: u64) -> Option<[u64; N]> {
        self.find(key).map(|(_, words)| words)
    }

    pub(crate) fn remove(&self, key: u64) -> Option<[u64; N]> {
        let (entry, words) = self.find(key)?;
        let _ = entry.key.compare_exchange(key, FREE, Release, Relaxed);
        Some(words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_hundred_thousand_entries_are_kept_until_they_are_removed() {
        static LEDGER: Ledger<1> = Ledger::new();
        let keys = || (1..=200_000).map(|index| index * 4096);
        keys().for_each(|key| LEDGER.insert(key, [!key]));
        assert!(keys().all(|key| LEDGER.remove(key) == Some([!key])));
        assert!(keys().all(|key| LEDGER.get(key).is_none()));
    }

    #[test]
    fn a_full_ledger_takes_new_entries_and_never_gives_anothers_words() {
        static LEDGER: Ledger<2> = Ledger::new();
        // These share a home, so a few thousand fill all that is within their reach.
        let keys: Vec<u64> = (1..).filter(|&key| home_of(key) == 0).take(2000).collect();
        for &key in &keys {
            LEDGER.insert(key, [key, !key]);
            assert_eq!(LEDGER.get(key), Some([key, !key]));
        }
        let found = keys.iter().filter_map(|&key| LEDGER.get(key).map(|words| (key, words)));
        assert_eq!(found.filter(|&(key, words)| words == [key, !key]).count(), LEVELS * REACH);
    }
}
