//! Gives counters what they need from a GPU of the open runtime: memory, and a queue of our own.

use super::serializer::Serializer;
use super::{Program, VendorPacket};
use crate::calls::real;
use crate::lists::{collect, collected};
use crate::packet::Packet;
use crate::ring::Ring;
use crate::runtime::Runtime;
use crate::signal::{Signal, Wakes};
use hsa_sys::*;
use rocprof_os::{Timeout, lock};
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

const OWN_QUEUE_PACKETS: u32 = 64;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// A GPU of one runtime. It is never freed, but is of no use once that runtime has shut down.
pub struct Gpu {
    /// Its number among the GPUs that the runtime shows, from 0.
    pub number: usize,
    /// The index by which records name its agent.
    pub agent_index: u32,
    /// Its number among the driver's nodes that the process may read.
    pub node: u32,
    pub handle: u64,
    pub(super) serializer: Serializer,
    own_queue: Mutex<OwnQueue>,
}

enum OwnQueue {
    NotMade,
    Made(Ring, Signal),
    /// The runtime has shut down, or the GPU has stopped answering.
    Gone,
}

impl Gpu {
    /// Returns the GPUs of the runtime that is open.
    pub fn all() -> Option<&'static [Self]> {
        Runtime::current().map(Self::all_of)
    }

    pub(crate) fn all_of(runtime: &'static Runtime) -> &'static [Self] {
        let describe = |(number, agent): (usize, &crate::agents::Agent)| Self {
            number,
            agent_index: agent.index.0,
            node: agent.node,
            handle: agent.handle.handle,
            serializer: Serializer::default(),
            own_queue: Mutex::new(OwnQueue::NotMade),
        };
        runtime.state::<Vec<Self>>(|| runtime.agents.gpus().enumerate().map(describe).collect())
    }

    /// Gives up our own queue on each GPU, since the runtime is shutting down.
    pub(crate) fn close_all(runtime: &Runtime) {
        for gpu in runtime.find_state::<Vec<Self>>().into_iter().flatten() {
            *lock(&gpu.own_queue) = OwnQueue::Gone;
        }
    }

    /// Allocates zeroed host memory that the GPU may read, write and run, until the runtime shuts
    /// down.
    pub fn allocate(&self, words: usize, is_uncached: bool) -> Option<&'static [AtomicU64]> {
        let host = Runtime::current()?.agents.host()?.handle;
        let flags_of = |pool: hsa_amd_memory_pool_t| {
            let (mut flags, attribute) = (0u32, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS);
            // SAFETY: the attribute is a `u32`.
            unsafe { real::hsa_amd_memory_pool_get_info(pool, attribute, (&raw mut flags).cast()) };
            flags
        };
        // SAFETY: the list has the callback's type.
        let pools = collected(|list| unsafe {
            real::hsa_amd_agent_iterate_memory_pools(host, Some(collect), list)
        });
        let wanted = if is_uncached {
            HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT
        } else {
            HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED
        };
        let pool = pools.into_iter().find(|&pool| flags_of(pool) & wanted != 0)?;
        let (mut memory, flags) = (null_mut(), HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG);
        // SAFETY: on success it is that many words of the host's, aligned to a page.
        unsafe {
            let is_shared = real::hsa_amd_memory_pool_allocate(pool, 8 * words, flags, &mut memory)
                == HSA_STATUS_SUCCESS
                && real::hsa_amd_agents_allow_access(1, &self.agent(), std::ptr::null(), memory)
                    == HSA_STATUS_SUCCESS;
            is_shared.then(|| {
                memory.write_bytes(0, 8 * words);
                std::slice::from_raw_parts(memory.cast(), words)
            })
        }
    }

    fn agent(&self) -> hsa_agent_t {
        hsa_agent_t { handle: self.handle }
    }

    /// Runs one of a program's packets on our own queue, and then copies its samples. Returns
    /// false if the GPU does not answer.
    pub fn run(&self, program: &Program, packet: VendorPacket, values: &mut Vec<u64>) -> bool {
        let mut own = lock(&self.own_queue);
        if matches!(*own, OwnQueue::NotMade) {
            *own = self.make_queue().unwrap_or(OwnQueue::Gone);
        }
        let OwnQueue::Made(ring, done) = *own else { return false };
        done.set(1);
        // SAFETY: the lock makes us its only writer, and all earlier packets have run.
        let mut batch = unsafe { ring.batch() };
        if !program.samples.is_empty() {
            batch.push(Packet::vendors(packet));
        }
        batch.push(Packet::barrier(None, Some(done.handle())));
        batch.submit();
        let mut timeout = Timeout::new(ANSWER_TIMEOUT);
        while done.get() > 0 {
            if timeout.has_expired() {
                *own = OwnQueue::Gone;
                return false;
            }
            super::serializer::pause(timeout.elapsed());
        }
        values.clear();
        values.extend(program.read_samples());
        true
    }

    fn make_queue(&self) -> Option<OwnQueue> {
        let (mut queue, size, kind) = (null_mut(), OWN_QUEUE_PACKETS, HSA_QUEUE_TYPE_SINGLE);
        // SAFETY: `queue` stays null unless it is made, and it is never destroyed.
        let ring = unsafe {
            real::hsa_queue_create(self.agent(), size, kind, None, null_mut(), 0, 0, &mut queue);
            Ring::new(queue)?
        };
        Some(OwnQueue::Made(ring, Signal::create(1, Wakes::Nobody)?))
    }
}
