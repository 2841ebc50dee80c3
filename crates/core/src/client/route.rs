//! Where one context's records of one operation go, and in what form.

use super::{Buffer, Filling};
use crate::Context;
use rocprof_os::List;
use rocprof_record::{ContextSet, Op, Record, Tag};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static ROUTES: [List<Route>; Op::COUNT] = [const { List::new() }; Op::COUNT];
static CONTEXTS: AtomicU32 = AtomicU32::new(0);

/// A record on its way to a buffer.
pub struct Routed<'a> {
    pub record: Record<'a>,
    /// Both in nanoseconds.
    pub start: u64,
    pub end: u64,
    pub tag: Tag,
}

type Encode = dyn Fn(&Routed, &mut [MaybeUninit<u64>]) + Send + Sync;
type EncodeSeries = dyn Fn(&Routed, &mut Series) + Send + Sync;

/// Takes the records that one piece of GPU work makes, with no other's between them.
pub struct Series(pub(crate) Option<Filling>);

impl Series {
    pub fn push<T: Copy>(&mut self, record: T) {
        const { assert!(size_of::<T>().is_multiple_of(8) && align_of::<T>() <= 8) };
        // SAFETY: the place has the size and the alignment of a `T`.
        self.push_words(size_of::<T>() / 8, |place| unsafe {
            place.as_mut_ptr().cast::<T>().write(record)
        });
    }

    pub fn push_words(&mut self, words: usize, write: impl FnOnce(&mut [MaybeUninit<u64>])) {
        self.0 = self.0.take().map(|filling| filling.push(words, true, write));
    }
}

pub struct Route {
    pub(crate) context: Context,
    pub(crate) buffer: &'static Buffer,
    pub(crate) words: usize,
    pub(crate) encode: Box<Encode>,
    /// In place of `encode`.
    pub(crate) series: Option<Box<EncodeSeries>>,
    pub(crate) ends_with_client: bool,
}

impl Route {
    /// The buffer gets what `encode` makes of each record. It runs on the drain.
    pub fn new<T: Copy>(
        context: Context,
        buffer: &'static Buffer,
        encode: impl Fn(&Routed) -> T + Send + Sync + 'static,
    ) -> Self {
        const { assert!(size_of::<T>().is_multiple_of(8) && align_of::<T>() <= 8) };
        let words = size_of::<T>() / 8;
        let encode = Box::new(move |routed: &Routed, place: &mut [MaybeUninit<u64>]| {
            // SAFETY: the place has the size and the alignment of a `T`.
            unsafe { place[..size_of::<T>() / 8].as_mut_ptr().cast::<T>().write(encode(routed)) };
        });
        Self { context, buffer, words, encode, series: None, ends_with_client: false }
    }

    /// For GPU work that makes any number of records, even if it never ended.
    pub fn of_series(
        context: Context,
        buffer: &'static Buffer,
        encode: impl Fn(&Routed, &mut Series) + Send + Sync + 'static,
    ) -> Self {
        Self { series: Some(Box::new(encode)), ..Self::new(context, buffer, |_| ()) }
    }

    /// A record that is still open when the client ends is delivered as ending then.
    pub fn ending_with_client(self) -> Self {
        Self { ends_with_client: true, ..self }
    }

    /// Records come once the context selects `op`, which may be [`Op::RETIREMENT`].
    pub fn add(self, op: Op) {
        self.buffer.serve(self.context, op);
        CONTEXTS.fetch_or(ROUTES[op.0 as usize].push(self).context.as_set().0, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn of(op: Op) -> impl Iterator<Item = &'static Self> {
        ROUTES[op.0 as usize].iter()
    }

    /// Those that have a route.
    pub(crate) fn contexts() -> ContextSet {
        ContextSet(CONTEXTS.load(Relaxed))
    }
}
