//! A route says to which buffer one context's records of one operation go, and in what form.

use super::{Buffer, LockedBuffer};
use crate::context::Context;
use crate::exact_set::{AtomicExactSet, ExactSet};
use rocprof_os::List;
use rocprof_record::{ClientData, Op, Record};
use std::mem::MaybeUninit;

static ROUTES: [List<Route>; Op::COUNT] = [const { List::new() }; Op::COUNT];
static CONTEXTS: AtomicExactSet = AtomicExactSet::new();

/// Holds a record on its way to a buffer.
pub struct Routed<'a> {
    /// The record, as its thread wrote it.
    pub record: Record<'a>,
    /// The start, in nanoseconds.
    pub start: u64,
    /// The end, in nanoseconds.
    pub end: u64,
    /// The client data of the route's context.
    pub client_data: ClientData,
}

type Encode = dyn Fn(&Routed, &mut [MaybeUninit<u64>]) + Send + Sync;
type EncodeSeries = dyn Fn(&Routed, &mut Series) + Send + Sync;

/// Takes the records that one piece of GPU work makes.
pub struct Series(pub(crate) Option<LockedBuffer>);

impl Series {
    /// Adds `records` records of `words` words in all, which `write` fills. The client gets them in
    /// one batch.
    pub fn push(
        &mut self,
        words: usize,
        records: usize,
        write: impl FnOnce(&mut [MaybeUninit<u64>]),
    ) {
        self.0 = self.0.take().map(|filling| filling.push_together((words, records), true, write));
    }
}

/// Sends one context's records of one operation to a buffer.
pub struct Route {
    pub(crate) context: Context,
    pub(crate) buffer: &'static Buffer,
    pub(crate) words: usize,
    pub(crate) encode: Box<Encode>,
    /// The function that replaces `encode`, if a record makes a series.
    pub(crate) series: Option<Box<EncodeSeries>>,
    pub(crate) ends_with_client: bool,
}

impl Route {
    /// Returns a route on which the buffer gets what `encode` makes of each record. `encode` runs
    /// on the drain.
    pub fn new<T: Copy>(
        context: Context,
        buffer: &'static Buffer,
        encode: impl Fn(&Routed) -> T + Send + Sync + 'static,
    ) -> Self {
        const { assert!(size_of::<T>().is_multiple_of(8) && align_of::<T>() <= 8) };
        let words = size_of::<T>() / 8;
        let encode = Box::new(move |routed: &Routed, destination: &mut [MaybeUninit<u64>]| {
            // SAFETY: the destination has the size and the alignment of a `T`.
            unsafe {
                destination[..size_of::<T>() / 8].as_mut_ptr().cast::<T>().write(encode(routed))
            };
        });
        Self { context, buffer, words, encode, series: None, ends_with_client: false }
    }

    /// Returns a route for GPU work that makes any number of records, even if it never ended.
    pub fn of_series(
        context: Context,
        buffer: &'static Buffer,
        encode: impl Fn(&Routed, &mut Series) + Send + Sync + 'static,
    ) -> Self {
        Self { series: Some(Box::new(encode)), ..Self::new(context, buffer, |_| ()) }
    }

    /// Makes a record that is still open when the client ends be delivered as ending then.
    pub fn ending_with_client(self) -> Self {
        Self { ends_with_client: true, ..self }
    }

    /// Registers the route for `op`, which may be [`Op::RETIREMENT`]. Records come once the context
    /// selects `op`.
    pub fn add(self, op: Op) {
        self.buffer.add_route(self.context, op);
        CONTEXTS.insert(ROUTES[op.0 as usize].push(self).context.alone());
    }

    #[inline(always)]
    pub(crate) fn of(op: Op) -> impl Iterator<Item = &'static Self> {
        ROUTES[op.0 as usize].iter()
    }

    /// Returns the contexts that have a route.
    pub(crate) fn contexts() -> ExactSet {
        CONTEXTS.load()
    }
}
