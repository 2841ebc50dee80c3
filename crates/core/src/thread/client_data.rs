//! What the callback path keeps with an open record: each context's client data, and a text for the
//! exit callbacks.

use crate::exact_set::{CONTEXT_INDICES, sharer_indices};
use rocprof_record::layout::ARGS;
use rocprof_record::{ClientData, ContextSet, CorrelationId, Header, Op, Record};
use std::cell::Cell;
use std::ffi::c_char;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64, fence};

/// The newest of the cells that belong to threads' stacks.
static ON_STACKS: AtomicPtr<ClientDataCells> = AtomicPtr::new(std::ptr::null_mut());

/// Holds the client data of one record.
#[repr(C)]
pub(crate) struct ClientDataCells {
    pub(crate) by_context: [Cell<ClientData>; CONTEXT_INDICES],
    /// The sharers that get the event. It is set only if the event has the shared bit.
    pub(crate) sharers: Cell<u64>,
    /// Those of them whose external ID came from a request.
    pub(crate) answered_sharers: Cell<u64>,
    /// The record's ID, which tells this data from that of an earlier record.
    owner: AtomicU64,
    /// The next in the list that begins at [`ON_STACKS`].
    older: AtomicPtr<Self>,
}

impl ClientDataCells {
    /// Returns new cells. They are never freed, as a callback may be writing to one while its stack
    /// grows.
    #[cold]
    #[inline(never)]
    fn make() -> &'static Self {
        // SAFETY: zero is a valid value of each field.
        Box::leak(unsafe { Box::new_zeroed().assume_init() })
    }

    /// Returns the cells of all threads' stacks, each with the ID of the last record that had them.
    pub(crate) fn on_stacks() -> impl Iterator<Item = (CorrelationId, &'static Self)> {
        // SAFETY: listed cells are never freed.
        let follow = |link: &AtomicPtr<Self>| unsafe { link.load(Acquire).as_ref() };
        std::iter::successors(follow(&ON_STACKS), move |cells: &&'static Self| follow(&cells.older))
            .map(|cells| (CorrelationId(cells.owner.load(Acquire)), cells))
    }

    /// Returns, to another thread, the sharers of the record `id` and one context's external ID.
    /// Returns `None` if the cells have gone to a later record.
    pub(crate) fn peek(&self, id: CorrelationId, context: usize) -> Option<(u64, u64)> {
        // SAFETY: both are aligned words that are never freed. What they hold is used only if the
        // cells are still that record's afterwards.
        let [sharers, external] = unsafe {
            [self.sharers.as_ptr(), &raw mut (*self.by_context[context].as_ptr()).external]
                .map(|word| AtomicU64::from_ptr(word).load(Relaxed))
        };
        fence(Acquire);
        (self.owner.load(Relaxed) == id.0).then_some((sharers, external))
    }

    /// Returns the length and the words of the [`SharerData`].
    pub(super) fn sharer_data(&self) -> (usize, impl Iterator<Item = u64>) {
        let sharers = self.sharers.get();
        let args = 1 + ClientData::WORDS * sharers.count_ones() as usize;
        let header = Header::new(Op::VOID, ContextSet::NONE, args);
        let values = sharer_indices(sharers).map(|index| self.by_context[index].get());
        let start = [header.0].into_iter().chain([0; ARGS - 1]).chain([sharers]);
        (header.words(), start.chain(values.flat_map(|data| [data.external, data.user_data])))
    }
}

/// Reads the record that follows each one that has both the shared bit and client data. Its
/// arguments are the sharers, and then the client data of each. It has no context itself, so
/// readers of the live file skip it.
#[derive(Clone, Copy)]
pub(crate) struct SharerData<'a>(pub(crate) Record<'a>);

impl SharerData<'_> {
    /// The length of the longest.
    pub(super) const MAX_WORDS: usize = ARGS + 1 + ClientData::WORDS * u64::BITS as usize;

    pub(crate) fn sharers(self) -> u64 {
        self.0.arg(0)
    }

    pub(crate) fn of(self, context: usize) -> ClientData {
        let earlier = sharer_indices(self.sharers()).take_while(|&index| index < context).count();
        let first = 1 + ClientData::WORDS * earlier;
        ClientData { external: self.0.arg(first), user_data: self.0.arg(first + 1) }
    }
}

/// A text that the enter callbacks are given, and that the exit callbacks are to see again.
pub enum CallbackText<'a> {
    /// A C string that never changes, and so needs no copy.
    Constant(*const c_char),
    /// Bytes that last only for the call, and so are copied.
    Borrowed(&'a [u8]),
}

/// Holds the client data and the text of one open record. It is reused for later records.
#[derive(Default)]
pub(crate) struct OpenRecordData {
    contexts: ContextSet,
    cells: Option<&'static ClientDataCells>,
    /// The last text that was kept: a constant, `copy`, or null.
    pub(crate) text: *const c_char,
    /// The copy of a borrowed text, which lies in the vector's spare capacity.
    copy: Vec<u8>,
}

// SAFETY: the cells move with the value, and belong to whoever has the record.
unsafe impl Send for OpenRecordData {}

impl OpenRecordData {
    /// Returns the data for one level of a stack, which [`ClientDataCells::on_stacks`] finds.
    pub(super) fn on_stack() -> Self {
        let cells = ClientDataCells::make();
        let _ = ON_STACKS.fetch_update(AcqRel, Acquire, |newest| {
            cells.older.store(newest, Relaxed);
            Some(std::ptr::from_ref(cells).cast_mut())
        });
        Self { cells: Some(cells), ..Self::default() }
    }

    /// Assigns the cells to the record `owner`, and returns them for the caller to fill.
    #[inline(always)]
    pub(crate) fn claim(
        &mut self,
        contexts: ContextSet,
        owner: CorrelationId,
    ) -> &'static ClientDataCells {
        let cells = *self.cells.get_or_insert_with(ClientDataCells::make);
        self.contexts = contexts;
        cells.owner.store(owner.0, Relaxed);
        cells
    }

    #[inline(always)]
    pub(crate) fn keep(&mut self, text: Option<CallbackText>) {
        match text {
            None => {}
            Some(CallbackText::Constant(text)) => self.text = text,
            Some(CallbackText::Borrowed(text)) => {
                self.copy.reserve(text.len() + 1);
                let copy = self.copy.as_mut_ptr();
                // SAFETY: there is space for the text and its terminator.
                unsafe {
                    text.as_ptr().copy_to_nonoverlapping(copy, text.len());
                    copy.add(text.len()).write(0);
                }
                self.text = copy.cast();
            }
        }
    }

    /// Returns the contexts that have client data for the record `id`, and the cells.
    #[inline(always)]
    pub(crate) fn of(&self, id: CorrelationId) -> Option<(ContextSet, &'static ClientDataCells)> {
        Some((self.contexts, self.cells.filter(|cells| cells.owner.load(Relaxed) == id.0)?))
    }
}
