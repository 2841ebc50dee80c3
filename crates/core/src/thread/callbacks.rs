//! The path of an event that clients hear of on its own thread.
//!
//! The order is the ABI's: the ID, the requests for external IDs, the enter callbacks, the start
//! time, the work, the end time, the exit callbacks, the record. Clients run outside
//! [`Thread::with`], so what they call is traced too.

use super::preferences::{external, have_tags};
use super::tags::{TagCells, Tags, Text};
use super::{
    CallbackGuard, Correlation, Event, Pending, StackKind, Thread, ThreadShared, entry,
    first_of_new_id_block,
};
use crate::client::Enlisted;
use crate::context::{attentive, closed, keeping};
use crate::{CorrelationIds, ExternalIdRequest, Listener, Slot, clock, lose};
use rocprof_record::layout::{ANCESTOR, START};
use rocprof_record::{ContextSet, CorrelationId, Loss, MAX_CONTEXTS, Op, Tag, Ticks, Tid};
use rocprof_sdk_sys::*;
use std::ffi::{c_char, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Phase {
    Only = ROCPROFILER_CALLBACK_PHASE_NONE,
    Enter = ROCPROFILER_CALLBACK_PHASE_ENTER,
    Exit = ROCPROFILER_CALLBACK_PHASE_EXIT,
}

/// The data that an event's callbacks are given.
///
/// # Safety
/// The address is that of the ABI's payload for the event's kind, which a callback may read and write.
pub unsafe trait Payload {
    fn address_for(&mut self, listener: &Listener) -> *mut c_void;
}

/// A payload that is the same for all callbacks.
#[derive(Clone, Copy)]
pub struct SharedPayload(*mut c_void);

impl SharedPayload {
    /// # Safety
    /// `payload` is the ABI's for each event that it is used with, and stays valid for as long.
    #[inline(always)]
    pub const unsafe fn new<T>(payload: *mut T) -> Self {
        Self(payload.cast())
    }
}

// SAFETY: the caller of `new` has promised that.
unsafe impl Payload for SharedPayload {
    #[inline(always)]
    fn address_for(&mut self, _: &Listener) -> *mut c_void {
        self.0
    }
}

/// Holds the tags of an event that is over before its function returns.
pub struct ClientDataStorage(MaybeUninit<TagCells>);

impl ClientDataStorage {
    #[inline(always)]
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }
}

/// One event. It is small, and passed by value to all that is not inlined, to stay in registers.
#[derive(Clone, Copy)]
pub struct CallbackEvent<'room> {
    op: Op,
    contexts: ContextSet,
    /// Those that also want a record.
    keeping: ContextSet,
    /// Those whose external ID came from a request.
    answered: ContextSet,
    tid: Tid,
    correlation: Correlation,
    seat: &'static ThreadShared,
    /// By context; set for each of `contexts`. An external ID is zero until its context uses tags.
    tags: *mut Tag,
    room: PhantomData<&'room ClientDataStorage>,
}

impl<'room> CallbackEvent<'room> {
    #[inline(always)]
    fn new(
        op: Op,
        thread: &Thread,
        sets: [ContextSet; 2],
        correlation: Correlation,
        tags: *const TagCells,
    ) -> Self {
        let ([contexts, keeping], tags) = (sets, tags.cast_mut().cast());
        let (tid, seat, answered) = (thread.tid, thread.seat, ContextSet::NONE);
        Self { op, contexts, keeping, answered, tid, correlation, seat, tags, room: PhantomData }
    }

    /// Begins an event that is on no stack. `identify` is given the contexts that want a record.
    /// `None` if the event is dropped.
    #[inline(always)]
    pub fn begin(
        op: Op,
        contexts: ContextSet,
        room: &'room mut ClientDataStorage,
        identify: impl FnOnce(&mut Thread, ContextSet) -> Option<Correlation>,
    ) -> Option<(Self, CallbackGuard)> {
        let tags = room.0.as_mut_ptr();
        let callbacks = Thread::with_own(move |thread| {
            let keeping = unmuted(thread, keeping(op, contexts));
            let correlation = identify(thread, keeping)?;
            Some(Self::new(op, thread, [contexts, keeping], correlation, tags))
        });
        let mut callbacks = match callbacks {
            Some(callbacks) => callbacks?,
            None => {
                let (seat, id) = begin_inside_record(op, contexts)?;
                let (none, correlation) =
                    (ContextSet::NONE, Correlation { id, ..Correlation::default() });
                let (tid, tags, room) = (seat.occupant(), tags.cast(), PhantomData);
                Self {
                    op,
                    contexts,
                    keeping: none,
                    answered: none,
                    tid,
                    correlation,
                    seat,
                    tags,
                    room,
                }
            }
        };
        for context in contexts.indices() {
            // SAFETY: there is a place for each context.
            unsafe { callbacks.tags.add(context).write(Tag::default()) };
        }
        let gate = callbacks.prepare();
        Some((callbacks, gate))
    }

    #[inline(always)]
    fn prepare(&mut self) -> CallbackGuard {
        let gate = self.guard();
        if have_tags(self.contexts) {
            self.answered = ask(self.op, self.contexts, self.correlation.id, self.seat, self.tags);
        }
        gate
    }

    #[inline(always)]
    pub fn guard(&self) -> CallbackGuard {
        CallbackGuard::enter(self.seat, self.contexts)
    }

    /// Calls the listeners. Only while a gate of this hearing lasts.
    #[inline(always)]
    pub fn invoke(&self, phase: Phase, mut payload: impl Payload) {
        for enlisted @ Enlisted { listener, .. } in Enlisted::of(self.op) {
            if enlisted.is_among(self.contexts) {
                // SAFETY: the context's tag is set, and the payload is the source's for its kind.
                unsafe {
                    let tag = self.tags.add(listener.context.index());
                    if !matches!(phase, Phase::Exit) {
                        (*tag).user_data = 0;
                    }
                    let ids = CorrelationIds {
                        internal: self.correlation.id.0,
                        external: (*tag).external,
                        ancestor: self.correlation.ancestor.0,
                    };
                    listener.call(
                        self.tid,
                        ids,
                        phase,
                        payload.address_for(listener),
                        &raw mut (*tag).user_data,
                    );
                }
            }
        }
        // An enter callback may push the external ID of its own event.
        if matches!(phase, Phase::Enter) && have_tags(self.contexts) {
            read_externals(self.contexts - self.answered, self.seat, self.tags);
        }
    }

    /// The clock, if a record is wanted.
    #[inline(always)]
    pub fn now(&self) -> Ticks {
        if self.keeping.is_empty() { Ticks(0) } else { clock::now() }
    }

    #[inline(always)]
    fn copy_tags(&self, to: &mut Tags) {
        let cells = to.claim(self.contexts, self.correlation.id);
        for context in self.contexts.indices() {
            // SAFETY: it is set.
            cells[context % MAX_CONTEXTS].set(unsafe { *self.tags.add(context) });
        }
    }

    /// Makes the record of an event that [`CallbackEvent::begin`] began, if one is wanted.
    #[inline(always)]
    pub fn record<const N: usize>(&self, args: [u64; N], start: Ticks, end: Ticks) {
        #[inline(never)]
        fn emit<const N: usize>(
            callbacks: CallbackEvent,
            args: [u64; N],
            start: Ticks,
            end: Ticks,
        ) {
            let event = Event::new(callbacks.op, callbacks.keeping, args);
            Thread::with(event.contexts, |thread, _| {
                let fixed = event.fixed_words(thread.tid, callbacks.correlation, start.0, end.0);
                if !have_tags(event.contexts) {
                    return thread.output.emit(fixed, event.args);
                }
                callbacks.copy_tags(&mut thread.tags);
                thread.output.emit_slowly(fixed, &event.args, Some(&thread.tags));
            });
        }

        if !self.keeping.is_empty() {
            emit(Self { op: self.op, ..*self }, args, start, end);
        }
    }

    /// In place of the record, for work that failed: nobody gets it, but its ID retires.
    pub fn void(&self) {
        Self { op: Op::VOID, keeping: self.keeping & attentive(self.op), ..*self }.record(
            [],
            Ticks(0),
            Ticks(0),
        );
    }

    /// For work that [`CallbackEvent::begin`] opened in `pending`, and that ends elsewhere.
    pub fn suspend_in(&self, pending: &mut Pending, text: Option<Text>) {
        self.copy_tags(&mut pending.tags);
        pending.tags.keep(text);
        if !self.op.runs_on_gpu() {
            pending.slot().set(START, self.now().0);
        }
    }
}

impl CallbackEvent<'static> {
    /// All the steps of a moment. It belongs with the records of that stack.
    #[inline(always)]
    pub fn instant(op: Op, kind: StackKind, contexts: ContextSet, payload: impl Payload) {
        let room = &mut ClientDataStorage::new();
        if let Some((callbacks, _guard)) =
            CallbackEvent::begin(op, contexts, room, |thread, _| Some(thread.correlation_on(kind)))
        {
            callbacks.invoke(Phase::Only, payload);
            let now = callbacks.now();
            callbacks.record([], now, now);
        }
    }

    /// Begins an event that stays on a stack until [`CallbackEvent::close`], and keeps `text`.
    /// `describe` makes its record, and its slot's note, from the contexts that want one.
    /// `None` if the event is dropped.
    #[inline(always)]
    pub fn open<const N: usize>(
        op: Op,
        kind: StackKind,
        contexts: ContextSet,
        (payload, text): (impl Payload, Option<Text>),
        describe: impl FnOnce(&mut Thread, ContextSet) -> (Event<N>, u64),
    ) -> Option<Self> {
        let (mut callbacks, slot) = Thread::enter(contexts, move |thread| {
            let keeping = unmuted(thread, keeping(op, contexts));
            let (event, note) = describe(thread, keeping);
            let correlation = thread.correlation_on(kind);
            let start = if keeping.is_empty() { Ticks(0) } else { clock::now() };
            let slot = thread.place(kind, event, correlation, start)?;
            slot.set_source_data(note);
            let stack = &mut thread.stacks[kind as usize];
            let tags = stack.tags_at(stack.depth());
            tags.keep(text);
            let cells = tags.claim(contexts, correlation.id);
            Some((Self::new(op, thread, [contexts, keeping], correlation, cells), slot))
        })??;
        let _guard = callbacks.prepare();
        callbacks.invoke(Phase::Enter, payload);
        // If a callback made the stack grow, the record has moved, and keeps the earlier start.
        if !callbacks.keeping.is_empty() {
            slot.set(START, clock::now().0);
        }
        Some(callbacks)
    }

    /// Takes up the innermost record of a stack, with its text, which lasts until it is closed.
    #[inline(always)]
    pub fn resume(op: Op, thread: &Thread, kind: StackKind) -> (Self, *const c_char) {
        Self::take_up(op, thread, thread.stack(kind).top(), thread.stack(kind).top_tags())
    }

    /// Takes up the work in `pending`, with its text, which lasts until that is used again.
    pub fn resume_from(op: Op, thread: &Thread, pending: &Pending) -> (Self, *const c_char) {
        Self::take_up(op, thread, pending.slot(), Some(&pending.tags))
    }

    /// If nobody heard it begin, nobody hears it end.
    #[inline(always)]
    fn take_up(op: Op, thread: &Thread, slot: &Slot, tags: Option<&Tags>) -> (Self, *const c_char) {
        let (id, keeping) = (slot.id(), slot.header().contexts());
        let correlation =
            Correlation { id, ancestor: CorrelationId(slot.get(ANCESTOR)), balance: 0 };
        let (contexts, cells) = match tags.and_then(|tags| tags.of(id)) {
            Some((contexts, cells)) => (contexts, std::ptr::from_ref(cells)),
            None => (ContextSet::NONE, std::ptr::null()),
        };
        let text = tags.map_or(std::ptr::null(), |tags| tags.text);
        (Self::new(op, thread, [contexts, keeping], correlation, cells), text)
    }

    /// Ends the innermost event of a stack, whose record has `N` arguments, and then runs `after`.
    #[inline(always)]
    pub fn close<const N: usize>(
        &self,
        kind: StackKind,
        payload: impl Payload,
        after: impl FnOnce(&mut Thread),
    ) {
        let end = self.now();
        let _guard = self.guard();
        self.invoke(Phase::Exit, payload);
        Thread::with_own(move |thread| {
            let stack = &mut thread.stacks[kind as usize];
            match stack.top().header() {
                // SAFETY: the top is not free.
                header if header.contexts().is_empty() && header.0 != 0 => unsafe { stack.pop() },
                _ => end_with_record::<N>(thread, kind, end),
            }
            after(thread);
        });
    }

    /// [`CallbackEvent::close`] for a record that gets its arguments only now, after the listeners.
    #[inline(always)]
    pub fn close_with<'a>(
        &self,
        kind: StackKind,
        payload: impl Payload,
        args: impl FnOnce() -> &'a [u64],
    ) {
        let end = self.now();
        let _guard = self.guard();
        self.invoke(Phase::Exit, payload);
        Thread::with_own(move |thread| thread.end_with(kind, end, args()));
    }
}

/// Only a context that keeps records mutes threads.
#[inline(always)]
fn unmuted(thread: &Thread, keeping: ContextSet) -> ContextSet {
    if keeping.is_empty() { keeping } else { thread.shown_to(keeping) }
}

#[inline(never)]
fn end_with_record<const N: usize>(thread: &mut Thread, kind: StackKind, end: Ticks) {
    let is_tagged = have_tags(thread.stack(kind).top().header().contexts());
    if is_tagged { thread.end_any(kind, end) } else { thread.end::<N>(kind, end) }
}

/// A signal handler that interrupts a record cannot make one, but it can call clients.
#[cold]
#[inline(never)]
fn begin_inside_record(
    op: Op,
    contexts: ContextSet,
) -> Option<(&'static ThreadShared, CorrelationId)> {
    let seat = entry::own_seat();
    lose(if seat.is_some() { keeping(op, contexts) } else { contexts }, Loss::Reentered);
    Some((seat?, CorrelationId(first_of_new_id_block())))
}

/// Sets the contexts' external IDs. Returns those that gave one when asked.
#[inline(never)]
fn ask(
    op: Op,
    contexts: ContextSet,
    id: CorrelationId,
    seat: &ThreadShared,
    tags: *mut Tag,
) -> ContextSet {
    let mut answered = ContextSet::NONE;
    for asker in ExternalIdRequest::of(op) {
        if !(contexts - answered - closed()).intersects(asker.context.as_set()) {
            continue;
        }
        let ExternalIdRequest { handle, kind, operation, callback, data, .. } = *asker;
        // SAFETY: the client's own function, with its own data, and its own tag.
        let status = unsafe {
            let external = (&raw mut (*tags.add(asker.context.index())).external).cast();
            callback(seat.occupant().0.into(), handle, kind, operation, id.0, external, data)
        };
        if status == 0 {
            answered = answered | asker.context.as_set();
        }
    }
    read_externals(contexts - answered, seat, tags);
    answered
}

#[inline(never)]
fn read_externals(contexts: ContextSet, seat: &ThreadShared, tags: *mut Tag) {
    for context in contexts.indices() {
        // SAFETY: there is a place for each context.
        unsafe { (*tags.add(context)).external = external(seat, context) };
    }
}
