//! Reads a process's kernel symbols on request. Libraries bring tens of thousands to each rank of a
//! run, which is too many to keep for all.

use super::chunks::Chunk;
use super::{Error, Process};
use rocprof_record::definition::{KernelRegisters, KernelSymbol};
use rocprof_record::{Definition, Record, Records};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub scalar: u64,
    pub vector: u64,
    pub accumulation: u64,
}

pub struct Kernel {
    pub symbol: KernelSymbol,
    /// The registers that the kernel uses, or zeros in a trace of format version 1.
    pub registers: Registers,
}

/// Says where the definitions of a process's kernels are.
#[derive(Default)]
pub(super) struct KernelDefinitions {
    pub(super) chunks: Vec<Chunk>,
    /// The definitions that had not reached the file.
    pub(super) unwritten: Vec<u64>,
}

pub(super) fn describes_kernel(record: &Record) -> bool {
    matches!(
        Definition::decode(record),
        Some(Definition::KernelSymbol(_) | Definition::KernelRegisters(_))
    )
}

impl Process {
    /// Returns the process's kernels, by their ID.
    pub fn kernels(&self) -> Result<BTreeMap<u64, Kernel>, Error> {
        let mut kernels = BTreeMap::new();
        let mut add = |words: &[u64]| {
            for definition in Records(words).filter_map(|record| Definition::decode(&record)) {
                match definition {
                    Definition::KernelSymbol(symbol) => {
                        kernels
                            .insert(symbol.id, Kernel { symbol, registers: Registers::default() });
                    }
                    Definition::KernelRegisters(KernelRegisters {
                        id,
                        scalar,
                        vector,
                        accumulation,
                    }) => {
                        let registers = Registers { scalar, vector, accumulation };
                        kernels.entry(id).and_modify(|kernel| kernel.registers = registers);
                    }
                    _ => {}
                }
            }
        };
        let failed = Error::io(&self.path);
        let mut chunks = self.chunks().map_err(&failed)?;
        for chunk in &self.kernel_definitions.chunks {
            add(chunks.definitions(chunk).map_err(&failed)?);
        }
        add(&self.kernel_definitions.unwritten);
        Ok(kernels)
    }
}
