//! A client's buffer, in two halves: the drain fills one while the client reads the other.

use super::CallbackThread;
use crate::os::{lock, say};
use crate::{Context, PerProcess, WhenFull, drain, thread};
use rocprof_record::{ContextSet, Records};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The buffers that have taken a record in this process.
static IN_USE: PerProcess<Mutex<Vec<&'static Buffer>>> = PerProcess::new();

#[derive(Clone, Copy)]
pub struct BufferSettings {
    /// Of each half. A larger record is dropped.
    pub bytes: usize,
    /// A half is delivered once it holds this much.
    pub watermark_bytes: usize,
    pub when_full: WhenFull,
    /// How long one callback may hold everyone else up before its buffer drops records.
    pub patience: Duration,
    pub thread: &'static CallbackThread,
}

pub struct Delivery<'a> {
    /// Times are nanoseconds. Each record has the one context that it is for.
    pub records: Records<'a>,
    /// How many records were dropped so far, here or on their way.
    pub dropped: u64,
}

pub struct Buffer {
    settings: BufferSettings,
    callback: Box<dyn Fn(Delivery) + Send + Sync>,
    contexts: AtomicU32,
    is_closed: AtomicBool,
    state: PerProcess<(Mutex<Halves>, Condvar)>,
}

#[derive(Default)]
struct Halves {
    filling: Vec<u64>,
    other: Other,
    /// How many times a half has come back from the client.
    returns: u64,
    /// The filling half goes out as soon as the other is back.
    is_due: bool,
    dropped: u64,
}

#[derive(Default)]
enum Other {
    #[default]
    Unused,
    Spare(Vec<u64>),
    WithClient,
    /// With a client that has used up our patience.
    Stalled,
}

impl Other {
    fn is_out(&self) -> bool {
        matches!(self, Self::WithClient | Self::Stalled)
    }
}

impl Buffer {
    pub fn new(
        settings: BufferSettings,
        callback: impl Fn(Delivery) + Send + Sync + 'static,
    ) -> &'static Self {
        Box::leak(Box::new(Self {
            settings,
            callback: Box::new(callback),
            contexts: AtomicU32::new(0),
            is_closed: AtomicBool::new(false),
            state: PerProcess::new(),
        }))
    }

    /// Returns when all that came before has been delivered, or the client has stalled.
    /// Inside a callback it cannot wait, and only asks for the delivery.
    pub fn flush(&'static self) {
        drain::flush();
        let mut halves = self.halves();
        let awaited = halves.returns
            + u64::from(halves.other.is_out())
            + u64::from(!halves.filling.is_empty());
        self.send_when_possible(&mut halves);
        while halves.returns < awaited
            && matches!(halves.other, Other::WithClient)
            && !thread::is_ours()
        {
            halves = self.await_return(halves);
        }
    }

    /// Flushes. No callback begins afterwards.
    pub fn close(&'static self) {
        self.flush();
        self.is_closed.store(true, SeqCst);
    }

    pub(crate) fn add_context(&self, context: Context) {
        self.contexts.fetch_or(context.as_set().0, Relaxed);
    }

    /// Takes one record, given in pieces.
    pub(crate) fn push(&'static self, pieces: &[&[u64]]) {
        let capacity = self.settings.bytes / 8;
        let words: usize = pieces.iter().map(|piece| piece.len()).sum();
        let mut halves = self.halves();
        if matches!(halves.other, Other::Unused) {
            halves.other = Other::Spare(Vec::new());
            lock(IN_USE.get()).push(self);
        }
        while words <= capacity && halves.filling.len() + words > capacity {
            self.send_when_possible(&mut halves);
            let can_wait = self.settings.when_full == WhenFull::Wait
                && matches!(halves.other, Other::WithClient);
            if halves.filling.is_empty() || !can_wait {
                break;
            }
            halves = self.await_return(halves);
        }
        if halves.filling.len() + words > capacity || self.is_closed.load(Relaxed) {
            halves.dropped += 1;
            return;
        }
        if halves.filling.is_empty() {
            halves.filling.reserve_exact(capacity);
        }
        pieces.iter().for_each(|piece| halves.filling.extend_from_slice(piece));
        if halves.filling.len() * 8 >= self.settings.watermark_bytes {
            self.send_when_possible(&mut halves);
        }
    }

    fn halves(&self) -> MutexGuard<'static, Halves> {
        lock(&self.state.get().0)
    }

    fn send_when_possible(&'static self, halves: &mut Halves) {
        halves.is_due = !halves.filling.is_empty();
        if let Other::Spare(spare) = &mut halves.other
            && halves.is_due
        {
            let full = std::mem::replace(&mut halves.filling, std::mem::take(spare));
            (halves.other, halves.is_due) = (Other::WithClient, false);
            if let Err(mut refused) = self.settings.thread.send(self, full) {
                halves.dropped += Records(&refused).count() as u64;
                refused.clear();
                halves.other = Other::Spare(refused);
            }
        }
    }

    fn await_return(&self, halves: MutexGuard<'static, Halves>) -> MutexGuard<'static, Halves> {
        let before = halves.returns;
        let (mut halves, wait) = (self.state.get().1)
            .wait_timeout_while(halves, self.settings.patience, |halves| halves.returns == before)
            .unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out()
            && !matches!(std::mem::replace(&mut halves.other, Other::Stalled), Other::Stalled)
        {
            say(
                "a client's callback does not return; its records are dropped and counted until it does",
            );
        }
        halves
    }

    /// On the callback thread.
    pub(super) fn deliver(&'static self, mut words: Vec<u64>) {
        let contexts = ContextSet(self.contexts.load(Relaxed)).indices();
        let on_their_way: u64 = contexts.map(|index| Context(index).losses().total()).sum();
        let dropped = on_their_way + self.halves().dropped;
        if !self.is_closed.load(SeqCst) {
            (self.callback)(Delivery { records: Records(&words), dropped });
        }
        words.clear();
        let mut halves = self.halves();
        (halves.other, halves.returns) = (Other::Spare(words), halves.returns + 1);
        if halves.is_due {
            self.send_when_possible(&mut halves);
        }
        self.state.get().1.notify_all();
    }
}

pub(crate) fn close_buffers() {
    let buffers = IN_USE.peek().map(|buffers| lock(buffers).clone());
    buffers.into_iter().flatten().for_each(Buffer::close);
}
