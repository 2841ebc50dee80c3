//! The hot path: how a thread of the program records an event.
//!
//! Each thread has a [`Thread`], with a ring for finished records and stacks for open ones. In
//! steady state nothing here takes a lock, allocates or makes a system call.

mod attach;
mod client_data;
mod counter_values;
mod deferred_work;
mod external_ids;
mod fast_path;
mod forked_ranges;
mod nested_call;
mod output;
pub(crate) mod overrides;
mod packing;
mod pending;
mod process;
mod process_range;
mod rings;
mod shared;
mod stack;
mod texts;
pub(crate) mod visibility;

pub use attach::current_tid;
pub(crate) use attach::{after_fork_in_parent, before_fork, forked};
pub(crate) use attach::{current_shared, is_attaching, is_counted};
pub use client_data::CallbackText;
pub(crate) use client_data::{ClientDataCells, OpenRecordData, SharerData};
pub use deferred_work::DeferredWork;
pub use fast_path::FastPath;
pub use nested_call::Recipients;
pub(crate) use nested_call::set_owner;
pub(crate) use packing::Duty;
pub use pending::Pending;
pub use process::is_tracing;
pub(crate) use process::{Process, ThreadSetup, install};
pub(crate) use shared::{ThreadList, ThreadShared};
pub use stack::{Stack, StackKind};

use crate::slot::Slot;
use crate::{clock, wakeup};
use output::Output;
use rocprof_record::definition::{self, Note};
use rocprof_record::layout::{ANCESTOR, ARGS, HEADER, ORIGIN, SLOT_WORDS, balance_bits};
use rocprof_record::{ContextSet, CorrelationId, Definition, Header, Op};
use rocprof_record::{TextId, TextRole, Ticks, Tid};
use std::ffi::c_char;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use texts::Texts;

/// Threads take correlation IDs in blocks, so that they rarely touch the shared counter.
const IDS_PER_BLOCK: u64 = 4096;

/// The start of the next block. A forked child goes on from its parent's, so the ranges that it
/// inherits keep their IDs.
static NEXT_ID_BLOCK: AtomicU64 = AtomicU64::new(0);

/// Describes what happened, and which contexts want a record of it.
#[derive(Clone, Copy)]
pub struct Event<const N: usize> {
    /// The operation.
    pub op: Op,
    /// A small number that refines the operation, such as the kind of a barrier.
    pub variant: u8,
    /// The contexts that get the record.
    pub contexts: ContextSet,
    /// The arguments, in the layout of the operation.
    pub args: [u64; N],
}

impl<const N: usize> Event<N> {
    /// Returns an event whose variant is zero.
    #[inline(always)]
    pub fn new(op: Op, contexts: ContextSet, args: [u64; N]) -> Self {
        Self { op, variant: 0, contexts, args }
    }

    /// Returns the event with another variant.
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
    pub(crate) fn fixed_words(
        &self,
        tid: Tid,
        correlation: Correlation,
        start: u64,
        end: u64,
    ) -> [u64; ARGS] {
        let origin = u64::from(tid.0) | balance_bits(correlation.balance);
        [self.header().0, origin, correlation.id.0, correlation.ancestor.0, start, end]
    }
}

/// Relates a record to other records.
#[derive(Clone, Copy, Default)]
pub struct Correlation {
    /// The record's correlation ID. GPU work has that of the call that launched it.
    pub id: CorrelationId,
    /// The ID of the record inside which this one began.
    pub ancestor: CorrelationId,
    /// The references to `id` that the record takes, or releases if negative. The ID retires when
    /// the sum over its records is zero.
    pub(crate) balance: i32,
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

/// Holds the recording state of one thread. [`Thread::with`] gives access to it.
pub struct Thread {
    pub(crate) output: Output,
    pub(crate) stacks: [Stack; StackKind::ALL.len()],
    last_id: u64,
    pub(crate) tid: Tid,
    pub(crate) shared: &'static ThreadShared,
    /// The range around the work that another thread gave this one.
    inherited_range: RangeRef,
    is_main: bool,
    /// Whether the thread is submitting [`DeferredWork`].
    has_deferred_work: bool,
    /// Scratch space for the client data of an event that is on no stack.
    pub(crate) client_data: OpenRecordData,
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

    /// Returns a new ID, whose ancestor is the innermost open record of this thread.
    #[inline(always)]
    pub fn correlation(&mut self) -> Correlation {
        self.correlation_on(StackKind::Scopes)
    }

    /// Does the same as [`Thread::correlation`], for a record that belongs with those of a stack.
    #[inline(always)]
    pub fn correlation_on(&mut self, kind: StackKind) -> Correlation {
        Correlation { ancestor: innermost_id(&self.stacks, kind), id: self.new_id(), balance: 0 }
    }

    /// Returns the call to which GPU work that starts now belongs, or a free slot if there is none.
    ///
    /// That is the outermost call that owns the work of the calls inside it, or else the innermost.
    #[inline(always)]
    fn causing_call(&self) -> &'static Slot {
        let calls = self.stack(StackKind::Calls);
        if calls.depth() < 2 {
            return calls.top();
        }
        calls.open().iter().find(|call| call.header().op().claims_gpu_work()).unwrap_or(calls.top())
    }

    /// Returns the correlation for work that an open call starts, or a new ID if there is no such
    /// call.
    ///
    /// The work shares the call's ID, and holds a reference to it until its own record is
    /// published.
    #[inline(always)]
    pub fn correlation_of_call(&mut self) -> Correlation {
        self.correlation_under(self.causing_call())
    }

    #[inline(always)]
    fn correlation_under(&mut self, call: &Slot) -> Correlation {
        if call.is_free() {
            return self.correlation();
        }
        call.set(ORIGIN, call.get(ORIGIN).wrapping_add(balance_bits(1)));
        let ancestor = CorrelationId(call.get(ANCESTOR));
        Correlation { id: call.id(), ancestor, balance: -1 }
    }

    /// Returns the innermost range, this thread's own or else the inherited one.
    #[inline(always)]
    pub fn range(&self) -> RangeRef {
        let innermost = self.stack(StackKind::Ranges).top();
        if innermost.is_free() {
            self.inherited_range
        } else {
            RangeRef { id: innermost.id(), text: TextId(innermost.arg(0)) }
        }
    }

    /// Makes another thread's [`Thread::range`] apply here, wherever this thread has none of its
    /// own. Returns the range that it replaces. [`RangeRef::NONE`] ends the inheritance.
    #[inline(always)]
    pub fn inherit_range(&mut self, range: RangeRef) -> RangeRef {
        std::mem::replace(&mut self.inherited_range, range)
    }

    /// Returns one of the stacks of open records.
    #[inline(always)]
    pub fn stack(&self, kind: StackKind) -> &Stack {
        &self.stacks[kind as usize]
    }

    /// Records an event of no duration. Returns its ID, which is none if no context wanted it.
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

    /// Opens a record on a stack. With no contexts, it is a placeholder that keeps the nesting
    /// right.
    ///
    /// Returns `None` if the stack cannot grow, and then counts the record as dropped.
    #[inline(always)]
    pub fn begin<const N: usize>(
        &mut self,
        kind: StackKind,
        event: Event<N>,
    ) -> Option<&'static Slot> {
        let correlation = self.correlation_on(kind);
        self.begin_as(kind, event, correlation, clock::now())
    }

    /// Does the same as [`Thread::begin`], with a correlation and a start of the caller's.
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
        self.push_record(kind, event, correlation, start)
    }

    #[inline(always)]
    pub(crate) fn push_record<const N: usize>(
        &mut self,
        kind: StackKind,
        event: Event<N>,
        correlation: Correlation,
        start: Ticks,
    ) -> Option<&'static Slot> {
        let stack = &mut self.stacks[kind as usize];
        if stack.is_full() && !stack.grow(kind, self.shared, event.contexts) {
            return None;
        }
        // SAFETY: it is not full.
        let slot = unsafe { stack.push() };
        slot.fill(event.fixed_words(self.tid, correlation, start.0, 0), &event.args);
        Some(slot)
    }

    /// Closes the innermost record of a stack, if there is one. The record must have exactly `N`
    /// arguments, and no client data.
    #[inline(always)]
    pub fn end<const N: usize>(&mut self, kind: StackKind, end: Ticks) {
        if self.try_end::<N>(kind, end) {
            wakeup::wake_if_parked()
        } else {
            self.end_any(kind, end)
        }
    }

    #[inline(always)]
    fn try_end<const N: usize>(&mut self, kind: StackKind, end: Ticks) -> bool {
        let stack = &mut self.stacks[kind as usize];
        let is_emitted = self.output.try_emit_slot::<N>(stack.top(), None, end.0);
        if is_emitted {
            // SAFETY: a free slot has no contexts, so it was not emitted.
            unsafe { stack.pop() };
        }
        is_emitted
    }

    /// Does the same as [`Thread::end`], for a record that began with no arguments and gets these
    /// now.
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
            self.output.emit_any(fixed, args, || stack.top_data());
        }
        // SAFETY: the slot is not free.
        unsafe { stack.pop() };
    }

    /// Does the same as [`Thread::end`], for any record.
    #[cold]
    #[inline(never)]
    pub fn end_any(&mut self, kind: StackKind, end: Ticks) {
        let stack = &mut self.stacks[kind as usize];
        let slot = stack.top();
        if !slot.is_free() {
            self.output.emit_slot(slot, slot.start().0, end.0, stack.top_data());
            // SAFETY: the slot is not free.
            unsafe { stack.pop() };
        }
    }

    /// Makes sure that the trace has a text, and returns its ID. Returns `None` if the ring is
    /// full.
    pub fn intern(&mut self, bytes: &[u8], role: TextRole) -> Option<TextId> {
        self.texts.intern(bytes, role, &mut self.output)
    }

    /// Does the same as [`Thread::intern`], and is faster for a message that the program passes
    /// again and again.
    ///
    /// # Safety
    /// `message` is a C string.
    #[inline(always)]
    pub unsafe fn intern_message(&mut self, message: *const c_char) -> Option<TextId> {
        // SAFETY: the caller's promise.
        unsafe { self.texts.intern_message(message, &mut self.output) }
    }

    /// Interns a name, such as a kernel's. Returns [`TextId::NONE`] if that fails.
    pub fn symbol(&mut self, name: &[u8]) -> TextId {
        self.intern(name, TextRole::Symbol).unwrap_or(TextId::NONE)
    }

    /// Records a definition. It waits for space even if events may be dropped.
    pub fn define(&mut self, definition: impl Into<Definition>) {
        definition.into().encode(|op, args| {
            let words =
                definition::fixed_words(op, args.len()).into_iter().chain(args.iter().copied());
            self.output.emit_definition(ARGS + args.len(), words)
        });
    }

    /// Leaves a note for the reader of the trace: that a source has attached, or what it cannot
    /// see.
    pub fn note(&mut self, source: &str, attached: bool, message: &str) {
        let (source, message) = (self.symbol(source.as_bytes()), self.symbol(message.as_bytes()));
        self.define(Note { source, attached, message });
    }

    /// Returns whether the next event is sure to be recorded without waiting.
    pub fn has_space(&mut self) -> bool {
        self.output.has_space()
    }

    /// Waits until [`Thread::has_space`], if this thread may wait. Returns whether there is space.
    pub fn wait_for_space(&mut self) -> bool {
        self.output.wait_for_space()
    }

    /// Runs `describe` only if the process has had its first event, so as not to start a trace.
    /// Otherwise the source's `describe` hook must record the same when that event comes.
    pub fn describe_now(describe: impl FnOnce(&mut Self)) {
        if is_tracing() {
            Self::with_own(describe);
        }
    }

    /// Returns the kernel's ID of the thread.
    pub fn tid(&self) -> Tid {
        self.tid
    }

    fn process(&self) -> &'static Process {
        self.shared.process
    }
}

/// Returns the ancestor of a record that begins now, and belongs with those of the stack `kind`.
#[inline(always)]
fn innermost_id(stacks: &[Stack; StackKind::ALL.len()], kind: StackKind) -> CorrelationId {
    let top = |kind: StackKind| stacks[kind as usize].top().id();
    // A detached scope descends from detached scopes, and every other record from the ordinary
    // ones.
    let scopes = if let StackKind::DetachedScopes = kind { kind } else { StackKind::Scopes };
    // A thread's IDs rise, so the latest to begin has the highest.
    top(StackKind::Calls).max(top(StackKind::Ranges)).max(top(scopes))
}

#[cold]
pub(crate) fn first_of_new_id_block() -> u64 {
    NEXT_ID_BLOCK.fetch_add(IDS_PER_BLOCK, Relaxed) + 1
}
