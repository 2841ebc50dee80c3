//! What the tables of dispatches say of one, beyond its record's fields.

use crate::rocprofv3::{Agent, Agents};
use crate::walk::entry::Entry;
use crate::walk::plan::Fact;
use rocprof_trace::{Error, Kernel, Process, Registers, Texts};
use std::collections::BTreeMap;

const LDS_BLOCK_BYTES: u64 = 512;

/// One process's agents and kernels.
pub(crate) struct Setting<'a> {
    pub(crate) agents: Agents<'a>,
    kernels: BTreeMap<u64, Kernel>,
}

pub(crate) struct Dispatch<'a> {
    pub(crate) agent: Option<&'a Agent<'a>>,
    /// Its number among the GPUs.
    pub(crate) gpu: u64,
    /// These two count work-items.
    pub(crate) grid: u64,
    pub(crate) workgroup: u64,
    pub(crate) registers: Registers,
    /// The kernel's own, in whole blocks.
    pub(crate) static_lds_bytes: u64,
    pub(crate) kernel_object: u64,
}

impl<'a> Setting<'a> {
    pub(crate) fn of(process: &Process, texts: &'a Texts) -> Result<Self, Error> {
        Ok(Self { agents: Agents::of(&process.catalog, texts), kernels: process.kernels()? })
    }

    pub(crate) fn dispatch(&self, entry: &Entry) -> Dispatch<'_> {
        let agent = self.agents.get(entry.get(Fact::Agent));
        let kernel = self.kernels.get(&entry.get(Fact::KernelId));
        let [grid, workgroup] = [Fact::GRID, Fact::WORKGROUP].map(|sides| {
            sides.into_iter().map(|side| entry.get(side)).fold(1, u64::saturating_mul)
        });
        let blocks = kernel.map_or(0, |kernel| kernel.symbol.lds_bytes.div_ceil(LDS_BLOCK_BYTES));
        Dispatch {
            agent,
            gpu: agent.map_or(0, |agent| agent.type_index),
            grid,
            workgroup,
            registers: kernel.map(|kernel| kernel.registers).unwrap_or_default(),
            static_lds_bytes: blocks.saturating_mul(LDS_BLOCK_BYTES),
            kernel_object: kernel.map_or(0, |kernel| kernel.symbol.kernel_object),
        }
    }
}
