//! Runs kernels and copies on each GPU, and logs their times by the runtime and by the host's
//! clock.

use super::code_object::{self, KERNEL};
use super::log::{Entry, Gpu, Identity, Times, Work, step, timed};
use super::rocr::{Agent, Buffer, Queue, Result, Rocr};
use crate::check::loaded::Loaded;
use hsa_sys::*;
use std::ops::Range;
use std::time::Duration;

const LONE_KERNELS: u64 = 32;
/// Enough to wrap the ring many times, and to make the tracer use its signals again.
const BURST_KERNELS: u64 = 4000;
const RING_PACKETS: u32 = 256;
const WORKGROUP: u64 = 64;
const ARGUMENT_BYTES: usize = 4096;
const COPY_BYTES: [usize; 6] = [4, 1 << 10, 4099, 1 << 16, 1 << 20, MOST_BYTES];
const MOST_BYTES: usize = 4 << 20;
/// How long work is held back. It is far more than times may differ by, so a record cannot pass with
/// its neighbour's times, or with those of its launch.
const HOLD: Duration = Duration::from_millis(2);

pub(super) fn run(library: Loaded) -> Result<()> {
    step("starting ROCr");
    let rocr = Rocr::start(library)?;
    let agents = rocr.agents()?;
    for (index, gpu) in agents.iter().filter(|agent| agent.is_gpu).enumerate() {
        let step = |what: &str| step(format!("{what} on GPU {index}"));
        let has_kernel = code_object::for_processor(&gpu.name).is_some();
        let (node, description) = (gpu.node, rocr.describe(gpu)?);
        Entry::Gpu(Gpu { node, description, has_kernel }).print();

        step("allocating memory");
        let host = rocr.allocate(agents.iter().filter(|agent| !agent.is_gpu), gpu, MOST_BYTES)?;
        let device = rocr.allocate([gpu].into_iter(), gpu, MOST_BYTES)?;
        step("loading a kernel");
        if let Some(launcher) = Launcher::new(rocr, &agents, gpu)? {
            step("running kernels one by one");
            // HIP launches kernels with no completion signal, and OpenMP with one.
            (0..LONE_KERNELS).try_for_each(|at| launcher.run(at..at + 1, at % 2 == 0))?;
            step("running a burst of kernels");
            launcher.run(0..BURST_KERNELS, false)?;
            rocr.destroy(launcher.queue)?;
        }
        step("copying");
        COPY_BYTES.iter().try_for_each(|&bytes| round_trip(rocr, node, &host, &device, bytes))?;
    }
    step("shutting ROCr down");
    rocr.shut_down()
}

pub(super) struct Launcher<'a> {
    pub(super) rocr: Rocr,
    pub(super) gpu: &'a Agent,
    pub(super) queue: Queue,
    kernel: u64,
    arguments: u64,
}

/// Returns the grid for a kernel's number. It differs from the next one's, which tells their
/// records apart.
pub(super) fn grid_of(number: u64) -> u64 {
    WORKGROUP * (1 + number % 61)
}

impl<'a> Launcher<'a> {
    /// Loads the kernel and makes a queue. Returns `None` if this release has no kernel for that
    /// GPU.
    pub(super) fn new(rocr: Rocr, agents: &[Agent], gpu: &'a Agent) -> Result<Option<Self>> {
        let Some(code) = code_object::for_processor(&gpu.name) else { return Ok(None) };
        let hosts = agents.iter().filter(|agent| !agent.is_gpu);
        let arguments = rocr.allocate(hosts, gpu, ARGUMENT_BYTES)?.address as u64;
        let (kernel, queue) = (rocr.load(gpu, code.leak())?, rocr.queue(gpu, RING_PACKETS)?);
        Ok(Some(Self { rocr, gpu, queue, kernel, arguments }))
    }

    pub(super) fn work(
        &self,
        grid: u64,
        own: Option<Times>,
        barriers: Option<Times>,
        host: Times,
    ) -> Work {
        let identity = Identity::Kernel { node: self.gpu.node, name: KERNEL.into(), grid };
        Work { identity, own, barriers, host }
    }

    /// Runs kernels between two barriers, and logs them.
    fn run(&self, numbers: Range<u64>, has_signal: bool) -> Result<()> {
        let Self { rocr, gpu, ref queue, .. } = *self;
        let grids = numbers.map(grid_of);
        let (dependency, before, after) = (rocr.signal()?, rocr.signal()?, rocr.signal()?);
        let done = has_signal.then(|| rocr.signal()).transpose()?;
        let dispatches = grids.clone().map(|grid| self.dispatch(grid, done.unwrap_or_default()));
        let mut packets = [barrier(dependency, before)].into_iter().chain(dispatches);
        // Only two packets go in now, since a burst would fill the ring while the first barrier
        // blocks it.
        packets.by_ref().take(2).try_for_each(|packet| rocr.submit(queue, packet))?;
        let mut rest = packets.chain([barrier(hsa_signal_t::default(), after)]);
        let host = release(rocr, dependency, || {
            rest.try_for_each(|packet| rocr.submit(queue, packet))?;
            [Some(before), done, Some(after)].into_iter().flatten().try_for_each(|it| rocr.wait(it))
        })?;
        // Read the latest time first, since ROCr may correct its clock for that one.
        let end = rocr.packet_times(gpu, after)?[1];
        let own = done.map(|done| rocr.packet_times(gpu, done)).transpose()?;
        let barriers = Some([rocr.packet_times(gpu, before)?[1], end]);
        grids.for_each(|grid| Entry::Work(self.work(grid, own, barriers, host)).print());
        Ok(())
    }

    /// Returns a one-dimensional `hsa_kernel_dispatch_packet_t`, as 64-bit words.
    pub(super) fn dispatch(&self, grid: u64, done: hsa_signal_t) -> [u64; 8] {
        let first = header(HSA_PACKET_TYPE_KERNEL_DISPATCH) | 1 << 16 | WORKGROUP << 32 | 1 << 48;
        [first, 1 | grid << 32, 1 | 1 << 32, 0, self.kernel, self.arguments, 0, done.handle]
    }
}

pub(super) fn barrier(dependency: hsa_signal_t, done: hsa_signal_t) -> [u64; 8] {
    [header(HSA_PACKET_TYPE_BARRIER_AND), dependency.handle, 0, 0, 0, 0, 0, done.handle]
}

/// Completes `dependency` after a while. Returns the host's times from then to the end of `finish`.
fn release(
    rocr: Rocr,
    dependency: hsa_signal_t,
    finish: impl FnOnce() -> Result<()>,
) -> Result<Times> {
    std::thread::sleep(HOLD);
    let (result, times) = timed(|| rocr.complete(dependency).and_then(|()| finish()));
    result.map(|()| times)
}

fn header(kind: hsa_packet_type_t) -> u64 {
    u64::from(
        kind | 1 << HSA_PACKET_HEADER_BARRIER
            | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
            | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE,
    )
}

fn round_trip(rocr: Rocr, node: u64, host: &Buffer, device: &Buffer, bytes: usize) -> Result<()> {
    let copy = |to, from, is_upload| -> Result<()> {
        let (dependency, done) = (rocr.signal()?, rocr.signal()?);
        rocr.copy(to, from, bytes, [dependency, done])?;
        let host = release(rocr, dependency, || rocr.wait(done))?;
        let identity = Identity::Copy { node, is_upload, bytes: bytes as u64 };
        Entry::Work(Work { identity, own: Some(rocr.copy_times(done)?), barriers: None, host })
            .print();
        Ok(())
    };
    // SAFETY: the buffer is the host's and has that many bytes. No slice is used during a copy.
    let content = || unsafe { std::slice::from_raw_parts_mut(host.address, bytes) };
    let pattern: Vec<u8> = (0..bytes).map(|at| (1 + (at + bytes) % 251) as u8).collect();
    content().copy_from_slice(&pattern);
    copy(device, host, true)?;
    content().fill(0);
    copy(host, device, false)?;
    if content() == pattern { Ok(()) } else { Err(format!("{bytes} bytes come back changed")) }
}
