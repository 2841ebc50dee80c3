//! Collects the GPU counters that the environment asks for, and stores their raw values in the
//! trace.

use rocprof_core::{Context, Pending, Thread, lose};
use rocprof_counters::{Group, PassPlan, Request, Rotation};
use rocprof_os::{PerProcess, lock, warn};
use rocprof_record::definition::{CounterGroup, Counts};
use rocprof_record::{KernelArgs, Loss};
use rocprof_settings::{Job, environment};
use rocprof_source_hsa::counting::{
    CountRequest, CounterClient, Device, Gpu, VendorPacket, reserve_for_tracer,
};
use rustc_hash::FxHashMap;
use std::sync::{Mutex, OnceLock};

/// The source under which the summary reports what was not counted.
const SOURCE: &str = "counters";

static CLIENT: OnceLock<TracerCounters> = OnceLock::new();
/// A forked child gets a state of its own, since another thread may hold the lock at the fork.
static STATE: PerProcess<Mutex<State>> = PerProcess::new();

struct TracerCounters {
    context: Context,
    request: Request,
}

#[derive(Default)]
struct State {
    /// The GPUs of the runtime that `groups` was planned for.
    gpus: &'static [Gpu],
    groups: Vec<GpuGroups>,
    last_group_id: u64,
    /// All warnings so far, so that a runtime that is started again does not repeat them.
    notes: Vec<String>,
}

/// Holds the groups of counters that rotate on one GPU.
#[derive(Default)]
struct GpuGroups {
    requests: Vec<CountRequest>,
    /// The number of dispatches so far, by kernel ID, or under 0 for all kernels.
    dispatches: FxHashMap<u32, u64>,
}

/// Makes the tracer collect counters. Call it before any queue is made, for a context that selects
/// kernels.
pub fn count_for_tracer(context: Context, request: Request) {
    reserve_for_tracer();
    rocprof_source_hsa::add_counter_client(
        CLIENT.get_or_init(|| TracerCounters { context, request }),
    );
}

impl State {
    /// Stores a note in the trace. It is printed too, since the user can still stop the run and fix
    /// its cause.
    fn note(&mut self, is_gap: bool, note: String) {
        if !self.notes.contains(&note) {
            if is_gap || Job::find(&environment).is_first() {
                warn(&note);
            }
            Thread::with_own(|thread| thread.note(SOURCE, !is_gap, &note));
            self.notes.push(note);
        }
    }

    fn add_group(&mut self, gpu: &'static Gpu, device: &Device, group: &Group) {
        let program = match device.program(gpu, &group.counters) {
            Ok(program) => program,
            Err(cause) => {
                let names: Vec<&str> = group.columns.iter().map(|column| &*column.name).collect();
                let (number, names) = (gpu.number, names.join(" "));
                return self.note(true, format!("GPU {number} goes without {names}: {cause}"));
            }
        };
        if let Some(warning) = &device.power_warning {
            self.note(true, warning.clone());
        }
        self.last_group_id += 1;
        let (id, agent) = (self.last_group_id, gpu.agent_index.into());
        Thread::with_own(|thread| {
            for (line, index) in group.to_lines().iter().zip(0..) {
                let line = thread.symbol(line.as_bytes());
                thread.define(CounterGroup { id, agent, index, line });
            }
        });
        self.groups[gpu.number].requests.push(CountRequest { program, group: id });
    }

    fn groups_of(&mut self, gpu: &'static Gpu) -> Option<&mut GpuGroups> {
        self.groups.get_mut(gpu.number).filter(|_| self.gpus.as_ptr_range().contains(&(gpu as _)))
    }
}

impl TracerCounters {
    fn plan(&self, state: &mut State) -> Option<()> {
        let devices = state.gpus.iter().map(|gpu| Device::of_node(gpu.node));
        let Some(devices) = devices.collect::<Option<Vec<_>>>() else {
            state.note(true, "nothing is counted: the driver does not describe the GPUs".into());
            return None;
        };
        if devices.iter().all(|device| device.agent().is_err()) {
            let cause = devices.first()?.agent().err()?;
            state.note(true, format!("nothing is counted, and the rest is traced: {cause}"));
            return None;
        }
        let facts: Vec<_> = devices.iter().map(|device| device.facts().clone()).collect();
        let plan = PassPlan::new(&self.request.lists, &facts, &environment);
        for error in plan.errors {
            state.note(true, format!("not counted: {error}"));
        }
        for warning in plan.warnings {
            state.note(true, warning);
        }
        let count = plan.passes.len();
        if let Some((is_gap, note)) = self.request.remark_on_passes(count) {
            state.note(is_gap, note);
        }
        for (pass, number) in plan.passes.into_iter().zip(1..) {
            if matches!(self.request.rotation, Rotation::Pass(only) if only.get() != number) {
                continue;
            }
            for ((gpu, device), group) in state.gpus.iter().zip(&devices).zip(pass) {
                if let Some(group) = group {
                    state.add_group(gpu, device, &Group { pass: self.request.run, ..group });
                }
            }
        }
        Some(())
    }
}

impl CounterClient for TracerCounters {
    fn context(&self) -> Context {
        self.context
    }

    fn prepare(&self, gpu: &'static Gpu) -> Option<VendorPacket> {
        let mut state = lock(STATE.get());
        if state.groups_of(gpu).is_none() {
            state.gpus = Gpu::all()?;
            state.groups = state.gpus.iter().map(|_| GpuGroups::default()).collect();
            self.plan(&mut state);
        }
        None
    }

    fn covers(&self, gpu: &'static Gpu) -> bool {
        lock(STATE.get()).groups_of(gpu).is_some_and(|groups| !groups.requests.is_empty())
    }

    fn choose(&self, gpu: &'static Gpu, kernel: &Pending) -> Option<CountRequest> {
        let KernelArgs { dispatch_id, kernel_id, .. } = KernelArgs::unpack(&kernel.slot().args());
        if self.request.dispatches.as_ref().is_some_and(|wanted| !wanted.contains(dispatch_id)) {
            return None;
        }
        let mut state = lock(STATE.get());
        let GpuGroups { requests, dispatches } = state.groups_of(gpu)?;
        let (key, interval) = match self.request.rotation {
            Rotation::ByKernel(interval) if requests.len() > 1 => (kernel_id, interval),
            Rotation::ByDevice(interval) if requests.len() > 1 => (0, interval),
            _ => return requests.first().copied(),
        };
        let earlier = dispatches.entry(key).or_default();
        let round = std::mem::replace(earlier, *earlier + 1) / interval;
        Some(requests[round as usize % requests.len()])
    }

    fn words_for(&self, values: usize) -> usize {
        Counts::words_for(values)
    }

    fn deliver(&self, thread: &mut Thread, dispatch_id: u64, group: u64, values: Option<&[u64]>) {
        if values.is_some_and(|values| !thread.record_counts(dispatch_id, group, values)) {
            lose(self.context.as_set(), Loss::NotCounted);
        }
    }
}
