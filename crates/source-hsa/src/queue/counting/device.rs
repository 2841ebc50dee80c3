//! One GPU's counters, which outlast any HSA runtime, and its programs, which do not.

use crate::counting::{self, Program, VendorPacket};
use rocprof_counters::aqlprofile::{Agent, Packets, gpu_of};
use rocprof_counters::{Error, Gpu, HardwareCounter, Request};
use rocprof_os::{lock, warn};
use rocprof_topology::Node;
use std::sync::{LazyLock, Mutex, OnceLock};

/// By the number among the nodes that the runtime takes.
static DEVICES: LazyLock<Vec<Option<Device>>> = LazyLock::new(|| {
    let timeout = Request::timeout(&rocprof_settings::environment);
    counting::set_timeout(
        timeout
            .inspect_err(|error| warn(error))
            .unwrap_or(rocprof_settings::vars::COUNTER_TIMEOUT.default()),
    );
    let device = |node: Node| Device {
        built_in: gpu_of(&node),
        power_warning: super::power::warning(&node),
        agent: OnceLock::new(),
        programs: Mutex::default(),
        enabler: Mutex::default(),
    };
    Node::all().map(|node| node.is_gpu().then(|| device(node))).collect()
});

pub struct Device {
    built_in: Gpu,
    /// Why its counters are likely to read zero.
    pub power_warning: Option<String>,
    agent: OnceLock<Result<Agent, Error>>,
    /// Tools make the same set again and again, and its memory is never freed.
    programs: Mutex<Vec<(&'static counting::Gpu, Vec<HardwareCounter>, &'static Program)>>,
    /// For the latest runtime.
    enabler: Mutex<Option<(&'static counting::Gpu, Option<VendorPacket>)>>,
}

impl Device {
    /// `None` unless that node is a GPU.
    pub fn of_node(node: u32) -> Option<&'static Self> {
        DEVICES.get(node as usize)?.as_ref()
    }

    /// The error says why nothing can be counted on it.
    pub fn agent(&self) -> Result<&Agent, Error> {
        self.agent.get_or_init(|| Agent::register(&self.built_in)).as_ref().map_err(Error::clone)
    }

    /// By aqlprofile, or else by what we know.
    pub fn facts(&self) -> &Gpu {
        self.agent().map_or(&self.built_in, |agent| &agent.gpu)
    }

    /// `gpu` is this one, in the runtime that is open.
    pub fn program(
        &self,
        gpu: &'static counting::Gpu,
        counters: &[HardwareCounter],
    ) -> Result<&'static Program, Error> {
        let mut programs = lock(&self.programs);
        // The tracer also puts it in the trace.
        if programs.is_empty() && !super::is_tracer_counting() {
            self.power_warning.iter().for_each(warn);
        }
        programs.retain(|known| std::ptr::eq(known.0, gpu));
        if let Some(known) = programs.iter().find(|known| known.1 == counters) {
            return Ok(known.2);
        }
        let Packets { start, read, stop, samples } = self
            .agent()?
            .packets(counters, &|words, is_uncached| gpu.allocate(words, is_uncached))?;
        let program = Box::leak(Box::new(Program { start, read, stop, samples }));
        programs.push((gpu, counters.to_vec(), program));
        Ok(program)
    }

    /// For a queue whose kernels are to show in the whole device's counters.
    pub fn enabling_packet(&self, gpu: &'static counting::Gpu) -> Option<VendorPacket> {
        let mut known = lock(&self.enabler);
        known.take_if(|known| !std::ptr::eq(known.0, gpu));
        let make = || {
            let memory = |words, is_uncached| gpu.allocate(words, is_uncached);
            let packet = self.agent().ok()?.enabling_packet(&memory);
            packet.or_else(|| {
                warn("aqlprofile's packets are new to us; a whole device's counters may miss kernels");
                None
            })
        };
        known.get_or_insert_with(|| (gpu, make())).1
    }
}
