//! Opens the records of copies before the runtime gets them, and hands them over once it has.

use super::Transfer;
use crate::completion::{self, Claim, Collector, Outcome, return_record, take_record};
use crate::host_memory;
use crate::interval::Interval;
use crate::launch_site::LaunchSite;
use crate::payloads;
use crate::runtime::Runtime;
use crate::signal::Signal;
use hsa_sys::hsa_signal_t;
use rocprof_core::{CallbackEvent, ClientDataStorage, Pending, Phase, SharedPayload, Thread};
use rocprof_core::{clock, has_callbacks, interest, lose};
use rocprof_record::{ContextSet, CopyArgs, HostMemory, Loss};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static LAST_COPY_ID: AtomicU64 = AtomicU64::new(0);

/// Returns the arguments of a copy's records.
fn describe(thread: &mut Thread, contexts: ContextSet, transfer: &Transfer) -> CopyArgs {
    let (range, stack) = (thread.range_of_work(), rocprof_stacks::of_work_in(thread, contexts));
    let (from, to, site) = (transfer.from, transfer.to, LaunchSite::of_next_work());
    let HostMemory { pinned, pageable } = host_memory::of_copy([from.0.is_gpu, to.0.is_gpu]);
    CopyArgs {
        src_agent: from.0.index.0,
        dst_agent: to.0.index.0,
        copy_id: LAST_COPY_ID.fetch_add(1, Relaxed) + 1,
        launched: clock::now(),
        range_id: range.id,
        range: range.text,
        bytes: transfer.bytes,
        src: from.1 as u64,
        dst: to.1 as u64,
        pinned,
        pageable,
        stream: site.stream,
        graph: site.graph,
        graph_node: site.graph_node,
        stack,
    }
}

/// Invokes plugins' callbacks for the beginning of a copy, once the runtime has accepted it. HIP
/// tries engines until one accepts, and a plugin that sees a copy begin expects its end.
fn invoke_enter_callbacks(record: &mut Pending) {
    let header = record.slot().header();
    let invoke = || {
        let room = &mut ClientDataStorage::new();
        if let Some((callbacks, _guard)) = CallbackEvent::begin_copy(record, room) {
            let mut payload = payloads::copy(&record.slot().args(), Interval::default());
            // SAFETY: it is the payload of a copy, and outlives the callbacks.
            let shared = unsafe { SharedPayload::new(&raw mut payload) };
            callbacks.invoke(Phase::Enter, shared);
            callbacks.suspend_in(record, None);
        }
    };
    if has_callbacks(header.op(), header.contexts()) {
        rocprof_os::stop_exceptions(invoke);
    }
}

/// The copies that complete one signal, on their way to the runtime.
pub(super) struct Submission(Claim);

impl Submission {
    /// Returns `None` if the call is to go on as it is.
    pub(super) fn prepare(
        runtime: &'static Runtime,
        signal: hsa_signal_t,
        transfers: impl IntoIterator<Item = Transfer>,
    ) -> Option<Self> {
        // The runtime refuses a copy with no signal.
        // SAFETY: the program keeps its signal until its copy is complete.
        let programs = unsafe { Signal::of(signal) }?;
        let mut claim: Option<Claim> = None;
        for transfer in transfers {
            let contexts = interest(transfer.op());
            let mut add = |thread: &mut Thread, contexts: ContextSet| {
                if claim.is_none() {
                    claim = Claim::new(runtime, thread, programs, None, true);
                }
                let copy = (transfer.op(), describe(thread, contexts, &transfer).pack());
                for recipients in thread.recipients_of_copy(transfer.op(), contexts) {
                    match claim.as_mut().and_then(|claim| claim.work.add_record(thread)) {
                        Some(record) => thread.open_copy(record, recipients, copy),
                        None => lose(recipients.as_set(), Loss::NoRoom),
                    }
                }
            };
            if !contexts.is_empty() {
                Thread::with(contexts, |thread, contexts| {
                    (!contexts.is_empty()).then(|| add(thread, contexts))
                });
            }
        }
        if claim.is_none() && completion::may_have_work() && completion::is_watched(programs) {
            claim = Thread::with_own(|thread| Claim::new(runtime, thread, programs, None, false))?;
        }
        claim.map(Self)
    }

    /// Returns the signal that the copies are to complete.
    pub(super) fn signal(&self) -> hsa_signal_t {
        self.0.signal()
    }

    pub(super) fn accepted(mut self) {
        self.0.work.open_records().iter_mut().for_each(invoke_enter_callbacks);
        self.0.submit();
    }

    pub(super) fn refused(mut self) {
        Thread::with_own(|thread| self.0.work.cancel(thread));
        self.0.withdraw();
    }

    /// Ends an operation of a batch that failed. The runtime may have begun it all the same, so a
    /// proxy signal must still pass its completion on.
    pub(super) fn perhaps_refused(mut self) {
        Thread::with_own(|thread| self.0.work.cancel(thread));
        if self.0.has_proxy() { self.0.submit() } else { self.0.withdraw() }
    }
}

/// A copy that is over when its call returns.
pub(super) struct Synchronous {
    runtime: &'static Runtime,
    records: [Option<Pending>; 2],
    start: u64,
}

impl Synchronous {
    pub(super) fn begin(runtime: &'static Runtime, transfer: &Transfer) -> Option<Self> {
        let contexts = Some(interest(transfer.op())).filter(|contexts| !contexts.is_empty())?;
        Thread::with(contexts, |thread, contexts| {
            if contexts.is_empty() {
                return None;
            }
            let copy = (transfer.op(), describe(thread, contexts, transfer).pack());
            let mut all = thread.recipients_of_copy(transfer.op(), contexts);
            let records = std::array::from_fn(|_| {
                let (recipients, mut record) = (all.next()?, take_record(thread));
                match &mut record {
                    Some(record) => thread.open_copy(record, recipients, copy),
                    None => lose(recipients.as_set(), Loss::NoRoom),
                }
                record
            });
            Some(Self { runtime, records, start: clock::boottime().0 })
        })?
    }

    pub(super) fn end(self, has_succeeded: bool) {
        let outcome = Outcome::Timed(Interval { start: self.start, end: clock::boottime().0 });
        for mut record in self.records.into_iter().flatten() {
            if has_succeeded {
                invoke_enter_callbacks(&mut record);
            }
            Thread::with_own(|thread| {
                if has_succeeded {
                    Collector::for_program(self.runtime, thread).record(
                        &mut record,
                        None,
                        0,
                        outcome,
                    );
                } else {
                    thread.cancel(&mut record);
                }
            });
            return_record(record);
        }
    }
}
