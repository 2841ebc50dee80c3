//! A map in which one thread leaves a few words for another. It takes no lock, and no memory until
//! it is used.

use rocprof_os::LazyZeroed;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

const INDEX_BITS: u32 = 15;
/// How far an entry may be from its key's bucket.
const MAX_PROBES: usize = 32;
/// An entry that finds no space in one level goes to the next, which is made then.
const LEVELS: usize = 32;
const FREE: u64 = 0;
const BUSY: u64 = u64::MAX;

struct Entry<const N: usize> {
    key: AtomicU64,
    value: [AtomicU64; N],
}

fn bucket_of(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - INDEX_BITS)) as usize
}

/// Maps keys to values of `N` words. No key may be zero or all ones.
pub(crate) struct SharedMap<const N: usize>([LazyZeroed<[Entry<N>; 1 << INDEX_BITS]>; LEVELS]);

impl<const N: usize> SharedMap<N> {
    pub(crate) const fn new() -> Self {
        // SAFETY: zeros are free entries.
        Self([const { unsafe { LazyZeroed::new() } }; _])
    }

    fn candidates(&self, key: u64) -> impl Iterator<Item = &Entry<N>> {
        let bucket = bucket_of(key);
        let levels = self.0.iter().map_while(LazyZeroed::peek);
        levels.flat_map(move |level| {
            (bucket..bucket + MAX_PROBES).map(|index| &level[index % level.len()])
        })
    }

    /// Adds an entry. Where all levels are taken it replaces an older one, so entries that nobody
    /// removes cannot clog the map.
    pub(crate) fn insert(&self, key: u64, value: [u64; N]) {
        let claim = |entry: &Entry<N>, is_fit: fn(u64) -> bool| {
            entry.key.fetch_update(Acquire, Relaxed, |old| is_fit(old).then_some(BUSY)).is_ok()
        };
        let claim_free = || self.candidates(key).find(|entry| claim(entry, |old| old == FREE));
        let add_level = || self.0.iter().find(|level| level.peek().is_none())?.get();
        let entry = (claim_free().or_else(|| add_level().and_then(|_| claim_free())))
            .or_else(|| self.candidates(key).find(|entry| claim(entry, |old| old != BUSY)));
        if let Some(entry) = entry {
            fence(Release);
            for (cell, word) in entry.value.iter().zip(value) {
                cell.store(word, Relaxed);
            }
            entry.key.store(key, Release);
        }
    }

    fn find(&self, key: u64) -> Option<(&Entry<N>, [u64; N])> {
        let entry = self.candidates(key).find(|entry| entry.key.load(Acquire) == key)?;
        let value = entry.value.each_ref().map(|word| word.load(Relaxed));
        fence(Acquire);
        (entry.key.load(Relaxed) == key).then_some((entry, value))
    }

    pub(crate) fn get(&self, key: u64) -> Option<[u64; N]> {
        self.find(key).map(|(_, value)| value)
    }

    pub(crate) fn remove(&self, key: u64) -> Option<[u64; N]> {
        let (entry, value) = self.find(key)?;
        let _ = entry.key.compare_exchange(key, FREE, Release, Relaxed);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_hundred_thousand_entries_are_kept_until_they_are_removed() {
        static MAP: SharedMap<1> = SharedMap::new();
        let keys = || (1..=200_000).map(|index| index * 4096);
        keys().for_each(|key| MAP.insert(key, [!key]));
        assert!(keys().all(|key| MAP.remove(key) == Some([!key])));
        assert!(keys().all(|key| MAP.get(key).is_none()));
    }

    #[test]
    fn a_full_map_takes_new_entries_and_never_gives_another_keys_value() {
        static MAP: SharedMap<2> = SharedMap::new();
        // These keys share a bucket, so two thousand fill every entry that they can probe.
        let keys: Vec<u64> = (1..).filter(|&key| bucket_of(key) == 0).take(2000).collect();
        for &key in &keys {
            MAP.insert(key, [key, !key]);
            assert_eq!(MAP.get(key), Some([key, !key]));
        }
        let found = keys.iter().filter_map(|&key| MAP.get(key).map(|value| (key, value)));
        assert_eq!(found.filter(|&(key, value)| value == [key, !key]).count(), LEVELS * MAX_PROBES);
    }
}
