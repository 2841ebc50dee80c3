//! Merges the calls of a polling loop, which may make millions of tests or probes a second.
//!
//! A poll opens no record. A *loop* is a run of polls that find nothing, with no other record of the
//! thread's between them. Its first poll is stored at once, and the later ones as one record now and
//! then. That record ends with the latest poll, and is as long as the time that was spent in the
//! polls and in the short gaps between them. So the program's own work between polls is not counted
//! as communication, and the records still nest among the thread's others.
//!
//! A loop that lasts also has an open record, from which a reader learns what a hung rank is
//! waiting for. That one is withdrawn, and never finished.

use crate::args::{Args, BYTES, RECORD_WORDS};
use crate::record::describe;
use rocprof_core::{Event, Pending, StackKind, Thread, clock, interest};
use rocprof_os::{List, PerProcess, fast_local, lock, transparently};
use rocprof_record::{ContextSet, CorrelationId, MpiFunction, StackId, Ticks};
use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

// These times are in ticks, and the comments give them for a clock of 3 GHz.

/// A gap between polls that is shorter than this, 3 µs, is the loop's own time.
const SHORT_GAP: u64 = 1 << 13;
/// A loop is stored again when it has grown by a sixteenth, but within 0.7 ms to 0.4 s.
const PERIODS: [u64; 2] = [1 << 21, 1 << 30];
/// A loop gets its open record after 10 ms.
const LASTING: u64 = 1 << 25;
/// A loop that has not polled for 1.4 s is over.
const ABANDONED: u64 = 1 << 32;

/// Describes one call of a test or of a nonblocking probe.
#[derive(Clone, Copy)]
pub(crate) struct Poll {
    pub(crate) function: MpiFunction,
    pub(crate) contexts: ContextSet,
    pub(crate) start: Ticks,
    pub(crate) end: Ticks,
}

/// Says what a poll is for: its arguments, and the word that sums up its requests.
pub(crate) type Subject = (Args, u64);

/// Holds the state of a thread's current loop.
struct Loop {
    function: MpiFunction,
    subject: Subject,
    /// The stack of the latest poll that found nothing and was stored.
    stack: StackId,
    /// The thread's [`Thread::progress`] after the loop's latest record.
    progress: [CorrelationId; 2],
    began: u64,
    last_end: u64,
    /// When the loop is next to be stored.
    due: u64,
    /// The ticks and the polls that have yet to be stored.
    waited: u64,
    polls: u64,
}

/// Holds a thread's state, from its first poll on.
#[derive(Default)]
struct Poller {
    current: Option<Loop>,
    open_record: Option<&'static OpenRecord>,
    is_record_open: bool,
    /// Room for a copy of a long list of requests.
    spare_words: Vec<u64>,
}

/// Holds the open record of a thread's loop, which the drain withdraws if the loop is abandoned.
struct OpenRecord {
    is_taken: AtomicBool,
    /// The record, and when it was last renewed if it is open.
    state: Mutex<(Pending, Option<Ticks>)>,
}

static OPEN_RECORDS: PerProcess<List<OpenRecord>> = PerProcess::new();

fast_local!(fn mpi_poller() -> &Cell<Option<NonNull<Poller>>>);

/// Runs `work` with the thread's state. Only the thread's outermost MPI call may do so.
#[inline(always)]
fn with_poller<R>(work: impl FnOnce(&mut Poller) -> R) -> Option<R> {
    #[cold]
    #[inline(never)]
    fn create() -> Option<NonNull<Poller>> {
        mpi_poller().set(transparently(|| NonNull::from(Box::leak(Box::default()))));
        mpi_poller().get()
    }

    let mut poller = mpi_poller().get().or_else(create)?;
    // SAFETY: only this thread has the pointer, and `work` makes no MPI call.
    Some(work(unsafe { poller.as_mut() }))
}

/// Exchanges `words` with the room that the thread keeps for a copy of a list of requests.
pub(crate) fn swap_spare_words(words: &mut Vec<u64>) {
    with_poller(|poller| std::mem::swap(&mut poller.spare_words, words));
}

impl Loop {
    fn event(&self, contexts: ContextSet, variant: u8) -> Event<{ RECORD_WORDS + 2 }> {
        let (args, summary) = self.subject;
        let mut args = args.followed_by([summary, self.polls]);
        args[RECORD_WORDS + 1] = self.stack.0;
        Event::new(self.function.op(), contexts, args).variant(variant)
    }

    /// Stores the polls that have gathered as one record.
    fn store(&mut self, thread: &mut Thread, contexts: ContextSet, variant: u8) {
        describe(thread, self.function);
        let (start, end) = (Ticks(self.last_end.saturating_sub(self.waited)), Ticks(self.last_end));
        let correlation = thread.correlation_on(StackKind::Calls);
        thread.span(self.event(contexts, variant), correlation, start, end);
        (self.waited, self.polls, self.progress) = (0, 0, thread.progress());
    }
}

impl Poller {
    /// Adds a poll to the current loop, or begins a loop with it.
    #[inline(always)]
    fn add(&mut self, thread: &mut Thread, poll: Poll) -> &mut Loop {
        let Poll { function, start: Ticks(start), end: Ticks(end), .. } = poll;
        let gap_after = |current: &Loop| start.saturating_sub(current.last_end);
        let is_over = |it: &Loop| it.progress != thread.progress() || gap_after(it) > ABANDONED;
        if self.current.as_ref().is_some_and(is_over) {
            self.end_loop(thread, poll.start);
        }
        let current = self.current.get_or_insert_with(|| Loop {
            function,
            subject: (Args::none().completing(), 0),
            stack: StackId::NONE,
            progress: thread.progress(),
            began: start,
            last_end: start,
            due: 0,
            waited: 0,
            polls: 0,
        });
        let from = if gap_after(current) < SHORT_GAP { current.last_end } else { start };
        current.waited += end.saturating_sub(from);
        (current.function, current.last_end, current.polls) = (function, end, current.polls + 1);
        current
    }

    /// Ends the current loop, and stores its last polls. A reader expects a thread's records in the
    /// order of their ends. So if the thread has made others since, those polls get no time, at `now`.
    #[inline(never)]
    fn end_loop(&mut self, thread: &mut Thread, now: Ticks) {
        if let Some(mut current) = self.current.take() {
            let contexts = thread.visible_to(interest(current.function.op()));
            if current.progress != thread.progress() {
                (current.waited, current.last_end) = (0, now.0);
            }
            if current.polls != 0 && !contexts.is_empty() {
                current.store(thread, contexts, MpiFunction::NOT_READY);
            }
        }
        if let Some(open) = self.open_record.filter(|_| std::mem::take(&mut self.is_record_open)) {
            withdraw(thread, &mut lock(&open.state));
        }
    }

    /// Stores a part of a loop that goes on.
    #[inline(never)]
    fn store_part(&mut self, thread: &mut Thread, contexts: ContextSet, subject: Option<Subject>) {
        let Some(current) = &mut self.current else { return };
        if let Some((args, summary)) = subject {
            current.subject = (args.with(BYTES, 0), summary);
        }
        current.stack = rocprof_stacks::of_work_in(thread, contexts);
        current.store(thread, contexts, MpiFunction::NOT_READY);
        let length = current.last_end.saturating_sub(current.began);
        current.due = current.last_end + (length / 16).clamp(PERIODS[0], PERIODS[1]);
        if length < LASTING {
            return;
        }
        self.open_record = self.open_record.or_else(|| take_open_record(thread));
        let Some(open) = self.open_record else { return };
        let state = &mut *lock(&open.state);
        withdraw(thread, state);
        let (event, correlation) =
            (current.event(contexts, MpiFunction::NOT_READY), thread.correlation());
        thread.open(&mut state.0, event, correlation, current.began);
        (state.1, self.is_record_open) = (Some(Ticks(current.last_end)), true);
        current.progress = thread.progress();
    }
}

fn take_open_record(thread: &mut Thread) -> Option<&'static OpenRecord> {
    let all = OPEN_RECORDS.get();
    all.iter().find(|record| !record.is_taken.swap(true, SeqCst)).or_else(|| {
        let state = Mutex::new((thread.new_pending(1).next()?, None));
        transparently(|| all.push(OpenRecord { is_taken: AtomicBool::new(true), state }))
    })
}

fn withdraw(thread: &mut Thread, (pending, renewed): &mut (Pending, Option<Ticks>)) {
    if renewed.take().is_some() {
        thread.cancel(pending);
    }
}

/// Counts a poll that has found nothing. `subject` is called only when a record is stored, and
/// returns `None` if the poll is for nothing that we know.
#[inline(always)]
pub(crate) fn not_ready(poll: Poll, subject: impl FnOnce() -> Option<Subject>) {
    Thread::with(poll.contexts, |thread, contexts| {
        with_poller(|poller| {
            if contexts.is_empty() {
                poller.end_loop(thread, poll.start);
            } else if poller.add(thread, poll).due <= poll.end.0 {
                poller.store_part(thread, contexts, subject());
            }
        })
    });
}

/// Stores a poll that has succeeded or failed, with the polls before it that are not yet stored.
#[inline(never)]
pub(crate) fn finished(poll: Poll, subject: Subject, variant: u8) {
    Thread::with(poll.contexts, |thread, contexts| {
        with_poller(|poller| {
            if !contexts.is_empty() {
                let current = poller.add(thread, poll);
                // A test that succeeds at once is too frequent to take a stack of its own.
                current.subject = subject;
                current.store(thread, contexts, variant);
            }
            poller.end_loop(thread, poll.end);
        })
    });
}

/// Ends the thread's loop, if it has one, as the thread goes on to something else.
pub(crate) fn end_loop() {
    if mpi_poller().get().is_some() {
        with_poller(|poller| {
            if poller.current.is_some() {
                Thread::with_own(|thread| poller.end_loop(thread, clock::now()));
            }
        });
    }
}

/// Withdraws the open records of loops that have stopped polling. Returns whether any are left.
pub(crate) fn withdraw_abandoned() -> bool {
    let mut is_any_open = false;
    for record in OPEN_RECORDS.peek().into_iter().flat_map(List::iter) {
        let Ok(mut state) = record.state.try_lock() else {
            is_any_open = true;
            continue;
        };
        if state.1.is_some_and(|renewed| clock::now().0.saturating_sub(renewed.0) > ABANDONED) {
            Thread::with_own(|thread| withdraw(thread, &mut state));
        }
        is_any_open |= state.1.is_some();
    }
    is_any_open
}

pub(crate) fn thread_exits() {
    end_loop();
    if let Some(poller) = mpi_poller().take() {
        // SAFETY: it is the box that `with_poller` leaked.
        let poller = unsafe { Box::from_raw(poller.as_ptr()) };
        poller.open_record.inspect(|record| record.is_taken.store(false, SeqCst));
    }
}

/// Abandons the thread's state, whose open record lies in the parent's live file.
pub(crate) fn forked() {
    mpi_poller().set(None);
}
