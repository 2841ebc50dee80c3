//! Learns when kernels and copies have finished, and records their times.
//!
//! The GPU writes the times of a piece of work into its completion signal, so all traced work needs
//! a signal that nothing else completes meanwhile. There are three cases:
//!
//! | the work's signal | what we do | module |
//! | --- | --- | --- |
//! | None | Lend it one of ours | [`lent`] |
//! | The program's, for this work alone | Watch it, and change nothing | [`watched`] |
//! | The program's, shared with other work | Stand in, and lower the program's from the host | [`stand_ins`] |
//!
//! The drain collects finished work when it polls. A thread of the program does so as soon as it
//! learns that any work has finished ([`waits`]), so that a kill after a wait loses nothing.

mod clock;
mod collector;
mod lent;
mod stand_ins;
pub(crate) mod waits;
mod watched;
mod work;

pub(crate) use clock::GpuClock;
pub(crate) use collector::{Collector, Outcome, QueueFacts};
pub(crate) use lent::Lender;
pub(crate) use watched::{Claim, is_watched};
pub(crate) use work::{return_record, take_record};

use crate::session::Session;
use crate::sync::CachePadded;
use rocprof_core::{Polled, Thread};
use rocprof_os::PerProcess;
use stand_ins::StandIns;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use watched::Watches;

/// The drain aims to find this many kernels and copies finished at each poll.
const WORK_PER_POLL: usize = 256;

static IN_FLIGHT: PerProcess<InFlight> = PerProcess::new();
static MAY_HAVE_WORK: CachePadded<AtomicBool> = CachePadded(AtomicBool::new(false));

/// All the traced work of a process that has not been recorded yet.
#[derive(Default)]
struct InFlight {
    lent: lent::Pools,
    watches: Watches,
    stand_ins: StandIns,
}

impl InFlight {
    #[inline]
    fn has_work(&self) -> bool {
        self.lent.has_work() || self.watches.has_work() || self.stand_ins.has_work()
    }

    fn collect(&'static self, collector: &mut Collector) {
        // The program's shared signals come first, since the GPU may be waiting for one.
        self.stand_ins.collect(collector);
        self.lent.collect(collector);
        self.watches.collect(collector);
    }
}

/// Whether traced work may be in flight. While it is, the signals of untraced work matter too:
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

/// Records what has finished, for the drain. It never waits for another thread.
pub(crate) fn poll(session: &'static Session) -> Polled {
    let Some(all) = IN_FLIGHT.peek() else { return Polled::default() };
    let mut polled = Polled::default();
    if all.has_work() {
        Thread::with_own(|thread| {
            let mut collector = Collector::for_drain(session, thread);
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
pub(crate) fn close(session: &'static Session, queue: Option<u64>) {
    let Some(all) = IN_FLIGHT.peek() else { return };
    let is_meant = |work: &work::Work| queue.is_none_or(|id| work.is_on_queue(id));
    if all.watches.has_work() || all.stand_ins.has_work() {
        Thread::with_own(|thread| {
            let collector = &mut Collector::for_program(session, thread);
            all.stand_ins.close(collector, is_meant);
            all.watches.close(collector, is_meant);
        });
    }
    if queue.is_none() {
        all.watches.forget_all();
        all.stand_ins.forget_all();
    }
}

/// Gives the runtime back the signals of ours that are not in use. It may be about to shut down.
pub(crate) fn destroy_idle_signals() {
    if let Some(all) = IN_FLIGHT.peek() {
        all.stand_ins.destroy_idle();
    }
}
