//! One queue's copy of the kernels that it has run, so that a dispatch takes no lock.

use super::{CodeObjects, Kernel};
use rocprof_os::{lock, transparently};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Acquire;

const RECENT: usize = 64;
/// A code object's kernel descriptors lie one after another, so neighbours never share an entry.
const DESCRIPTOR_BYTES: u64 = 64;

pub(crate) struct KernelCache {
    /// A direct-mapped cache in front of `kernels`. It costs a quarter of a search there.
    recent: [(u64, Kernel); RECENT],
    kernels: FxHashMap<u64, Kernel>,
    /// The value of [`CodeObjects::unloads`] for which the cache is valid.
    unloads: u64,
}

#[inline(always)]
fn place_of(kernel_object: u64) -> usize {
    (kernel_object / DESCRIPTOR_BYTES) as usize % RECENT
}

impl KernelCache {
    pub(crate) fn new() -> Self {
        let kernels = FxHashMap::with_capacity_and_hasher(RECENT, Default::default());
        Self { recent: [Default::default(); _], kernels, unloads: 0 }
    }

    #[inline(always)]
    pub(crate) fn find(&mut self, kernel_object: u64, all: &CodeObjects) -> Kernel {
        let place = place_of(kernel_object);
        if self.recent[place].0 != kernel_object || self.unloads != all.unloads.load(Acquire) {
            self.refill_recent(kernel_object, all);
        }
        self.recent[place].1
    }

    /// Puts a kernel in `recent`. One that is not known is looked up again at its next launch.
    #[inline(never)]
    fn refill_recent(&mut self, kernel_object: u64, all: &CodeObjects) {
        let kernel = match self.kernels.get(&kernel_object) {
            Some(&kernel) if self.unloads == all.unloads.load(Acquire) => Some(kernel),
            _ => transparently(|| self.learn(kernel_object, all)).flatten(),
        };
        self.recent[place_of(kernel_object)] =
            kernel.map(|kernel| (kernel_object, kernel)).unwrap_or_default();
    }

    #[cold]
    fn learn(&mut self, kernel_object: u64, all: &CodeObjects) -> Option<Kernel> {
        let loaded = lock(&all.loaded);
        if std::mem::replace(&mut self.unloads, all.unloads.load(Acquire)) != self.unloads {
            self.kernels.clear();
            self.recent.fill(Default::default());
        }
        loaded.kernels.get(&kernel_object).copied().inspect(|&kernel| {
            self.kernels.insert(kernel_object, kernel);
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::Ordering::Release;

    #[test]
    fn kernels_that_share_a_place_or_reuse_an_address_are_told_apart() {
        let (all, mut cache) = (CodeObjects::default(), KernelCache::new());
        let load = |address, id| {
            lock(&all.loaded).kernels.insert(address, Kernel { id, ..Kernel::default() })
        };
        let [first, rival, neighbour] = [1, 1 + RECENT as u64, 2].map(|it| it * DESCRIPTOR_BYTES);
        let mut ids = || [first, rival, first, neighbour].map(|it| cache.find(it, &all).id);
        load(first, 1);
        load(neighbour, 2);
        assert_eq!(ids(), [1, 0, 1, 2]);
        load(rival, 3);
        assert_eq!(ids(), [1, 3, 1, 2]);
        all.unloads.fetch_add(1, Release);
        load(first, 4);
        load(neighbour, 5);
        assert_eq!(ids(), [4, 3, 4, 5]);
    }
}
