//! Counts what the environment asks for, and stores the raw values in the trace.

use rocprof_core::{Context, Pending, Thread, lose};
use rocprof_counters::{Group, PassPlan, Request, Rotation};
use rocprof_os::{lock, warn};
use rocprof_record::Loss;
use rocprof_record::definition::{CounterGroup, Counts};
use rocprof_record::layout::gpu::{KERNEL_ID, SERIAL};
use rocprof_settings::{Job, environment};
use rocprof_source_hsa::counting::{
    CountRequest, CounterClient, Device, Gpu, VendorPacket, add_counter, reserve_for_tracer,
};
use rustc_hash::FxHashMap;
use std::sync::{Mutex, OnceLock};

/// The name under which the summary tells what was not counted.
const SOURCE: &str = "counters";

static TRACER: OnceLock<Tracer> = OnceLock::new();

struct Tracer {
    context: Context,
    request: Request,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Those of the runtime that `rotas` is for.
    gpus: &'static [Gpu],
    rotas: Vec<GpuGroups>,
    last_group_id: u64,
    /// All that was said, so that a runtime that is started again does not repeat it.
    remarks: Vec<String>,
}

/// One GPU's groups.
#[derive(Default)]
struct GpuGroups {
    orders: Vec<CountRequest>,
    /// By kernel, or under 0 for all.
    dispatches: FxHashMap<u32, u64>,
}

/// Before any queue is made. The context must select kernels.
pub fn count_for_tracer(context: Context, request: Request) {
    reserve_for_tracer();
    add_counter(TRACER.get_or_init(|| Tracer { context, request, state: Mutex::default() }));
}

impl State {
    /// On standard error too, since the user can still stop the run and mend its cause.
    fn remark(&mut self, is_gap: bool, remark: String) {
        if !self.remarks.contains(&remark) {
            if is_gap || Job::find(&environment).is_first() {
                warn(&remark);
            }
            Thread::with_own(|thread| thread.note(SOURCE, !is_gap, &remark));
            self.remarks.push(remark);
        }
    }

    fn add_group(&mut self, gpu: &'static Gpu, device: &Device, group: &Group) {
        let program = match device.program(gpu, &group.counters) {
            Ok(program) => program,
            Err(cause) => {
                let names: Vec<&str> = group.columns.iter().map(|column| &*column.name).collect();
                let (number, names) = (gpu.number, names.join(" "));
                return self.remark(true, format!("GPU {number} goes without {names}: {cause}"));
            }
        };
        device.power_warning.iter().for_each(|warning| self.remark(true, warning.clone()));
        self.last_group_id += 1;
        let (id, agent) = (self.last_group_id, gpu.agent_index.into());
        Thread::with_own(|thread| {
            for (line, index) in group.to_lines().iter().zip(0..) {
                let line = thread.symbol(line.as_bytes());
                thread.define(CounterGroup { id, agent, index, line });
            }
        });
        self.rotas[gpu.number].orders.push(CountRequest { program, group: id });
    }

    fn rota(&mut self, gpu: &'static Gpu) -> Option<&mut GpuGroups> {
        self.rotas.get_mut(gpu.number).filter(|_| self.gpus.as_ptr_range().contains(&(gpu as _)))
    }
}

impl Tracer {
    fn plan(&self, state: &mut State) -> Option<()> {
        let devices = state.gpus.iter().map(|gpu| Device::of_node(gpu.node));
        let Some(devices) = devices.collect::<Option<Vec<_>>>() else {
            state.remark(true, "nothing is counted: the driver does not describe the GPUs".into());
            return None;
        };
        if devices.iter().all(|device| device.agent().is_err()) {
            let cause = devices.first()?.agent().err()?;
            state.remark(true, format!("nothing is counted, and the rest is traced: {cause}"));
            return None;
        }
        let facts: Vec<_> = devices.iter().map(|device| device.facts().clone()).collect();
        let plan = PassPlan::new(&self.request.lists, &facts, &environment);
        plan.errors
            .into_iter()
            .for_each(|error| state.remark(true, format!("not counted: {error}")));
        plan.warnings.into_iter().for_each(|warning| state.remark(true, warning));
        let count = plan.passes.len();
        if let Some((is_gap, remark)) = self.request.remark_on_passes(count) {
            state.remark(is_gap, remark);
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

impl CounterClient for Tracer {
    fn context(&self) -> Context {
        self.context
    }

    fn prepare(&self, gpu: &'static Gpu) -> Option<VendorPacket> {
        let mut state = lock(&self.state);
        if state.rota(gpu).is_none() {
            state.gpus = Gpu::all()?;
            state.rotas = state.gpus.iter().map(|_| GpuGroups::default()).collect();
            self.plan(&mut state);
        }
        None
    }

    fn covers(&self, gpu: &'static Gpu) -> bool {
        lock(&self.state).rota(gpu).is_some_and(|rota| !rota.orders.is_empty())
    }

    fn choose(&self, gpu: &'static Gpu, kernel: &Pending) -> Option<CountRequest> {
        let [dispatch_id, kernel_id] = [SERIAL, KERNEL_ID].map(|arg| kernel.slot().arg(arg));
        if self.request.dispatches.as_ref().is_some_and(|wanted| !wanted.contains(dispatch_id)) {
            return None;
        }
        let mut state = lock(&self.state);
        let GpuGroups { orders, dispatches } = state.rota(gpu)?;
        let (key, interval) = match self.request.rotation {
            Rotation::ByKernel(interval) if orders.len() > 1 => (kernel_id as u32, interval),
            Rotation::ByDevice(interval) if orders.len() > 1 => (0, interval),
            _ => return orders.first().copied(),
        };
        let earlier = dispatches.entry(key).or_default();
        let turn = std::mem::replace(earlier, *earlier + 1) / interval;
        Some(orders[turn as usize % orders.len()])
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
