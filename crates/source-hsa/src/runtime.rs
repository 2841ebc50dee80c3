//! What every feature needs to know of the HSA runtime that is open.
//!
//! A runtime lasts from the first `hsa_init` to the last `hsa_shut_down`. Every handle dies with
//! it, and the next `hsa_init` starts another. So each feature keeps its state in
//! [`Runtime::state`].

use crate::agents::{Agent, Agents};
use crate::calls::real;
use crate::owners::Owners;
use crate::table::Tables;
use hsa_sys::*;
use rocprof_core::Thread;
use rocprof_os::{List, PerProcess, lock, transparently};
use rocprof_record::{HsaFunction, Kind};
use std::any::Any;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// The runtime that is attached. A forked child cannot use its parent's GPUs, and has none.
static CURRENT: PerProcess<AtomicPtr<Runtime>> = PerProcess::new();

/// One runtime that we have attached to. It is never freed, since late threads may still use it.
pub(crate) struct Runtime {
    pub(crate) tables: Tables,
    pub(crate) agents: Agents,
    pub(crate) owners: Owners,
    /// Whether the runtime has functions that came after ROCm 7.2.
    pub(crate) is_newer_than_7_2: bool,
    timestamp_frequency: u64,
    /// The reasons for which some work is not traced, for the summary.
    gaps: Mutex<Vec<String>>,
    /// The state of each feature, which is found by its type.
    states: List<Box<dyn Any + Sync>>,
}

impl Runtime {
    /// Describes an open runtime. [`real`] must already lead to its functions.
    pub(crate) fn new(tables: Tables) -> &'static Self {
        let (attribute, mut frequency) = (HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, 0u64);
        // SAFETY: the attribute is a `u64`.
        unsafe { real::hsa_system_get_info(attribute, (&raw mut frequency).cast()) };
        Box::leak(Box::new(Self {
            tables,
            agents: Agents::discover(),
            owners: Owners::default(),
            is_newer_than_7_2: tables.slot(HsaFunction::hsa_amd_counted_queue_acquire).is_some(),
            timestamp_frequency: frequency.max(1),
            gaps: Mutex::default(),
            states: List::new(),
        }))
    }

    #[inline(always)]
    pub(crate) fn current() -> Option<&'static Self> {
        // SAFETY: a runtime is never freed.
        unsafe { CURRENT.peek()?.load(Acquire).as_ref() }
    }

    pub(crate) fn set_current(runtime: Option<&'static Self>) {
        let pointer = runtime.map_or(std::ptr::null(), std::ptr::from_ref);
        CURRENT.get().store(pointer.cast_mut(), Release);
    }

    /// Returns a feature's state for this runtime, if it has been made. It takes no lock.
    pub(crate) fn find_state<T: Any>(&self) -> Option<&'static T> {
        self.states.iter().find_map(|state| (&**state as &dyn Any).downcast_ref())
    }

    /// Returns a feature's state for this runtime, and makes it at the first call. If threads race
    /// to make it, they all get the one that entered the list first.
    pub(crate) fn state<T: Any + Sync>(&self, make: impl Fn() -> T) -> &'static T {
        loop {
            match self.find_state() {
                Some(state) => return state,
                None => self.states.push(Box::new(make())),
            };
        }
    }

    /// Returns the agent whose memory an address is in, or `None` if the runtime does not know the
    /// address, as for the host's pageable memory.
    pub(crate) fn owner_of(&'static self, address: usize) -> Option<&'static Agent> {
        self.owners.find(&self.agents, address)
    }

    /// Writes the gaps and the agents to a new trace.
    pub(crate) fn describe(&self, thread: &mut Thread) {
        let gaps = lock(&self.gaps).clone();
        for gap in &gaps {
            thread.note(Kind::Hsa.name(), false, gap);
        }
        self.agents.describe(thread);
    }

    /// Makes the summary say, once, that some work is not traced.
    #[cold]
    pub(crate) fn report_gap(&self, gap: &str) {
        transparently(|| {
            let mut gaps = lock(&self.gaps);
            if !gaps.iter().any(|known| known == gap) {
                gaps.push(gap.to_owned());
                drop(gaps);
                Thread::describe_now(|thread| thread.note(Kind::Hsa.name(), false, gap));
            }
        });
    }

    pub(crate) fn has(&self, function: HsaFunction) -> bool {
        self.tables.slot(function).is_some()
    }

    /// Returns whether a marker packet reveals the queue behind an intercept queue, as from ROCm
    /// 6.0.
    pub(crate) fn has_marker_packets(&self) -> bool {
        self.tables.slot(HsaFunction::hsa_amd_vmem_address_reserve).is_some()
    }

    /// Returns whether a queue's handler can get many packets at once, as from some time after ROCm
    /// 7.0.
    pub(crate) fn batches_packets(&self) -> bool {
        self.tables.slot(HsaFunction::hsa_amd_signal_wait_all).is_some()
    }

    /// Converts one of the runtime's timestamps, which count `CLOCK_BOOTTIME` at a rate of their
    /// own.
    #[inline]
    pub(crate) fn to_nanos(&self, timestamp: u64) -> u64 {
        const GIGAHERTZ: u64 = 1_000_000_000;
        if self.timestamp_frequency == GIGAHERTZ {
            return timestamp;
        }
        (u128::from(timestamp) * u128::from(GIGAHERTZ) / u128::from(self.timestamp_frequency))
            as u64
    }
}
