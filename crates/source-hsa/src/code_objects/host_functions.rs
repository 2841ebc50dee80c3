//! Keeps the host function that stands for each HIP kernel, from its registration until the kernel
//! is loaded. A library may register tens of thousands, so only a hash of each name is kept.

use rocprof_os::{PerProcess, lock};
use rocprof_record::TextId;
use rustc_hash::FxHashMap;
use std::sync::Mutex;

static REGISTERED: PerProcess<Mutex<FxHashMap<TextId, HostFunction>>> = PerProcess::new();

/// Holds what a program has passed to `__hipRegisterFunction`.
#[derive(Clone, Copy, Default)]
pub struct HostFunction {
    /// The address by which the program launches the kernel.
    pub address: u64,
    /// HIP's handle for the modules that have the kernel.
    pub modules: u64,
    /// The most threads that the kernel may have, as the compiler gives it.
    pub thread_limit: u32,
}

impl HostFunction {
    /// Remembers this as the host function of the kernel with that symbol.
    pub fn register(self, symbol: &[u8]) {
        lock(REGISTERED.get()).insert(TextId::of(symbol), self);
    }

    /// Returns the host function of the kernel with that symbol, which has no `.kd`.
    pub fn of(symbol: &[u8]) -> Option<Self> {
        lock(REGISTERED.peek()?).get(&TextId::of(symbol)).copied()
    }
}
