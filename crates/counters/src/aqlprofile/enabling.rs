//! Makes the packet that lets a queue's kernels be counted by packets on other queues.
//!
//! aqlprofile's first interface makes such a packet, but it aborts the process where the library's
//! unversioned name is not on the path, and crashes after HSA has been started again. Every start
//! packet has the same command, so we cut it out of one.

use crate::aqlprofile::{Agent, Memory, Packet};
use crate::{Accumulation, HardwareCounter};
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SET_SH_REG: u32 = 0x76;
const COMPUTE_PERFCOUNT_ENABLE: u32 = 0x20b;
/// In a vendor's packet, word 1 has the commands' address, and word 2 their length in its low bits.
const LENGTH_MASK: u64 = 0xf_ffff;

/// Finds the PM4 command that sets `COMPUTE_PERFCOUNT_ENABLE`.
fn find_command(mut rest: &[u32]) -> Option<&[u32]> {
    loop {
        let command;
        (command, rest) = rest.split_at_checked((*rest.first()? as usize >> 16 & 0x3fff) + 2)?;
        if command[0] >> 8 & 0xff == SET_SH_REG && command[1] & 0xffff == COMPUTE_PERFCOUNT_ENABLE {
            return Some(command);
        }
    }
}

impl Agent {
    /// Returns the packet, or `None` if aqlprofile's start packet lacks the command.
    pub fn enabling_packet(&self, memory: Memory) -> Option<Packet> {
        let shape = self.gpu.blocks.get("GRBM")?.shape.clone();
        let any = HardwareCounter {
            name: String::new(),
            block: "GRBM".to_owned(),
            event: 0,
            accumulation: Accumulation::None,
            block_instances: shape.instances().len(),
            shape,
        };
        let blocks = RefCell::new(Vec::<&[AtomicU64]>::new());
        let noting = |words, is_uncached| {
            let block = memory(words, is_uncached)?;
            blocks.borrow_mut().push(block);
            Some(block)
        };
        let mut packet = self.packets(&[any], &noting).ok()?.start;
        let start = blocks.take().into_iter().find_map(|block| {
            let offset = packet[1].checked_sub(block.as_ptr() as u64)?;
            block.get(offset as usize / 8..).filter(|rest| offset % 8 == 0 && !rest.is_empty())
        })?;
        let halves = |word: &AtomicU64| [0, 32].map(|shift| (word.load(Relaxed) >> shift) as u32);
        let length = (packet[2] & LENGTH_MASK) as usize;
        let commands: Vec<u32> = start.iter().flat_map(halves).take(length).collect();
        let command = find_command(&commands)?;
        for (word, pair) in start.iter().zip(command.chunks(2)) {
            word.store(
                pair.iter().rev().fold(0, |word, &half| word << 32 | u64::from(half)),
                Relaxed,
            );
        }
        packet[2] = packet[2] & !LENGTH_MASK | command.len() as u64;
        Some(packet)
    }
}
