//! An event for which clients have callbacks, which run on the event's own thread.
//!
//! The order is the ABI's: the ID, the requests for external IDs, the enter callbacks, the start
//! time, the work, the end time, the exit callbacks, the record. Clients run outside
//! [`Thread::with`], so what they call is traced too.

use super::CallbackGuard;
use super::listener::{CorrelationIds, ExternalIdRequest, Listener, Phase, RegisteredListener};
use crate::clock;
use crate::context::Context;
use crate::exact_set::{ExactSet, FIRST_SHARER, sharer_indices};
use crate::interest::{closed, interested_sharers, recording, uses_client_data, with_callbacks};
use crate::loss::lose;
use crate::slot::Slot;
use crate::thread::overrides::external_id;
use crate::thread::{CallbackText, ClientDataCells, Correlation, Event, OpenRecordData, Pending};
use crate::thread::{StackKind, Thread, ThreadShared, current_shared, first_of_new_id_block};
use rocprof_record::layout::{ANCESTOR, START};
use rocprof_record::{ClientData, ContextSet, CorrelationId, Loss, Op, Ticks, Tid};
use std::ffi::{c_char, c_void};
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// Provides the data that an event's callbacks are given.
///
/// # Safety
/// The address is that of the ABI's payload for the event's kind, which a callback may read and write.
pub unsafe trait Payload {
    /// Returns the address of the payload as `listener` is to see it.
    fn address_for(&mut self, listener: &Listener) -> *mut c_void;
}

/// Points to a payload that is the same for all callbacks.
#[derive(Clone, Copy)]
pub struct SharedPayload(*mut c_void);

impl SharedPayload {
    /// Wraps the address of a payload.
    ///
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

/// Holds the client data of an event that is on no stack, in its caller's frame.
pub struct ClientDataStorage(MaybeUninit<ClientDataCells>);

impl ClientDataStorage {
    /// Returns uninitialized storage, which costs nothing.
    #[inline(always)]
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }
}

/// Points to an event's cells. Only those of its own contexts are initialized.
#[derive(Clone, Copy)]
struct Cells(*const ClientDataCells);

// Each of these requires that the event is still open, and each getter that the value has been set.
impl Cells {
    #[inline(always)]
    unsafe fn of(self, context: usize) -> *mut ClientData {
        // SAFETY: the cells begin with one for each context.
        unsafe { self.0.cast::<ClientData>().cast_mut().add(context) }
    }

    /// Returns the sharers that get the event, and those of them that answered a request.
    unsafe fn sharers(self) -> [u64; 2] {
        // SAFETY: the caller's promise.
        unsafe { [(*self.0).sharers.get(), (*self.0).answered_sharers.get()] }
    }

    unsafe fn set_sharers(self, [sharers, answered]: [u64; 2]) {
        // SAFETY: the caller's promise.
        unsafe {
            (&raw const (*self.0).sharers).cast::<u64>().cast_mut().write(sharers);
            (&raw const (*self.0).answered_sharers).cast::<u64>().cast_mut().write(answered);
        }
    }

    /// Returns whether a sharer gets the event, which has the shared bit.
    #[inline(always)]
    unsafe fn is_for(self, sharer: Context) -> bool {
        // SAFETY: the caller's promise.
        unsafe { (*self.0).sharers.get() >> (sharer.index() - FIRST_SHARER) & 1 != 0 }
    }
}

/// Takes one event through its callbacks. It is small, and is passed by value to all that is not
/// inlined, so that it stays in registers.
#[derive(Clone, Copy)]
pub struct CallbackEvent<'storage> {
    op: Op,
    contexts: ContextSet,
    /// The contexts that also want a record.
    recording: ContextSet,
    /// The contexts whose external ID came from a request.
    answered: ContextSet,
    tid: Tid,
    correlation: Correlation,
    shared: &'static ThreadShared,
    /// The client data by context, which is set for each of `contexts`. An external ID is zero
    /// until its context uses client data.
    client_data: Cells,
    storage: PhantomData<&'storage ClientDataStorage>,
}

impl<'storage> CallbackEvent<'storage> {
    #[inline(always)]
    fn new(
        op: Op,
        thread: &Thread,
        sets: [ContextSet; 2],
        correlation: Correlation,
        client_data: *const ClientDataCells,
    ) -> Self {
        let ([contexts, recording], client_data) = (sets, Cells(client_data));
        let (tid, shared, answered) = (thread.tid, thread.shared, ContextSet::NONE);
        Self {
            op,
            contexts,
            recording,
            answered,
            tid,
            correlation,
            shared,
            client_data,
            storage: PhantomData,
        }
    }

    /// Begins an event that is on no stack. `identify` is given the contexts that want a record.
    /// Returns `None` if the event is dropped.
    #[inline(always)]
    pub fn begin(
        op: Op,
        contexts: ContextSet,
        storage: &'storage mut ClientDataStorage,
        identify: impl FnOnce(&mut Thread, ContextSet) -> Option<Correlation>,
    ) -> Option<(Self, CallbackGuard)> {
        Self::begin_for(op, (contexts, None), storage, identify)
    }

    /// Does the same as [`CallbackEvent::begin`], for the copy that is open in `pending`.
    pub fn begin_copy(
        pending: &Pending,
        storage: &'storage mut ClientDataStorage,
    ) -> Option<(Self, CallbackGuard)> {
        let (header, correlation) = (pending.slot().header(), pending.correlation());
        let contexts = (header.contexts(), Some(pending.sharers));
        Self::begin_for(header.op(), contexts, storage, |_, _| Some(correlation))
    }

    /// `sharers` is `None` for all those that want the operation now.
    #[inline(always)]
    fn begin_for(
        op: Op,
        (contexts, sharers): (ContextSet, Option<u64>),
        storage: &'storage mut ClientDataStorage,
        identify: impl FnOnce(&mut Thread, ContextSet) -> Option<Correlation>,
    ) -> Option<(Self, CallbackGuard)> {
        let client_data = storage.0.as_mut_ptr();
        let callbacks = Thread::with_own(move |thread| {
            let recording = visible_to(thread, recording(op, contexts));
            let correlation = identify(thread, recording)?;
            Some(Self::new(op, thread, [contexts, recording], correlation, client_data))
        });
        let mut callbacks = match callbacks {
            Some(callbacks) => callbacks?,
            None => {
                let (shared, id) = begin_inside_record(op, contexts)?;
                let (none, correlation) =
                    (ContextSet::NONE, Correlation { id, ..Correlation::default() });
                let (tid, client_data, storage) = (shared.owner(), Cells(client_data), PhantomData);
                Self {
                    op,
                    contexts,
                    recording: none,
                    answered: none,
                    tid,
                    correlation,
                    shared,
                    client_data,
                    storage,
                }
            }
        };
        for context in contexts.indices() {
            // SAFETY: there is a cell for each context.
            unsafe { callbacks.client_data.of(context).write(ClientData::default()) };
        }
        let guard = callbacks.prepare(sharers);
        Some((callbacks, guard))
    }

    #[inline(always)]
    fn prepare(&mut self, sharers: Option<u64>) -> CallbackGuard {
        let guard = self.guard();
        if uses_client_data(self.contexts) {
            if self.contexts.intersects(ContextSet::SHARED) {
                note_sharers(self.op, sharers, self.client_data);
            }
            self.answered = request_external_ids(
                self.op,
                self.contexts,
                self.correlation.id,
                self.shared,
                self.client_data,
            );
        }
        guard
    }

    /// Returns a guard under which this event's listeners may be invoked.
    #[inline(always)]
    pub fn guard(&self) -> CallbackGuard {
        CallbackGuard::enter(self.shared, self.contexts)
    }

    /// Calls the listeners. A guard of this event must be alive.
    #[inline(always)]
    pub fn invoke(&self, phase: Phase, mut payload: impl Payload) {
        for registered @ RegisteredListener { listener, .. } in RegisteredListener::of(self.op) {
            if registered.is_among(self.contexts) {
                // SAFETY: the context's client data is set, and the payload is the source's for its
                // kind.
                unsafe {
                    if listener.context.is_sharer() && !self.client_data.is_for(listener.context) {
                        continue;
                    }
                    let data = self.client_data.of(listener.context.index());
                    if !matches!(phase, Phase::Exit) {
                        (*data).user_data = 0;
                    }
                    let ids = CorrelationIds {
                        internal: self.correlation.id.0,
                        external: (*data).external,
                        ancestor: self.correlation.ancestor.0,
                    };
                    listener.call(
                        self.tid,
                        ids,
                        phase,
                        payload.address_for(listener),
                        &raw mut (*data).user_data,
                    );
                }
            }
        }
        // An enter callback may push the external ID of its own event.
        if matches!(phase, Phase::Enter) && uses_client_data(self.contexts) {
            read_externals(self.contexts - self.answered, self.shared, self.client_data);
        }
    }

    /// Reads the clock if a record is wanted, and otherwise returns zero.
    #[inline(always)]
    pub fn now(&self) -> Ticks {
        if self.recording.is_empty() { Ticks(0) } else { clock::now() }
    }

    #[inline(always)]
    fn copy_client_data(&self, to: &mut OpenRecordData) {
        let cells = to.claim(self.contexts, self.correlation.id);
        // SAFETY: they are set.
        unsafe {
            for context in self.contexts.indices() {
                cells.by_context[context].set(*self.client_data.of(context));
            }
            if self.contexts.intersects(ContextSet::SHARED) {
                let [sharers, _] = self.client_data.sharers();
                cells.sharers.set(sharers);
                for context in sharer_indices(sharers) {
                    cells.by_context[context].set(*self.client_data.of(context));
                }
            }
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
            let event = Event::new(callbacks.op, callbacks.recording, args);
            Thread::with(event.contexts, |thread, _| {
                let fixed = event.fixed_words(thread.tid, callbacks.correlation, start.0, end.0);
                if !uses_client_data(event.contexts) {
                    return thread.output.emit(fixed, event.args);
                }
                callbacks.copy_client_data(&mut thread.client_data);
                thread.output.emit_slowly(fixed, &event.args, Some(&thread.client_data));
            });
        }

        if !self.recording.is_empty() {
            emit(Self { op: self.op, ..*self }, args, start, end);
        }
    }

    /// Replaces the record of work that failed. No context gets a record, but the ID retires.
    pub fn void(&self) {
        Self { op: Op::VOID, recording: self.recording & with_callbacks(self.op), ..*self }.record(
            [],
            Ticks(0),
            Ticks(0),
        );
    }

    /// Saves the event in `pending`, for work that [`CallbackEvent::begin`] opened there and that
    /// ends elsewhere.
    pub fn suspend_in(&self, pending: &mut Pending, text: Option<CallbackText>) {
        self.copy_client_data(&mut pending.client_data);
        pending.client_data.keep(text);
        if !self.op.runs_on_gpu() {
            pending.slot().set(START, self.now().0);
        }
    }
}

impl CallbackEvent<'static> {
    /// Takes an event of no duration through all the steps. Its ancestor is found as for the stack
    /// `kind`.
    #[inline(always)]
    pub fn instant(op: Op, kind: StackKind, contexts: ContextSet, payload: impl Payload) {
        Self::instant_among(op, kind, (contexts, None), payload);
    }

    /// Does the same as [`CallbackEvent::instant`], for some of the contexts that want `op`.
    pub fn instant_for(op: Op, kind: StackKind, contexts: ExactSet, payload: impl Payload) {
        Self::instant_among(op, kind, (contexts.as_set(), Some(contexts.sharers())), payload);
    }

    #[inline(always)]
    fn instant_among(
        op: Op,
        kind: StackKind,
        contexts: (ContextSet, Option<u64>),
        payload: impl Payload,
    ) {
        let storage = &mut ClientDataStorage::new();
        if let Some((callbacks, _guard)) =
            CallbackEvent::begin_for(op, contexts, storage, |thread, _| {
                Some(thread.correlation_on(kind))
            })
        {
            callbacks.invoke(Phase::Only, payload);
            let now = callbacks.now();
            callbacks.record([], now, now);
        }
    }

    /// Begins an event that stays on a stack until [`CallbackEvent::close`], and keeps `text` for
    /// the exit callbacks.
    ///
    /// `describe` is given the contexts that want a record. It returns that record, and its slot's
    /// source data. The result is `None` if the event is dropped.
    #[inline(always)]
    pub fn open<const N: usize>(
        op: Op,
        kind: StackKind,
        contexts: ContextSet,
        (payload, text): (impl Payload, Option<CallbackText>),
        describe: impl FnOnce(&mut Thread, ContextSet) -> (Event<N>, u64),
    ) -> Option<Self> {
        let (mut callbacks, slot) = Thread::enter(contexts, move |thread| {
            let recording = visible_to(thread, recording(op, contexts));
            let (event, note) = describe(thread, recording);
            let correlation = thread.correlation_on(kind);
            let start = if recording.is_empty() { Ticks(0) } else { clock::now() };
            let slot = thread.push_record(kind, event, correlation, start)?;
            slot.set_source_data(note);
            let stack = &mut thread.stacks[kind as usize];
            let client_data = stack.data_at(stack.depth());
            client_data.keep(text);
            let cells = client_data.claim(contexts, correlation.id);
            Some((Self::new(op, thread, [contexts, recording], correlation, cells), slot))
        })??;
        let _guard = callbacks.prepare(None);
        callbacks.invoke(Phase::Enter, payload);
        // If a callback made the stack grow, the record has moved, and keeps the earlier start.
        if !callbacks.recording.is_empty() {
            slot.set(START, clock::now().0);
        }
        Some(callbacks)
    }

    /// Returns the event of the innermost record of a stack, and its text, which lasts until the
    /// event is closed.
    #[inline(always)]
    pub fn resume(op: Op, thread: &Thread, kind: StackKind) -> (Self, *const c_char) {
        Self::resume_slot(op, thread, thread.stack(kind).top(), thread.stack(kind).top_data())
    }

    /// Returns the event that is suspended in `pending`, and its text, which lasts until `pending`
    /// is reused.
    pub fn resume_from(op: Op, thread: &Thread, pending: &Pending) -> (Self, *const c_char) {
        Self::resume_slot(op, thread, pending.slot(), Some(&pending.client_data))
    }

    /// Rebuilds the event of an open record. One that had no enter callbacks gets no exit
    /// callbacks.
    #[inline(always)]
    fn resume_slot(
        op: Op,
        thread: &Thread,
        slot: &Slot,
        client_data: Option<&OpenRecordData>,
    ) -> (Self, *const c_char) {
        let (id, recording) = (slot.id(), slot.header().contexts());
        let correlation =
            Correlation { id, ancestor: CorrelationId(slot.get(ANCESTOR)), balance: 0 };
        let (contexts, cells) = match client_data.and_then(|client_data| client_data.of(id)) {
            Some((contexts, cells)) => (contexts, std::ptr::from_ref(cells)),
            None => (ContextSet::NONE, std::ptr::null()),
        };
        let text = client_data.map_or(std::ptr::null(), |client_data| client_data.text);
        (Self::new(op, thread, [contexts, recording], correlation, cells), text)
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

    /// Does the same as [`CallbackEvent::close`], for a record that gets its arguments only after
    /// the exit callbacks.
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

impl Pending {
    /// Returns the client data that `context` attached to the open record, or `None` if that is not
    /// for this context or has not been through the callback path.
    pub fn client_data(&self, context: Context) -> Option<ClientData> {
        let (contexts, cells) = self.client_data.of(self.slot().id())?;
        let is_for_it = ExactSet::new(contexts, cells.sharers.get()).contains(context.index());
        is_for_it.then(|| cells.by_context[context.index()].get())
    }

    /// Returns whether `context` gets the open record, which has been through the callback path.
    pub fn is_for(&self, context: Context) -> bool {
        self.slot().header().contexts().intersects(context.as_set())
            && self.client_data(context).is_some()
    }
}

/// Returns those of `recording` that the thread is not hidden from. Callbacks are never hidden.
#[inline(always)]
fn visible_to(thread: &Thread, recording: ContextSet) -> ContextSet {
    if recording.is_empty() { recording } else { thread.visible_to(recording) }
}

#[inline(never)]
fn end_with_record<const N: usize>(thread: &mut Thread, kind: StackKind, end: Ticks) {
    let has_client_data = uses_client_data(thread.stack(kind).top().header().contexts());
    if has_client_data { thread.end_any(kind, end) } else { thread.end::<N>(kind, end) }
}

/// Begins an event in a signal handler that has interrupted a record. The event can make no record,
/// but it can call clients.
#[cold]
#[inline(never)]
fn begin_inside_record(
    op: Op,
    contexts: ContextSet,
) -> Option<(&'static ThreadShared, CorrelationId)> {
    let shared = current_shared();
    lose(if shared.is_some() { recording(op, contexts) } else { contexts }, Loss::Reentered);
    Some((shared?, CorrelationId(first_of_new_id_block())))
}

/// Notes the sharers that get an event, and clears their client data.
#[cold]
#[inline(never)]
fn note_sharers(op: Op, sharers: Option<u64>, client_data: Cells) {
    let sharers = sharers.unwrap_or_else(|| interested_sharers(op));
    // SAFETY: the event is open.
    unsafe {
        client_data.set_sharers([sharers, 0]);
        sharer_indices(sharers)
            .for_each(|index| client_data.of(index).write(ClientData::default()));
    }
}

/// Sets the contexts' external IDs. Returns the contexts with a bit of their own that answered a
/// request for one.
#[inline(never)]
fn request_external_ids(
    op: Op,
    contexts: ContextSet,
    id: CorrelationId,
    shared: &ThreadShared,
    client_data: Cells,
) -> ContextSet {
    let mut answered = ContextSet::NONE;
    for request in ExternalIdRequest::of(op) {
        let ExternalIdRequest { context, handle, kind, operation, callback, data } = *request;
        if !(contexts - answered).intersects(context.as_set()) || closed().contains(context.index())
        {
            continue;
        }
        // SAFETY: the event is open, and its sharers are set if it has the shared bit. The function
        // is the client's own, with its own data, and its own cell.
        unsafe {
            if context.is_sharer() && !client_data.is_for(context) {
                continue;
            }
            let external = (&raw mut (*client_data.of(context.index())).external).cast();
            let thread = shared.owner().0.into();
            if callback(thread, handle, kind, operation, id.0, external, data) != 0 {
                continue;
            }
            if context.is_sharer() {
                let [sharers, earlier] = client_data.sharers();
                client_data.set_sharers([sharers, earlier | context.alone().sharers()]);
            } else {
                answered = answered | context.as_set();
            }
        }
    }
    read_externals(contexts - answered, shared, client_data);
    answered
}

#[inline(never)]
fn read_externals(contexts: ContextSet, shared: &ThreadShared, client_data: Cells) {
    // SAFETY: the event is open, and its sharers are set if it has the shared bit.
    unsafe {
        let read = |context| (*client_data.of(context)).external = external_id(shared, context);
        contexts.indices().for_each(read);
        if contexts.intersects(ContextSet::SHARED) {
            let [sharers, answered] = client_data.sharers();
            sharer_indices(sharers & !answered).for_each(read);
        }
    }
}
