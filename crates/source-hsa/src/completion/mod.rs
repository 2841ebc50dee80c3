//! Learns when kernels and copies have finished, and records their times.
//!
//! The GPU writes the times of a piece of work into its completion signal, so all traced work needs
//! a signal that nothing else completes meanwhile. There are three cases:
//!
//! | the work's signal | what we do | module |
//! | --- | --- | --- |
//! | None | Give it one from our pool | [`pooled`] |
//! | The program's, for this work alone | Watch it, and change nothing | [`watched`] |
//! | The program's, shared with other work | Give it a proxy signal, and lower the program's from the host | [`proxies`] |
//!
//! The drain collects finished work when it polls. A thread of the program does so as soon as it
//! learns that any work has finished (see `waits`), so that a kill after a wait loses nothing.

mod clock;
mod collector;
mod pooled;
mod proxies;
mod watched;
mod work;

pub(crate) use clock::GpuClock;
pub(crate) use collector::{Collector, Outcome, QueueFacts};
pub(crate) use pooled::PoolProducer;
pub(crate) use watched::{Claim, is_watched};
pub(crate) use work::{return_record, take_record};

use crate::runtime::Runtime;
use crate::sync::CachePadded;
use hsa_sys::hsa_signal_t;
use proxies::Proxies;
use rocprof_core::{Polled, Thread};
use rocprof_os::{PerProcess, transparently};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use watched::{Watch, Watches};

/// The drain aims to find this many kernels and copies finished at each poll.
const WORK_PER_POLL: usize = 256;

static IN_FLIGHT: PerProcess<InFlight> = PerProcess::new();
static MAY_HAVE_WORK: CachePadded<AtomicBool> = CachePadded(AtomicBool::new(false));

/// All the traced work of a process that has not been recorded yet.
#[derive(Default)]
struct InFlight {
    pooled: pooled::Pools,
    watches: Watches,
    proxies: Proxies,
}

impl InFlight {
    #[inline]
    fn has_work(&self) -> bool {
        self.pooled.has_work() || self.watches.has_work() || self.proxies.has_work()
    }

    fn collect(&'static self, collector: &mut Collector) {
        // The program's shared signals come first, since the GPU may be waiting for one.
        self.proxies.collect(collector);
        self.pooled.collect(collector);
        self.watches.collect(collector);
    }
}

/// Returns whether traced work may be in flight. If so, the signals of untraced work matter too:
/// they can overwrite its times, and the program can learn through them that it is over.
#[inline(always)]
pub(crate) fn may_have_work() -> bool {
    MAY_HAVE_WORK.load(Relaxed)
}

#[inline(always)]
fn note_work() {
    if !may_have_work() {
        MAY_HAVE_WORK.store(true, Relaxed);
    }
}

/// Returns what we know of a signal of the program's, if any work has had it.
#[inline(always)]
pub(crate) fn watch_of(signal: hsa_signal_t) -> Option<&'static Watch> {
    IN_FLIGHT.peek()?.watches.find(signal)
}

/// Records all finished work, since `seen` may have depended on any of it.
#[inline(never)]
pub(crate) fn collect_finished(seen: Option<hsa_signal_t>) {
    if let (Some(all), Some(runtime)) = (IN_FLIGHT.peek(), Runtime::current())
        && all.has_work()
    {
        let collect = |thread: &mut Thread| {
            let collector = &mut Collector::for_program(runtime, thread);
            all.collect(collector);
            // The program may have raised its value again, so this one's end time is enough.
            if let Some(watch) = seen.and_then(watch_of) {
                watch.collect(collector);
            }
        };
        transparently(|| Thread::with_own(collect));
    }
}

/// Records the work of a signal that the program is about to destroy, and stops reading it.
pub(crate) fn forget_signal(runtime: &'static Runtime, signal: hsa_signal_t, watch: &Watch) {
    IN_FLIGHT.get().proxies.wait_until_lowered(signal);
    IN_FLIGHT.get().watches.forget(runtime, watch);
}

/// Records what has finished, for the drain. It never waits for another thread.
pub(crate) fn poll(runtime: &'static Runtime) -> Polled {
    let Some(all) = IN_FLIGHT.peek() else { return Polled::default() };
    let mut polled = Polled::default();
    if all.has_work() {
        Thread::with_own(|thread| {
            let mut collector = Collector::for_drain(runtime, thread);
            all.collect(&mut collector);
            polled.more = collector.is_cut_short();
            polled.load = collector.count() as f64 / WORK_PER_POLL as f64;
        });
    }
    if may_have_work() && !all.has_work() {
        MAY_HAVE_WORK.store(false, SeqCst);
    }
    polled.in_flight = all.has_work();
    if polled.in_flight {
        note_work();
    }
    polled
}

/// Records the work that used a signal of the program's on a queue that runs no more, or with no
/// queue given, all such work. What has not finished is recorded as unfinished.
pub(crate) fn close(runtime: &'static Runtime, queue: Option<u64>) {
    let Some(all) = IN_FLIGHT.peek() else { return };
    let is_chosen = |work: &work::Work| queue.is_none_or(|id| work.is_on_queue(id));
    if all.watches.has_work() || all.proxies.has_work() {
        Thread::with_own(|thread| {
            let collector = &mut Collector::for_program(runtime, thread);
            all.proxies.close(collector, is_chosen);
            all.watches.close(collector, is_chosen);
        });
    }
    if queue.is_none() {
        all.watches.forget_all();
        all.proxies.forget_all();
    }
}

/// Gives the runtime back the signals of ours that are not in use. It may be about to shut down.
pub(crate) fn destroy_idle_signals() {
    if let Some(all) = IN_FLIGHT.peek() {
        all.proxies.destroy_idle();
    }
}
