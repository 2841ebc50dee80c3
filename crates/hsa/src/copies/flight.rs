//! Copies in flight.
//!
//! Nothing can be chained behind a copy on the GPU, so the host completes the program's signal:
//! the runtime's handler thread does so promptly, or the drain if that thread is held up.

use super::Transfer;
use crate::calls::real;
use crate::payloads;
use crate::probe::{Probe, Wakes};
use crate::session::Session;
use crate::timings::{Timing, copy_time};
use hsa_sys::*;
use rocprof_core::os::{guarded, lock};
use rocprof_core::{Event, Hearing, Lineage, Origin, Phase, Polled, TagRoom, Thread};
use rocprof_core::{clock, interest, is_attentive, lose, wake_if_parked};
use rocprof_record::{ContextSet, Loss};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, Once};

const ARGS: usize = 9;
/// Each takes one of the driver's events, so they are made a few at a time.
const PROBES_PER_BATCH: usize = 32;

static LAST_COPY_ID: AtomicU64 = AtomicU64::new(0);

pub(super) struct Copy {
    probe: Probe,
    lineage: Lineage,
    programs_signal: hsa_signal_t,
    /// As at submission, which is when the runtime decides.
    program_wants_timing: bool,
}

impl Copy {
    pub(super) fn stand_in(&self) -> hsa_signal_t {
        self.probe.signal
    }

    /// Only once the runtime has accepted it: HIP tries engines until one does, and a client that
    /// hears of a copy expects its end.
    fn announce(&mut self) {
        let (record, room) = (&mut self.probe.record, &mut TagRoom::new());
        let (op, contexts) = (record.slot().header().op(), record.slot().header().contexts());
        if is_attentive(op, contexts)
            && let Some((hearing, _gate)) =
                Hearing::begin(op, contexts, room, |_, _| Some(self.lineage))
        {
            let mut payload = payloads::copy(&record.slot().args(), [0; 2]);
            hearing.tell(Phase::Enter, &raw mut payload);
            hearing.suspend_in(record, None);
        }
    }
}

#[derive(Default)]
struct Lists {
    idle: Vec<Probe>,
    /// In the order of submission.
    running: Vec<Copy>,
    /// Complete for the program, with their nanoseconds, and not yet recorded.
    finished: VecDeque<(Probe, [u64; 2])>,
}

pub(crate) struct Copies {
    lists: Mutex<Lists>,
    timing_is_on: Once,
    program_wants_timing: AtomicBool,
    /// The program's signal that is being completed now.
    completing: AtomicU64,
}

impl Default for Copies {
    fn default() -> Self {
        Self {
            lists: Mutex::default(),
            timing_is_on: Once::new(),
            program_wants_timing: AtomicBool::new(false),
            completing: AtomicU64::new(0),
        }
    }
}

impl Copies {
    /// `None` if the copy is to go untraced.
    pub(super) fn prepare(
        &self,
        session: &Session,
        transfer: &Transfer,
        programs_signal: hsa_signal_t,
    ) -> Option<Copy> {
        let contexts = Some(interest(transfer.op())).filter(|contexts| !contexts.is_empty())?;
        let open = |thread: &mut Thread, contexts: ContextSet| {
            if contexts.is_empty() {
                return None;
            }
            let Some(mut probe) = self.idle_probe(session, thread) else {
                lose(contexts, Loss::NoRoom);
                return None;
            };
            let [range_id, range] = thread.range();
            let (from, to, origin) = (transfer.from, transfer.to, Origin::current());
            let args: [u64; ARGS] = [
                u64::from(from.0.index.0) | u64::from(to.0.index.0) << 32,
                LAST_COPY_ID.fetch_add(1, Relaxed) + 1,
                clock::now().0,
                range_id,
                range,
                transfer.bytes,
                from.1.addr() as u64,
                to.1.addr() as u64,
                u64::from(origin.stream) | u64::from(origin.graph) << 32,
            ];
            let lineage = thread.lineage_of_call();
            thread.open(&mut probe.record, Event::new(transfer.op(), contexts, args), lineage, 0);
            probe.arm();
            let program_wants_timing = self.program_wants_timing.load(Relaxed);
            Some(Copy { probe, lineage, programs_signal, program_wants_timing })
        };
        guarded(|| Thread::with(contexts, open))??
    }

    fn idle_probe(&self, session: &Session, thread: &mut Thread) -> Option<Probe> {
        self.timing_is_on.call_once(|| {
            // SAFETY: the runtime is open.
            unsafe { real::hsa_amd_profiling_async_copy_enable(true) };
        });
        let mut lists = lock(&self.lists);
        if lists.idle.is_empty() {
            self.complete(session, &mut lists);
            lists.record(thread);
        }
        if lists.idle.is_empty() {
            lists.idle = Probe::create(thread, PROBES_PER_BATCH, Wakes::Handler);
        }
        lists.idle.pop()
    }

    pub(super) fn submitted(&self, mut copy: Copy, is_accepted: bool) {
        unsafe extern "C" fn on_completion(_: hsa_signal_value_t, _: *mut c_void) -> bool {
            if let Some(session) = Session::current() {
                guarded(|| session.copies.complete(session, &mut lock(&session.copies.lists)));
            }
            false
        }

        guarded(|| {
            if !is_accepted {
                Thread::with_own(|thread| thread.cancel(&mut copy.probe.record));
                return lock(&self.lists).idle.push(copy.probe);
            }
            copy.announce();
            let signal = copy.stand_in();
            lock(&self.lists).running.push(copy);
            // The drain may have parked during a slow submission.
            wake_if_parked();
            // SAFETY: the signal is ours until the runtime shuts down. If the drain is first and
            // the signal is used again, the handler merely runs for the later copy.
            unsafe {
                let data = std::ptr::null_mut();
                real::hsa_amd_signal_async_handler(
                    signal,
                    HSA_SIGNAL_CONDITION_LT,
                    1,
                    Some(on_completion),
                    data,
                )
            };
        });
    }

    /// Completes the program's signals, in the order of submission. The runtime calls handlers in
    /// any order, but a program may take the end of one copy for the end of those before it.
    fn complete(&self, session: &Session, lists: &mut Lists) {
        // Looking from the last to the first, a copy that ends meanwhile cannot overtake.
        let Some(last) = lists.running.iter().rposition(|copy| copy.probe.is_complete()) else {
            return;
        };
        for copy in lists.running.extract_if(..=last, |copy| copy.probe.is_complete()) {
            let (ours, programs) = (copy.stand_in(), copy.programs_signal);
            let times = copy_time(ours);
            if let Some(timing) = Timing::redirect(programs, ours) {
                timing.release(ours, times.filter(|_| copy.program_wants_timing));
            }
            let now = clock::boottime().0;
            lists.finished.push_back((
                copy.probe,
                times.map_or([now; 2], |times| session.interval(times, now)),
            ));

            self.completing.store(programs.handle, SeqCst);
            // Several copies may share one counting signal.
            // SAFETY: the program keeps its signal until its copy is complete.
            unsafe { real::hsa_signal_subtract_screlease(programs, 1) };
            self.completing.store(0, SeqCst);
        }
    }

    pub(crate) fn poll(&self, session: &Session) -> Polled {
        let mut lists = lock(&self.lists);
        self.complete(session, &mut lists);
        let found = lists.finished.len();
        let has_thread = found > 0 && Thread::with_own(|thread| lists.record(thread)).is_some();
        Polled {
            in_flight: !lists.running.is_empty(),
            more: has_thread && !lists.finished.is_empty(),
            load: found as f64 / (PROBES_PER_BATCH / 2) as f64,
        }
    }

    pub(crate) fn destroy_idle_probes(&self) {
        lock(&self.lists).idle.drain(..).for_each(Probe::destroy);
    }

    pub(crate) fn close(&self, session: &Session) {
        let mut lists = lock(&self.lists);
        self.complete(session, &mut lists);
        let Lists { idle, running, finished } = std::mem::take(&mut *lists);
        // Recording may wait for the drain, which takes the lock.
        drop(lists);
        let record = |probe: &mut Probe, [start, end]: [u64; 2]| {
            Thread::with_own(|thread| thread.close::<ARGS>(&mut probe.record, start, end)).is_some()
        };
        for (mut probe, times) in finished {
            if record(&mut probe, times) {
                probe.destroy();
            }
        }
        for Copy { mut probe, .. } in running {
            if record(&mut probe, [0; 2]) {
                probe.abandon();
            }
        }
        idle.into_iter().for_each(Probe::destroy);
    }
}

impl Lists {
    /// Records as many as the ring takes without waiting.
    fn record(&mut self, thread: &mut Thread) {
        while thread.has_room()
            && let Some((mut probe, [start, end])) = self.finished.pop_front()
        {
            thread.close::<ARGS>(&mut probe.record, start, end);
            self.idle.push(probe);
        }
    }
}

/// The switch is one for the whole process, so once we need it, it stays on.
pub(crate) unsafe extern "C-unwind" fn enable_timing(enable: bool) -> hsa_status_t {
    let is_needed = Session::current().is_some_and(|session| {
        session.copies.program_wants_timing.store(enable, Relaxed);
        session.copies.timing_is_on.is_completed()
    });
    // SAFETY: the program's own call, passed on.
    unsafe { real::hsa_amd_profiling_async_copy_enable(enable || is_needed) }
}

/// A program may destroy its signal as soon as it sees the value change, while the runtime is
/// still waking waiters on our behalf.
pub(crate) unsafe extern "C-unwind" fn destroy_signal(signal: hsa_signal_t) -> hsa_status_t {
    if let Some(session) = Session::current().filter(|_| signal.handle != 0) {
        while session.copies.completing.load(SeqCst) == signal.handle {
            std::thread::yield_now();
        }
        Timing::restore(signal);
    }
    // SAFETY: the program's own call, passed on.
    unsafe { real::hsa_signal_destroy(signal) }
}
