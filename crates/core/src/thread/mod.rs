//! The hot path: how a thread of the program records an event.
//!
//! In steady state nothing here takes a lock, allocates or makes a system call.

mod call;
mod callbacks;
mod counts;
mod deferred_work;
mod entry;
mod external_ids;
mod forked_ranges;
mod gate;
mod output;
mod pending;
pub(crate) mod preferences;
mod range_filter;
mod ready;
mod rings;
mod seat;
mod stack;
mod tags;
mod texts;

pub use call::{Call, Callee};
pub use callbacks::{CallbackEvent, ClientDataStorage, Payload, Phase, SharedPayload};
pub use deferred_work::DeferredWork;
pub use entry::current_tid;
pub(crate) use entry::is_counted;
pub(crate) use entry::{after_fork_in_parent, before_fork, create_exit_key, forked, is_attaching};
pub use gate::CallbackGuard;
pub(crate) use gate::is_called_elsewhere;
pub use pending::Pending;
pub use range_filter::RangeFilter;
pub use ready::FastPath;
pub(crate) use seat::{Seats, ThreadShared};
pub use stack::{Stack, StackKind};
pub use tags::Text;

use crate::process::Process;
use crate::{Slot, clock, drain};
use output::Output;
use rocprof_record::definition::{self, Note};
use rocprof_record::layout::{ANCESTOR, ARGS, HEADER, ORIGIN, SLOT_WORDS, balance_bits};
use rocprof_record::{ContextSet, CorrelationId, Definition, Header, Op};
use rocprof_record::{TextId, TextRole, Ticks, Tid};
use std::ffi::c_char;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tags::Tags;
use texts::Texts;

const IDS_PER_BLOCK: u64 = 4096;

/// A forked child goes on from its parent's, so the ranges that it inherits keep their IDs.
static NEXT_ID_BLOCK: AtomicU64 = AtomicU64::new(0);

/// What happened, and who wants to know.
#[derive(Clone, Copy)]
pub struct Event<const N: usize> {
    pub op: Op,
    pub variant: u8,
    pub contexts: ContextSet,
    pub args: [u64; N],
}

impl<const N: usize> Event<N> {
    #[inline(always)]
    pub fn new(op: Op, contexts: ContextSet, args: [u64; N]) -> Self {
        Self { op, variant: 0, contexts, args }
    }

    #[inline(always)]
    pub fn variant(self, variant: u8) -> Self {
        Self { variant, ..self }
    }

    #[inline(always)]
    fn header(&self) -> Header {
        const { assert!(ARGS + N <= SLOT_WORDS) };
        Header::new(self.op, self.contexts, N).with_variant(self.variant)
    }

    #[inline(always)]
    fn fixed_words(&self, tid: Tid, correlation: Correlation, start: u64, end: u64) -> [u64; ARGS] {
        let origin = u64::from(tid.0) | balance_bits(correlation.balance);
        [self.header().0, origin, correlation.id.0, correlation.ancestor.0, start, end]
    }
}

/// A record's place among the others.
#[derive(Clone, Copy, Default)]
pub struct Correlation {
    pub id: CorrelationId,
    pub ancestor: CorrelationId,
    balance: i32,
}

/// Identifies the range under which some work began.
#[derive(Clone, Copy, Default)]
pub struct RangeRef {
    /// The correlation ID of the range's record.
    pub id: CorrelationId,
    /// The range's name. A range that no context records has none.
    pub text: TextId,
}

impl RangeRef {
    /// Stands for work that is under no range.
    pub const NONE: Self = Self { id: CorrelationId::NONE, text: TextId::NONE };

    /// Returns the ID and the text, as a record's arguments store them.
    #[inline(always)]
    pub fn to_words(self) -> [u64; 2] {
        [self.id.0, self.text.0]
    }

    /// Reverses [`RangeRef::to_words`].
    #[inline(always)]
    pub fn from_words([id, text]: [u64; 2]) -> Self {
        Self { id: CorrelationId(id), text: TextId(text) }
    }
}

/// The recording state of one thread. See [`Thread::with`].
pub struct Thread {
    output: Output,
    stacks: [Stack; StackKind::ALL.len()],
    last_id: u64,
    tid: Tid,
    seat: &'static ThreadShared,
    /// The ID and text of the range around the work that another thread gave this one.
    inherited_range: RangeRef,
    /// For the record that is being made.
    tags: Tags,
    forked_ranges: forked_ranges::ForkedRanges,
    texts: Texts,
}

impl Thread {
    #[inline(always)]
    fn new_id(&mut self) -> CorrelationId {
        self.last_id += 1;
        if self.last_id.is_multiple_of(IDS_PER_BLOCK) {
            self.last_id = first_of_new_id_block();
        }
        CorrelationId(self.last_id)
    }

    /// A new ID, under the innermost thing that is open on this thread.
    #[inline(always)]
    pub fn correlation(&mut self) -> Correlation {
        self.correlation_on(StackKind::Scopes)
    }

    /// [`Thread::correlation`] for a record that belongs with those of a stack.
    #[inline(always)]
    pub fn correlation_on(&mut self, kind: StackKind) -> Correlation {
        Correlation { ancestor: innermost_id(&self.stacks, kind), id: self.new_id(), balance: 0 }
    }

    /// The call that work which starts now belongs to: the outermost above HSA, or else the
    /// innermost. Free if there is none.
    #[inline(always)]
    fn causing_call(&self) -> &'static Slot {
        let calls = self.stack(StackKind::Calls);
        if calls.depth() < 2 {
            return calls.top();
        }
        calls.open().iter().find(|call| call.header().op().is_above_hsa()).unwrap_or(calls.top())
    }

    /// For work that an open call starts: it shares that call's ID, which will not
    /// retire before the work's record. Without such a call, a new ID.
    #[inline(always)]
    pub fn correlation_of_call(&mut self) -> Correlation {
        let call = self.causing_call();
        if call.is_free() {
            return self.correlation();
        }
        call.set(ORIGIN, call.get(ORIGIN).wrapping_add(balance_bits(1)));
        let ancestor = CorrelationId(call.get(ANCESTOR));
        Correlation { id: call.id(), ancestor, balance: -1 }
    }

    /// The ID and the text of the innermost range, or zeros.
    #[inline(always)]
    pub fn range(&self) -> RangeRef {
        let innermost = self.stack(StackKind::Ranges).top();
        if innermost.is_free() {
            self.inherited_range
        } else {
            RangeRef { id: innermost.id(), text: TextId(innermost.arg(0)) }
        }
    }

    /// Makes another thread's [`Thread::range`] this one's, wherever it has none of its own.
    /// Zeros end that. Returns the one that it replaces.
    #[inline(always)]
    pub fn inherit_range(&mut self, range: RangeRef) -> RangeRef {
        std::mem::replace(&mut self.inherited_range, range)
    }

    #[inline(always)]
    pub fn stack(&self, kind: StackKind) -> &Stack {
        &self.stacks[kind as usize]
    }

    /// Records a moment. Returns its ID, or none if nobody wanted it.
    #[inline(always)]
    pub fn instant<const N: usize>(&mut self, event: Event<N>) -> CorrelationId {
        if event.contexts.is_empty() {
            return CorrelationId::NONE;
        }
        let now = clock::now();
        let correlation = self.correlation();
        self.span(event, correlation, now, now);
        correlation.id
    }

    /// Records something that is already over.
    #[inline(always)]
    pub fn span<const N: usize>(
        &mut self,
        event: Event<N>,
        correlation: Correlation,
        start: Ticks,
        end: Ticks,
    ) {
        let fixed = event.fixed_words(self.tid, correlation, start.0, end.0);
        self.output.emit(fixed, event.args);
    }

    /// Opens a record on a stack. With no contexts it only keeps the nesting right.
    /// `None` if there is no room, and then the record is counted as dropped.
    #[inline(always)]
    pub fn begin<const N: usize>(
        &mut self,
        kind: StackKind,
        event: Event<N>,
    ) -> Option<&'static Slot> {
        let correlation = self.correlation_on(kind);
        self.begin_as(kind, event, correlation, clock::now())
    }

    #[inline(always)]
    pub fn begin_as<const N: usize>(
        &mut self,
        kind: StackKind,
        event: Event<N>,
        mut correlation: Correlation,
        start: Ticks,
    ) -> Option<&'static Slot> {
        if event.contexts.is_empty() {
            correlation.id = correlation.ancestor;
        }
        self.place(kind, event, correlation, start)
    }

    #[inline(always)]
    fn place<const N: usize>(
        &mut self,
        kind: StackKind,
        event: Event<N>,
        correlation: Correlation,
        start: Ticks,
    ) -> Option<&'static Slot> {
        let stack = &mut self.stacks[kind as usize];
        if stack.is_full() && !stack.grow(self.seat, event.contexts) {
            return None;
        }
        // SAFETY: it is not full.
        let slot = unsafe { stack.push() };
        slot.fill(event.fixed_words(self.tid, correlation, start.0, 0), &event.args);
        Some(slot)
    }

    /// Closes the innermost record of a stack, if there is one. It has exactly `N` arguments,
    /// and no tags.
    #[inline(always)]
    pub fn end<const N: usize>(&mut self, kind: StackKind, end: Ticks) {
        if self.try_end::<N>(kind, end) { drain::wake_if_parked() } else { self.end_any(kind, end) }
    }

    #[inline(always)]
    fn try_end<const N: usize>(&mut self, kind: StackKind, end: Ticks) -> bool {
        let stack = &mut self.stacks[kind as usize];
        let is_emitted = self.output.try_emit_slot::<N>(stack.top(), None, end.0);
        // SAFETY: a free slot has no contexts, so it was not emitted.
        is_emitted.then(|| unsafe { stack.pop() }).is_some()
    }

    /// [`Thread::end`] for a record that began with no arguments, and has these now.
    #[inline(always)]
    pub fn end_with(&mut self, kind: StackKind, end: Ticks, args: &[u64]) {
        let stack = &mut self.stacks[kind as usize];
        let [header, origin, id, ancestor, start] = stack.top().read(HEADER);
        if header == 0 {
            return;
        }
        let header = Header(header).with_args(args.len());
        let fixed = [header.0, origin, id, ancestor, start, end.0];
        if !header.contexts().is_empty() {
            self.output.emit_any(fixed, args, || stack.top_tags());
        }
        // SAFETY: the slot is not free.
        unsafe { stack.pop() };
    }

    /// [`Thread::end`] for any record.
    #[cold]
    #[inline(never)]
    pub fn end_any(&mut self, kind: StackKind, end: Ticks) {
        let stack = &mut self.stacks[kind as usize];
        let slot = stack.top();
        if !slot.is_free() {
            self.output.emit_slot(slot, slot.start().0, end.0, stack.top_tags());
            // SAFETY: the slot is not free.
            unsafe { stack.pop() };
        }
    }

    /// Makes sure that the trace has this text. `None` if the ring had no room for it.
    pub fn intern(&mut self, bytes: &[u8], role: TextRole) -> Option<TextId> {
        self.texts.intern(bytes, role, &mut self.output)
    }

    /// [`Thread::intern`] for a message that the program passes again and again.
    ///
    /// # Safety
    /// `message` is a C string.
    #[inline(always)]
    pub unsafe fn intern_message(&mut self, message: *const c_char) -> Option<TextId> {
        // SAFETY: the caller's promise.
        unsafe { self.texts.intern_message(message, &mut self.output) }
    }

    pub fn symbol(&mut self, name: &[u8]) -> TextId {
        self.intern(name, TextRole::Symbol).unwrap_or(TextId::NONE)
    }

    pub fn define(&mut self, definition: impl Into<Definition>) {
        definition.into().encode(|op, args| {
            let words =
                definition::fixed_words(op, args.len()).into_iter().chain(args.iter().copied());
            self.output.emit_definition(ARGS + args.len(), words)
        });
    }

    /// Tells the reader of the trace that a source attached, or what it cannot see.
    pub fn note(&mut self, source: &str, attached: bool, message: &str) {
        let (source, message) = (self.symbol(source.as_bytes()), self.symbol(message.as_bytes()));
        self.define(Note { source, attached, message });
    }

    /// Whether the next event is sure to be recorded without waiting.
    pub fn has_space(&mut self) -> bool {
        self.output.has_space()
    }

    /// Waits until [`Thread::has_space`], if this thread may wait.
    pub fn wait_for_space(&mut self) -> bool {
        self.output.wait_for_space()
    }

    /// Runs `describe` only if the process has had its first event, so as not to start a trace.
    /// Otherwise [`crate::Source::describe`] must say the same when that comes.
    pub fn describe_now(describe: impl FnOnce(&mut Self)) {
        if crate::is_tracing() {
            Self::with_own(describe);
        }
    }

    pub fn tid(&self) -> Tid {
        self.tid
    }

    fn process(&self) -> &'static Process {
        self.seat.process
    }
}

/// The ancestor of a record that begins now, and belongs with those of that stack.
#[inline(always)]
fn innermost_id(stacks: &[Stack; StackKind::ALL.len()], kind: StackKind) -> CorrelationId {
    let top = |kind: StackKind| stacks[kind as usize].top().id();
    // Asides stand in for the scopes.
    let scopes = if let StackKind::DetachedScopes = kind { kind } else { StackKind::Scopes };
    // A thread's IDs rise, so the latest to begin has the highest.
    top(StackKind::Calls).max(top(StackKind::Ranges)).max(top(scopes))
}

#[cold]
fn first_of_new_id_block() -> u64 {
    NEXT_ID_BLOCK.fetch_add(IDS_PER_BLOCK, Relaxed) + 1
}
