//! Answers the command's request for a capture, in a process on standby.
//!
//! The thread whose event notices the request applies its kinds and filters, and resumes the
//! tracer's context. It touches no file. The drain, which it starts, does the rest.

use crate::pause_log::{self, Reason};
use crate::recorder::{self, read_clocks};
use crate::{KernelFilter, TRACER, Tracer, commands, filter_by_range};
use rocprof_control::{Capture, Filters, OpSet, Outcome, Request, State};
use rocprof_core::{Context, mailbox};
use rocprof_os::{PerProcess, lock, transparently, wait_until, without_signals};
use rocprof_record::definition::{Clocks, Collection};
use rocprof_record::{Kind, LossCounters, Nanos, Op};
use rocprof_settings::vars;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst};
use std::time::Duration;

/// How long a thread waits for another that is answering. It then goes on with no record.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(100);

const IDLE: u8 = 0;
const ANSWERING: u8 = 1;
/// From the end of the answer until the capture has been stored.
const CAPTURING: u8 = 2;

static PROCESS: PerProcess<ProcessState> = PerProcess::new();

/// Holds the settings of a process on standby.
pub struct Standby {
    pub control: rocprof_control::Standby,
    pub plugins: Plugins,
}

/// Holds the functions through which plugins follow the captures.
pub struct Plugins {
    /// Tells them that a capture has begun, or with false, that it has ended. It does not wait.
    pub set_attached: fn(bool),
    /// Returns whether they have been told all of that.
    pub have_caught_up: fn() -> bool,
}

#[derive(Default)]
struct ProcessState {
    phase: AtomicU8,
    /// The capture that has begun, until the drain opens its trace.
    begun: Mutex<Option<BegunCapture>>,
    has_begun: AtomicBool,
}

/// Describes a capture for which records are being made.
pub(crate) struct BegunCapture {
    pub(crate) id: u64,
    pub(crate) until: Option<u64>,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) collection: Collection,
    /// The names of the ranges that this capture is limited to, if it has chosen any.
    pub(crate) ranges: Option<String>,
    pub(crate) clocks: Clocks,
}

impl Standby {
    /// Returns what can be captured. `prepared` must have all of `default`.
    pub fn of(default: &[Op], prepared: &[Op], ranges: &str) -> rocprof_control::Standby {
        let needed = [Op::HIP_ORIGIN, Op::RANGE];
        rocprof_control::Standby {
            // The tracer's context is the process's first.
            context: 1,
            prepared: prepared.iter().copied().chain(needed).collect(),
            default: default.iter().copied().collect(),
            filters_by_range: !ranges.is_empty(),
        }
    }

    /// Puts the context on standby. Until the process's first event it wants the default kinds, so
    /// that a process which uses no traced runtime is never reached.
    pub(crate) fn prepare(&self, context: Context) {
        assert_eq!(context.as_set().0, self.control.context);
        mailbox().choose(&self.control.ops_of(&Capture::default()));
        context.put_on_standby(answer);
    }
}

/// Returns whether the process is on standby, has had its first event, and has no capture now.
pub fn is_idle_on_standby() -> bool {
    PROCESS.peek().is_some_and(|process| process.phase.load(SeqCst) == IDLE)
}

/// Suspends the context at the process's first event, and lets the command reach it.
pub(crate) fn listen(tracer: &Tracer, standby: &Standby) {
    PROCESS.get();
    suspend(tracer);
    tracer.context.wait_for_capture();
    mailbox().choose(&standby.control.ops_of(&Capture::default()));
    mailbox().set_state(State::Idle);
    commands::listen(tracer);
}

/// Acts on the request in the mailbox, unless the last capture has yet to be stored.
pub(crate) fn answer() {
    let Some((tracer, process)) = TRACER.get().zip(PROCESS.peek()) else { return };
    let answer = || {
        if process.phase.compare_exchange(IDLE, ANSWERING, SeqCst, SeqCst).is_err() {
            wait_until(ANSWER_TIMEOUT, || process.phase.load(SeqCst) != ANSWERING);
            return;
        }
        // A command that replaces the request either sees this state, or has its request read.
        mailbox().set_state(State::Starting);
        match (mailbox().request(), &tracer.settings.standby) {
            ((number, Some(Request::Start(capture))), Some(standby)) if !capture.has_expired() => {
                process.begin(tracer, standby.control.ops_of(&capture), capture);
                mailbox().take(number);
                process.phase.store(CAPTURING, SeqCst);
                rocprof_core::wake_drain();
            }
            ((number, _), _) => {
                mailbox().take(number);
                become_idle(tracer);
            }
        }
    };
    transparently(|| without_signals(answer));
}

/// Returns the process's own filter, with each part replaced that the request has.
fn kernel_filter(own: &KernelFilter, filters: &Filters) -> KernelFilter {
    let own = own.clone();
    let Filters { included_kernels, excluded_kernels, kernel_iterations, .. } = filters;
    let pattern = |text: &Option<String>| vars::KERNEL_INCLUDE_REGEX.parse(text.as_ref()?).ok();
    let iterations =
        kernel_iterations.as_ref().and_then(|it| vars::KERNEL_ITERATIONS.parse(it).ok());
    KernelFilter {
        include: pattern(included_kernels).or(own.include),
        exclude: pattern(excluded_kernels).or(own.exclude),
        iterations: iterations.or(own.iterations),
        takes_range_name: own.takes_range_name,
    }
}

impl ProcessState {
    fn begin(&self, tracer: &Tracer, ops: OpSet, Capture { id, until, filters, .. }: Capture) {
        let (settings, clocks) = (&tracer.settings, read_clocks());
        let filter = kernel_filter(&settings.kernel_filter, &filters);
        let collection = crate::collection(|op| ops.contains(op), &filter, Nanos(0));
        rocprof_source_hsa::set_capture_tests(filter.into_tests(settings.kernel_names));
        filter_by_range(tracer.context, filters.ranges.as_ref().unwrap_or(&settings.ranges));
        if let Some(output) = recorder::writer().and_then(|writer| writer.store.output_if_made()) {
            output.losses.move_into(&LossCounters::new());
            output.waits.clear();
        }
        mailbox().choose(&ops);
        mailbox().set_outcome(Outcome { id, ..Outcome::default() });
        let (kinds, ranges) = (ops.kinds(), filters.ranges);
        *lock(&self.begun) = Some(BegunCapture { id, until, kinds, collection, ranges, clocks });
        self.has_begun.store(true, SeqCst);
        pause_log::set(Reason::Suspended, false);
        tracer.context.begin_capture();
    }
}

/// Returns the capture that has begun, once.
pub(crate) fn take_begun() -> Option<BegunCapture> {
    let process = PROCESS.peek().filter(|process| process.has_begun.load(SeqCst))?;
    process.has_begun.store(false, SeqCst);
    lock(&process.begun).take()
}

/// Returns whether the thread that began the capture is done, so that it may be stopped.
pub(crate) fn is_answered() -> bool {
    PROCESS.peek().is_some_and(|process| process.phase.load(SeqCst) == CAPTURING)
}

/// Makes the tracer miss all events that begin from now on.
pub(crate) fn suspend(tracer: &Tracer) {
    pause_log::set(Reason::Suspended, true);
    tracer.context.set_suspended(true);
    filter_by_range(tracer.context, &tracer.settings.ranges);
}

/// Makes the process ready for the next request.
pub(crate) fn become_idle(tracer: &Tracer) {
    tracer.context.wait_for_capture();
    mailbox().set_state(State::Idle);
    PROCESS.get().phase.store(IDLE, SeqCst);
}
