//! One thread's pass over finished work: the conversion of its times, and its records.

use super::clock::{ClockLine, GpuClock};
use crate::calls::real;
use crate::counting::QueueHandle;
use crate::interval::Interval;
use crate::runtime::Runtime;
use crate::signal::Signal;
use crate::sync::try_lock;
use hsa_sys::*;
use rocprof_core::{Pending, Thread, clock, lose};
use rocprof_os::{lock, wait_until};
use rocprof_record::layout::gpu;
use rocprof_record::{KernelArgs, Loss, Op};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

/// The packets that read a kernel's counters follow it at once, and need nothing from the host.
const COUNTER_READ_TIMEOUT: Duration = Duration::from_secs(1);
/// ROCr aims to convert ticks to within this, so a smaller shift is not worth reporting.
const NEGLIGIBLE_SHIFT_NANOS: u64 = 1000;

/// What recording a packet needs to know about its queue.
#[derive(Clone, Copy)]
pub(crate) struct QueueFacts {
    pub(crate) id: u64,
    pub(crate) clock: &'static GpuClock,
    /// The queue's entry in its GPU's serializer, if its kernels may be counted.
    pub(crate) serialized: Option<QueueHandle>,
}

/// How a piece of work ended.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    /// The work ran during this interval, in nanoseconds.
    Timed(Interval),
    /// The work ran, but the GPU wrote no times, as when its queue's profiling was off.
    Untimed,
    /// The work had not ended when its queue, its signal or the runtime did.
    Unfinished,
}

/// Records finished work into the calling thread's ring.
pub(crate) struct Collector<'a> {
    pub(super) runtime: &'static Runtime,
    pub(super) thread: &'a mut Thread,
    /// Whether this is the drain, which must not wait, since the program's threads may wait for it.
    is_drain: bool,
    /// The line that was used last, and its clock.
    line: (*const GpuClock, ClockLine),
    /// A moment after all the work that was recorded so far had ended.
    now: u64,
    count: usize,
    is_cut_short: bool,
}

impl<'a> Collector<'a> {
    #[inline]
    pub(crate) fn for_program(runtime: &'static Runtime, thread: &'a mut Thread) -> Self {
        let line = (std::ptr::null(), ClockLine::default());
        Self { runtime, thread, is_drain: false, line, now: 0, count: 0, is_cut_short: false }
    }

    pub(super) fn for_drain(runtime: &'static Runtime, thread: &'a mut Thread) -> Self {
        Self { is_drain: true, ..Self::for_program(runtime, thread) }
    }

    pub(super) fn is_drain(&self) -> bool {
        self.is_drain
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    /// Returns whether finished work may have been left for a later pass.
    pub(super) fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    /// Takes a lock under which records are written. The drain skips one that is taken.
    #[inline]
    pub(super) fn lock<'m, T>(&mut self, mutex: &'m Mutex<T>) -> Option<MutexGuard<'m, T>> {
        if !self.is_drain {
            return Some(lock(mutex));
        }
        let guard = try_lock(mutex);
        if guard.is_none() {
            self.is_cut_short = true;
            std::thread::yield_now();
        }
        guard
    }

    /// Returns whether finished work can be recorded now: its counters are read, and the ring has
    /// room.
    #[inline(always)]
    pub(super) fn is_ready_for(
        &mut self,
        record: &Pending,
        serialized: Option<QueueHandle>,
    ) -> bool {
        let has_room = match serialized {
            None => self.thread.has_space(),
            Some(serialized) => match serialized.words_to_deliver(record.slot().arg(gpu::SERIAL)) {
                Some(words) => self.thread.has_space_after(words),
                None => return false,
            },
        };
        let is_ready = has_room || !self.is_drain && self.thread.wait_for_space();
        self.is_cut_short |= !is_ready;
        is_ready
    }

    /// Waits for the counters of a kernel that has finished. The kernel's own signal comes before
    /// the packets that read them, so the program can be ahead of those.
    #[cold]
    pub(super) fn wait_for_counters(&mut self, record: &Pending, serialized: QueueHandle) {
        let id = record.slot().arg(gpu::SERIAL);
        if !self.is_drain
            && !wait_until(COUNTER_READ_TIMEOUT, || serialized.words_to_deliver(id).is_some())
        {
            serialized.abandon(self.thread, id);
        }
    }

    /// Returns the outcome of a kernel that has finished.
    #[inline(always)]
    pub(super) fn time_kernel(&mut self, signal: Signal, clock: &GpuClock) -> Outcome {
        let Some(ticks) = signal.ticks().map(Interval::ordered) else { return Outcome::Untimed };
        if !std::ptr::eq(self.line.0, clock) || !self.line.1.covers(ticks) {
            let Some(line) = clock.line_for(self.runtime, ticks) else { return Outcome::Untimed };
            self.line = (clock, line);
        }
        Outcome::Timed(ticks.map(|tick| self.line.1.nanos(tick)))
    }

    /// Converts the runtime's own timestamps.
    pub(super) fn time_from(&self, timestamps: Option<Interval>) -> Outcome {
        timestamps.map_or(Outcome::Untimed, |timestamps| {
            Outcome::Timed(timestamps.ordered().map(|it| self.runtime.to_nanos(it)))
        })
    }

    /// Publishes a record, after its counter values if it has any. `bytes` is not zero for a kernel
    /// that copies or fills.
    #[inline(always)]
    pub(crate) fn record(
        &mut self,
        record: &mut Pending,
        serialized: Option<QueueHandle>,
        bytes: u64,
        outcome: Outcome,
    ) {
        self.count += 1;
        if let Some(serialized) = serialized {
            serialized.deliver(self.thread, record.slot().arg(gpu::SERIAL));
        }
        let is_kernel = record.slot().header().op() == Op::KERNEL;
        match outcome {
            Outcome::Timed(Interval { start, end })
                if is_kernel && bytes == 0 && end <= self.now =>
            {
                self.thread.close::<{ KernelArgs::WORDS }>(record, start, end);
            }
            _ => self.record_any(record, is_kernel, bytes, outcome),
        }
    }

    #[inline(never)]
    fn record_any(&mut self, record: &mut Pending, is_kernel: bool, bytes: u64, outcome: Outcome) {
        let Interval { start, end } = match outcome {
            Outcome::Timed(times) => times,
            Outcome::Untimed => {
                lose(record.slot().header().contexts(), Loss::Untimed);
                Interval { start: gpu::UNTIMED_START, end: 0 }
            }
            Outcome::Unfinished => Interval::default(),
        };
        if end > self.now {
            self.now = clock::boottime().0;
        }
        // The runtime's estimate of the GPU's clock can put finished work in the future.
        let shift = end.saturating_sub(self.now);
        let more: &[u64] = match (is_kernel, shift > NEGLIGIBLE_SHIFT_NANOS) {
            (true, true) => &[bytes, shift],
            (true, false) if bytes != 0 => &[bytes],
            (false, true) => &[shift],
            _ => &[],
        };
        self.thread.close_with(record, start.saturating_sub(shift), end - shift, more);
    }
}

/// Asks the runtime for the times of a copy, since only it knows by whose clock they are.
pub(super) fn copy_timestamps(signal: Signal) -> Option<Interval> {
    let mut time = hsa_amd_profiling_async_copy_time_t::default();
    // The runtime would convert a zero as if it were a time.
    let is_timed = signal.end_stamp() != 0
        // SAFETY: the runtime checks the handle.
        && unsafe { real::hsa_amd_profiling_get_async_copy_time(signal.handle(), &mut time) } == HSA_STATUS_SUCCESS;
    is_timed.then_some(Interval { start: time.start, end: time.end })
}

/// Asks the runtime for the times of a packet, in the unit that the program would get.
pub(super) fn packet_timestamps(signal: Signal, clock: &GpuClock) -> Option<Interval> {
    signal.ticks()?;
    let mut time = hsa_amd_profiling_dispatch_time_t::default();
    // SAFETY: the runtime checks both handles.
    let status = unsafe {
        real::hsa_amd_profiling_get_dispatch_time(clock.agent, signal.handle(), &mut time)
    };
    (status == HSA_STATUS_SUCCESS).then_some(Interval { start: time.start, end: time.end })
}
