//! Adds to a dispatch what its record does not have: the properties of its GPU and of its kernel.

use crate::rocprofv3::{Agent, Agents};
use crate::walk::entry::Entry;
use crate::walk::plan::KnownField;
use rocprof_record::TextId;
use rocprof_trace::{Error, Kernel, Process, Registers, Texts};
use std::collections::BTreeMap;

const LDS_BLOCK_BYTES: u64 = 512;

/// Holds one process's agents and kernels.
pub(crate) struct DispatchContext<'a> {
    pub(crate) agents: Agents<'a>,
    kernels: BTreeMap<u64, Kernel>,
}

pub(crate) struct Dispatch<'a> {
    pub(crate) agent: Option<&'a Agent<'a>>,
    /// The agent's index among the GPUs.
    pub(crate) gpu: u64,
    /// The number of work-items in the grid. `workgroup` counts them too.
    pub(crate) grid: u64,
    pub(crate) workgroup: u64,
    pub(crate) registers: Registers,
    /// The LDS that the kernel declares, rounded up to whole blocks.
    pub(crate) static_lds_bytes: u64,
    pub(crate) kernel_object: u64,
}

impl<'a> DispatchContext<'a> {
    pub(crate) fn of(process: &Process, texts: &'a Texts) -> Result<Self, Error> {
        Ok(Self { agents: Agents::of(&process.catalog, texts), kernels: process.kernels()? })
    }

    pub(crate) fn has_kernels(&self) -> bool {
        !self.kernels.is_empty()
    }

    /// Returns the symbol of the kernel with that ID.
    pub(crate) fn symbol(&self, kernel_id: u64) -> Option<TextId> {
        self.kernels.get(&kernel_id).map(|kernel| kernel.symbol.name)
    }

    pub(crate) fn dispatch(&self, entry: &Entry) -> Dispatch<'_> {
        let agent = self.agents.get(entry.get(KnownField::Agent));
        let kernel = self.kernels.get(&entry.get(KnownField::KernelId));
        let [grid, workgroup] =
            [KnownField::GRID, KnownField::WORKGROUP].map(|sides| entry.product(sides));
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
