//! Manages counter configs: sets of counters that one GPU can count at once.

use super::Agent;
use super::catalog::{Entry, group_of, warn_as};
use super::info::value_id;
use crate::status::{INVALID_ARGUMENT, Result, Status, list, require, run_exported};
use rocprof_counters::{ByZero, Evaluator, HardwareCounter};
use rocprof_os::lock;
use rocprof_sdk_sys::*;
use rocprof_source_hsa::counting::{Gpu, Program};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

static CONFIGS: Mutex<BTreeMap<u64, Arc<Config>>> = Mutex::new(BTreeMap::new());
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1);

pub(super) struct Config {
    pub(super) agent: Agent,
    entries: Vec<&'static Entry>,
    counters: Vec<HardwareCounter>,
    /// The ID of every value of every entry, in order.
    value_ids: Vec<u64>,
    evaluator: Mutex<Evaluator>,
    /// The packets for the latest HSA runtime, or `None` inside if making them failed, so that the
    /// warning comes once.
    program: Mutex<Option<(&'static Gpu, Option<&'static Program>)>>,
}

impl Config {
    pub(super) fn find(id: rocprofiler_counter_config_id_t) -> Result<Arc<Self>> {
        lock(&CONFIGS).get(&id.handle).cloned().ok_or(ROCPROFILER_STATUS_ERROR_PROFILE_NOT_FOUND)
    }

    fn new(agent: Agent, entries: Vec<&'static Entry>) -> Result<Self> {
        let gpu = agent.device.facts();
        let group = group_of(gpu, &entries)?;
        require(group.overfull_block(gpu).is_none(), ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT)?;
        agent.device.agent().map_err(warn_as(ROCPROFILER_STATUS_ERROR_NOT_AVAILABLE))?;
        let evaluator = group.evaluator().map_err(warn_as(ROCPROFILER_STATUS_ERROR))?;
        let ids = |(column, entry): (usize, &&'static Entry)| {
            let id = entry.id;
            evaluator.shape(column).places().map(move |place| value_id(id, place))
        };
        Ok(Self {
            agent,
            value_ids: entries.iter().enumerate().flat_map(ids).collect(),
            entries,
            counters: group.counters,
            evaluator: Mutex::new(evaluator),
            program: Mutex::default(),
        })
    }

    pub(super) fn program(&self, gpu: &'static Gpu) -> Option<&'static Program> {
        let mut known = lock(&self.program);
        known.take_if(|known| !std::ptr::eq(known.0, gpu));
        let make = || self.agent.device.program(gpu, &self.counters);
        known.get_or_insert_with(|| (gpu, make().map_err(warn_as(ROCPROFILER_STATUS_ERROR)).ok())).1
    }

    pub(super) fn record_count(&self) -> usize {
        self.value_ids.len()
    }

    /// Calls `emit` with each record that the raw values give.
    pub(super) fn evaluate(
        &self,
        raw: &[u64],
        nanos: Option<u64>,
        [dispatch_id, user_data]: [u64; 2],
        emit: impl FnMut(rocprofiler_counter_record_t),
    ) {
        let mut evaluator = lock(&self.evaluator);
        evaluator.evaluate(raw, nanos, ByZero::Zero);
        let values = (0..self.entries.len()).flat_map(|column| evaluator.values(column));
        let record = |(&id, &counter_value)| rocprofiler_counter_record_t {
            id,
            counter_value,
            dispatch_id,
            user_data: rocprofiler_user_data_t { value: user_data },
            agent_id: self.agent.id,
        };
        self.value_ids.iter().zip(values).map(record).for_each(emit);
    }
}

/// Creates a config. If `id` already names one, the new config has its counters too.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_create_counter_config(
    agent: rocprofiler_agent_id_t,
    counters: *const rocprofiler_counter_id_t,
    count: usize,
    id: Option<&mut rocprofiler_counter_config_id_t>,
) -> Status {
    run_exported(|| {
        let (agent, id) = (Agent::find(agent)?, id.ok_or(INVALID_ARGUMENT)?);
        // SAFETY: the client passes that many.
        let named = unsafe { list(counters, count) }?.iter().map(|&counter| Entry::find(counter));
        let earlier = Config::find(*id).map(|config| config.entries.clone()).unwrap_or_default();
        let mut entries: Vec<&Entry> = Vec::new();
        for entry in named.chain(earlier.into_iter().map(Ok)) {
            let entry = entry?;
            if !entries.iter().any(|&known| std::ptr::eq(known, entry)) {
                entries.push(entry);
            }
        }
        let config = Arc::new(Config::new(agent, entries)?);
        id.handle = NEXT_HANDLE.fetch_add(1, Relaxed);
        lock(&CONFIGS).insert(id.handle, config);
        Ok(())
    })
}

/// Destroys a config. Dispatches that already use it still get their values.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_destroy_counter_config(id: rocprofiler_counter_config_id_t) -> Status {
    run_exported(|| {
        lock(&CONFIGS).remove(&id.handle);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_create_profile_config(
    agent: rocprofiler_agent_id_t,
    counters: *const rocprofiler_counter_id_t,
    count: usize,
    id: Option<&mut rocprofiler_counter_config_id_t>,
) -> Status {
    // SAFETY: it is that function's name before version 1.0.
    unsafe { rocprofiler_create_counter_config(agent, counters, count, id) }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_destroy_profile_config(id: rocprofiler_counter_config_id_t) -> Status {
    rocprofiler_destroy_counter_config(id)
}
