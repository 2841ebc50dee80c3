//! Describes each GPU's counters, and makes the packets that count them.
//!
//! The description outlasts any HSA runtime. The packets live in a runtime's memory, and end with
//! it.

use crate::counting::{self, Program, VendorPacket};
use rocprof_counters::aqlprofile::{Agent, Packets, gpu_of};
use rocprof_counters::{Error, Gpu, HardwareCounter, Request};
use rocprof_os::{lock, warn};
use rocprof_topology::Node;
use std::sync::{LazyLock, Mutex, OnceLock};

/// The devices, by their number among the nodes that the runtime uses. A CPU's entry is `None`.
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

/// One GPU, as far as its counters are concerned.
pub struct Device {
    built_in: Gpu,
    /// The reason why its counters are likely to read zero, if there is one.
    pub power_warning: Option<String>,
    agent: OnceLock<Result<Agent, Error>>,
    /// The programs made so far. Tools ask for the same counters again and again, and a program's
    /// memory is never freed.
    programs: Mutex<Vec<(&'static counting::Gpu, Vec<HardwareCounter>, &'static Program)>>,
    /// The result of [`Device::enabling_packet`] for the latest runtime.
    enabler: Mutex<Option<(&'static counting::Gpu, Option<VendorPacket>)>>,
}

impl Device {
    /// Returns the device of a node, or `None` unless the node is a GPU.
    pub fn of_node(node: u32) -> Option<&'static Self> {
        DEVICES.get(node as usize)?.as_ref()
    }

    /// Returns aqlprofile's agent for the GPU, or an error that says why nothing can be counted on
    /// it.
    pub fn agent(&self) -> Result<&Agent, Error> {
        self.agent.get_or_init(|| Agent::register(&self.built_in)).as_ref().map_err(Error::clone)
    }

    /// Returns the GPU's description from aqlprofile, or else our built-in one.
    pub fn facts(&self) -> &Gpu {
        self.agent().map_or(&self.built_in, |agent| &agent.gpu)
    }

    /// Returns the program that counts these counters. `gpu` is this device in the open runtime.
    pub fn program(
        &self,
        gpu: &'static counting::Gpu,
        counters: &[HardwareCounter],
    ) -> Result<&'static Program, Error> {
        let mut programs = lock(&self.programs);
        // The tracer prints this warning itself, since it also stores it in the trace.
        if programs.is_empty()
            && !super::is_tracer_counting()
            && let Some(warning) = &self.power_warning
        {
            warn(warning);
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

    /// Returns the packet that a queue must run before its kernels show in the whole device's
    /// counters.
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
