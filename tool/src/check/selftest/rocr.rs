//! Wraps as much of ROCr as the workloads need. Nothing is freed, since the process is about to
//! end.

use super::code_object;
use super::log::Times;
use crate::check::loaded::Loaded;
use hsa_sys::*;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering, fence};

pub(super) type Result<T> = std::result::Result<T, String>;

#[derive(Clone, Copy)]
pub(super) struct Rocr(Loaded);

macro_rules! methods {
    ($($table:ident $slot:literal $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(dead_code, unused_parens, clippy::too_many_arguments)]
        impl Rocr {$(
            unsafe fn $name(self, $($parameter: $type),*) -> Result<($($result)?)> {
                type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                // SAFETY: the table has the function's type, and the caller vouches for the rest.
                unsafe { Ok(self.0.function::<Function>(stringify!($name))?($($parameter),*)) }
            }
        )*}
    };
}
rocprof_record::hsa_functions!(methods);

/// Calls a function that returns a status, and returns from the caller with an error unless it is
/// success.
macro_rules! call {
    ($rocr:ident.$name:ident($($argument:expr),*)) => {
        // SAFETY: this file passes only handles that the runtime gave it, and places that have
        // room for the answers.
        $rocr.check(stringify!($name), unsafe { $rocr.$name($($argument),*) }?)?
    };
}

/// Does the same as `call!`, for a function that writes its answer through its last parameter.
macro_rules! query {
    ($rocr:ident.$name:ident($($argument:expr),*) -> $type:ty) => {{
        let mut answer = <$type>::default();
        call!($rocr.$name($($argument,)* (&raw mut answer).cast()));
        answer
    }};
}

unsafe extern "C" fn collect<T>(item: T, list: *mut c_void) -> hsa_status_t {
    // SAFETY: it is the list that the iteration was given.
    unsafe { (*list.cast::<Vec<T>>()).push(item) };
    HSA_STATUS_SUCCESS
}

fn text(field: [u64; 8]) -> String {
    let bytes = field.map(u64::to_ne_bytes);
    CStr::from_bytes_until_nul(bytes.as_flattened()).unwrap_or_default().to_string_lossy().into()
}

pub(super) struct Agent {
    handle: hsa_agent_t,
    pub(super) is_gpu: bool,
    pub(super) node: u64,
    pub(super) name: String,
    /// The memory pool to use: for a CPU one that can hold a kernel's arguments, and for a GPU its
    /// own.
    pool: Option<hsa_amd_memory_pool_t>,
}

pub(super) struct Buffer<'a> {
    owner: &'a Agent,
    pub(super) address: *mut u8,
}

pub(super) struct Queue(*mut hsa_queue_t);

impl Rocr {
    pub(super) fn start(library: Loaded) -> Result<Self> {
        let rocr = Self(library);
        call!(rocr.hsa_init());
        call!(rocr.hsa_amd_profiling_async_copy_enable(true));
        Ok(rocr)
    }

    pub(super) fn shut_down(self) -> Result<()> {
        call!(self.hsa_shut_down());
        Ok(())
    }

    fn check(self, function: &str, status: hsa_status_t) -> Result<()> {
        if status == HSA_STATUS_SUCCESS {
            return Ok(());
        }
        let mut meaning = c"".as_ptr();
        // SAFETY: the runtime leaves the text alone, or points to a C string that lasts.
        let meaning = unsafe {
            self.hsa_status_string(status, &mut meaning)?;
            CStr::from_ptr(meaning).to_string_lossy()
        };
        Err(format!("{function} fails with {status:#x} {meaning}"))
    }

    pub(super) fn agents(self) -> Result<Vec<Agent>> {
        let mut handles: Vec<hsa_agent_t> = Vec::new();
        call!(self.hsa_iterate_agents(Some(collect), (&raw mut handles).cast()));
        let mut agents = Vec::new();
        for handle in handles {
            let kind = query!(self.hsa_agent_get_info(handle, HSA_AGENT_INFO_DEVICE) -> u32);
            let (is_gpu, wanted) = match kind {
                HSA_DEVICE_TYPE_GPU => (true, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED),
                HSA_DEVICE_TYPE_CPU => (false, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT),
                _ => continue,
            };
            let node = self.number(handle, HSA_AMD_AGENT_INFO_DRIVER_NODE_ID)?.into();
            let name =
                text(query!(self.hsa_agent_get_info(handle, HSA_AGENT_INFO_NAME) -> [u64; 8]));
            agents.push(Agent { handle, is_gpu, node, name, pool: self.pool(handle, wanted)? });
        }
        Ok(agents)
    }

    fn number(self, agent: hsa_agent_t, attribute: hsa_agent_info_t) -> Result<u32> {
        Ok(query!(self.hsa_agent_get_info(agent, attribute) -> u32))
    }

    pub(super) fn describe(self, &Agent { handle, ref name, .. }: &Agent) -> Result<String> {
        let product = HSA_AMD_AGENT_INFO_PRODUCT_NAME;
        let product = text(query!(self.hsa_agent_get_info(handle, product) -> [u64; 8]));
        let units = self.number(handle, HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT)?;
        let chip = self.number(handle, HSA_AMD_AGENT_INFO_CHIP_ID)?;
        // ROCm 5.2 lacks this attribute.
        let firmware = self.number(handle, HSA_AMD_AGENT_INFO_UCODE_VERSION);
        let firmware = firmware.map(|version| format!(", firmware {version}")).unwrap_or_default();
        Ok(format!("{name}, {product}, chip {chip:#x}, {units} compute units{firmware}"))
    }

    fn pool(self, agent: hsa_agent_t, wanted: u32) -> Result<Option<hsa_amd_memory_pool_t>> {
        let mut pools: Vec<hsa_amd_memory_pool_t> = Vec::new();
        let list = (&raw mut pools).cast();
        call!(self.hsa_amd_agent_iterate_memory_pools(agent, Some(collect), list));
        for pool in pools {
            let info = |attribute| -> Result<u32> {
                Ok(query!(self.hsa_amd_memory_pool_get_info(pool, attribute) -> u32))
            };
            if info(HSA_AMD_MEMORY_POOL_INFO_SEGMENT)? == HSA_AMD_SEGMENT_GLOBAL
                && info(HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)? & wanted != 0
                && info(HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)? != 0
            {
                return Ok(Some(pool));
            }
        }
        Ok(None)
    }

    /// Allocates from the first of `owners` that has memory, and lets `user` access it too.
    pub(super) fn allocate<'a>(
        self,
        mut owners: impl Iterator<Item = &'a Agent>,
        user: &Agent,
        bytes: usize,
    ) -> Result<Buffer<'a>> {
        let (owner, pool) = owners
            .find_map(|owner| Some((owner, owner.pool?)))
            .ok_or("ROCr shows no memory to allocate")?;
        let address = query!(self.hsa_amd_memory_pool_allocate(pool, bytes, 0) -> *mut u8);
        call!(self.hsa_amd_agents_allow_access(1, &user.handle, null(), address.cast()));
        Ok(Buffer { owner, address })
    }

    /// Loads the code object, and returns the kernel's handle. The runtime keeps pointers into
    /// `code`.
    pub(super) fn load(self, gpu: &Agent, code: &'static [u8]) -> Result<u64> {
        let (gpu, rounding) = (gpu.handle, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT);
        let (start, size, name) = (code.as_ptr().cast(), code.len(), code_object::SYMBOL.as_ptr());
        let reader = query!(
            self.hsa_code_object_reader_create_from_memory(start, size) -> hsa_code_object_reader_t
        );
        let profile = self.number(gpu, HSA_AGENT_INFO_PROFILE)?;
        let program =
            query!(self.hsa_executable_create_alt(profile, rounding, null()) -> hsa_executable_t);
        call!(self.hsa_executable_load_agent_code_object(program, gpu, reader, null(), null_mut()));
        call!(self.hsa_executable_freeze(program, null()));
        let symbol = query!(
            self.hsa_executable_get_symbol_by_name(program, name, &gpu) -> hsa_executable_symbol_t
        );
        let attribute = HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT;
        Ok(query!(self.hsa_executable_symbol_get_info(symbol, attribute) -> u64))
    }

    pub(super) fn queue(self, gpu: &Agent, packets: u32) -> Result<Queue> {
        let (gpu, kind, any) = (gpu.handle, HSA_QUEUE_TYPE_MULTI, u32::MAX);
        let queue = query!(
            self.hsa_queue_create(gpu, packets, kind, None, null_mut(), any, any) -> *mut hsa_queue_t
        );
        call!(self.hsa_amd_profiling_set_profiler_enabled(queue, 1));
        Ok(Queue(queue))
    }

    pub(super) fn destroy(self, Queue(queue): Queue) -> Result<()> {
        call!(self.hsa_queue_destroy(queue));
        Ok(())
    }

    pub(super) fn submit(self, queue: &Queue, packet: [u64; 8]) -> Result<()> {
        let index = self.reserve(queue, 1)?;
        self.write(queue, index, packet)?;
        self.ring(queue, index)
    }

    /// Reserves slots in a queue, and returns the index of the first.
    pub(super) fn reserve(self, &Queue(queue): &Queue, slots: u64) -> Result<u64> {
        // SAFETY: the queue is open.
        unsafe { self.hsa_queue_add_write_index_scacq_screl(queue, slots) }
    }

    /// Writes a packet. Its slot must be reserved, and not yet written.
    pub(super) fn write(self, &Queue(queue): &Queue, index: u64, packet: [u64; 8]) -> Result<()> {
        // SAFETY: the queue is open, and the slot is ours from when the GPU has read it until its
        // first word is stored.
        unsafe {
            let hsa_queue_t { base_address, size, .. } = *queue;
            while index - self.hsa_queue_load_read_index_scacquire(queue)? >= size.into() {
                std::thread::yield_now();
            }
            let slot = base_address.cast::<u32>().add((index % u64::from(size)) as usize * 16);
            slot.add(1).copy_from(packet.as_ptr().cast::<u32>().add(1), 15);
            // A ring in the GPU's memory combines writes, which only a full fence orders.
            fence(Ordering::SeqCst);
            AtomicU32::from_ptr(slot).store(packet[0] as u32, Ordering::Release);
        }
        Ok(())
    }

    pub(super) fn ring(self, &Queue(queue): &Queue, index: u64) -> Result<()> {
        // SAFETY: the queue is open.
        unsafe { self.hsa_signal_store_screlease((*queue).doorbell_signal, index as i64) }
    }

    /// Starts a copy that waits for `dependency` and then lowers `done`. Both buffers must have
    /// that many bytes.
    pub(super) fn copy(
        self,
        to: &Buffer,
        from: &Buffer,
        bytes: usize,
        [dependency, done]: [hsa_signal_t; 2],
    ) -> Result<()> {
        let (target, source) = (to.address.cast(), from.address.cast());
        let (to, from) = (to.owner.handle, from.owner.handle);
        call!(self.hsa_amd_memory_async_copy(
            target,
            to,
            source,
            from,
            bytes,
            1,
            &dependency,
            done
        ));
        Ok(())
    }

    pub(super) fn signal(self) -> Result<hsa_signal_t> {
        Ok(query!(self.hsa_signal_create(1, 0, null()) -> hsa_signal_t))
    }

    pub(super) fn complete(self, dependency: hsa_signal_t) -> Result<()> {
        // SAFETY: the signal is the runtime's.
        unsafe { self.hsa_signal_store_screlease(dependency, 0) }
    }

    pub(super) fn reset(self, signal: hsa_signal_t) -> Result<()> {
        // SAFETY: the signal is the runtime's.
        unsafe { self.hsa_signal_store_screlease(signal, 1) }
    }

    pub(super) fn wait(self, signal: hsa_signal_t) -> Result<()> {
        self.wait_in(HSA_WAIT_STATE_BLOCKED, signal)
    }

    /// Waits actively, and so returns as soon after the signal's completion as the host can.
    pub(super) fn spin(self, signal: hsa_signal_t) -> Result<()> {
        self.wait_in(HSA_WAIT_STATE_ACTIVE, signal)
    }

    /// Waits with no time limit, since the selftest ends a workload that hangs.
    fn wait_in(self, how: hsa_wait_state_t, signal: hsa_signal_t) -> Result<()> {
        let below = HSA_SIGNAL_CONDITION_LT;
        // SAFETY: the signal is the runtime's.
        while unsafe { self.hsa_signal_wait_scacquire(signal, below, 1, u64::MAX, how) }? > 0 {}
        Ok(())
    }

    pub(super) fn packet_times(self, gpu: &Agent, signal: hsa_signal_t) -> Result<Times> {
        self.nanos(query!(self.hsa_amd_profiling_get_dispatch_time(gpu.handle, signal) -> [u64; 2]))
    }

    pub(super) fn copy_times(self, signal: hsa_signal_t) -> Result<Times> {
        self.nanos(query!(self.hsa_amd_profiling_get_async_copy_time(signal) -> [u64; 2]))
    }

    fn nanos(self, timestamps: [u64; 2]) -> Result<Times> {
        let frequency =
            query!(self.hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY) -> u64);
        let frequency = u128::from(frequency.max(1));
        Ok(timestamps.map(|timestamp| (u128::from(timestamp) * 1_000_000_000 / frequency) as u64))
    }
}
