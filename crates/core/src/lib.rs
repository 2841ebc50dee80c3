//! The core of the profiler: the path that every event takes, whatever its source.
//!
//! A *source*, such as the wrappers of HIP, sees the program do something. It asks [`interest()`]
//! which *contexts* want that *operation*. If any do, it writes a *record* of a few 64-bit words
//! into the calling [`Thread`]'s own ring. A background thread, the *drain*, empties the rings into
//! the [`Sink`], which stores the trace, and into the [`Buffer`]s of *clients*, such as plugins.
//!
//! In steady state, recording takes no lock, allocates nothing and makes no system call. Nothing
//! that a thread could still touch is ever freed, so threads may call in while the process exits.
//!
//! # Example
//!
//! This source reports marks with one argument, and this sink adds the arguments up.
//!
//! ```
//! use rocprof_core::{Context, Event, RingId, Setup, Sink, Store, Thread, WhenFull, interest};
//! use rocprof_record::{Op, Records};
//! use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
//!
//! fn mark(number: u64) {
//!     let contexts = interest(Op::MARK);
//!     if !contexts.is_empty() {
//!         Thread::with(contexts, |thread, contexts| {
//!             thread.instant(Event::new(Op::MARK, contexts, [number]))
//!         });
//!     }
//! }
//!
//! static SUM: AtomicU64 = AtomicU64::new(0);
//!
//! struct Adder;
//!
//! impl Sink for Adder {
//!     fn accept(&mut self, _ring: RingId, words: &[u64], _end: u64) {
//!         // A ring also carries definitions, such as the name of its thread.
//!         for record in Records(words).filter(|record| record.op() == Op::MARK) {
//!             SUM.fetch_add(record.arg(0), SeqCst);
//!         }
//!     }
//!
//!     fn close(&mut self, _open_records: &[u64]) {}
//! }
//!
//! rocprof_core::install(Setup {
//!     ring_bytes: 1 << 20,
//!     when_full: WhenFull::Wait,
//!     // Only a source that needs the hooks of the `Source` trait has to be listed.
//!     sources: &[],
//!     open_store: || Some(Store::of(Adder)),
//! });
//! let context = Context::create().unwrap();
//! context.select([Op::MARK]);
//!
//! mark(1); // No context is started, so this costs one load.
//! context.start();
//! mark(20);
//! mark(300);
//! rocprof_core::finish(|| std::process::abort());
//! assert_eq!(SUM.load(SeqCst), 320);
//! ```
//!
//! # The three paths of an event
//!
//! | path | when | entry |
//! | --- | --- | --- |
//! | Fast path | Nearly always. It makes no call, and gives up with nothing changed if it would need one. | [`Thread::if_fast_path`] |
//! | Slow path | A first event, a new text, a full ring, a filtered thread, or a clock other than the TSC | [`Thread::with`] |
//! | Callback path | A context [`has_callbacks`] for the operation | [`CallbackEvent`] |
//!
//! A record that has begun and not ended waits in a [`Slot`], where it can be read after a crash.
//! *Client data* is the pair of values that a context may attach to a record: an external
//! correlation ID, and the `user_data` of its callbacks.
//!
//! # The ways to be off
//!
//! A context gets an event only if none of these applies when the event begins.
//!
//! | state | set by | applies to | ends | used for |
//! | --- | --- | --- | --- | --- |
//! | Stopped | [`Context::stop`] | One context | At [`Context::start`] | A client's own control, and pausing the tracer |
//! | Suspended | [`Context::set_suspended`] | One context, started or not | At the same call, or in a forked child | Collection periods, which [`on_first_event`] starts, and [standby](Context::put_on_standby) |
//! | Muted | [`Context::mute`] | One context's records on one thread | At the same call, or with the thread | Pausing one thread |
//! | Filtered | [`Context::set_range_filter`] | One context's records outside certain ranges | Inside those ranges | `ROCPROF_RANGE` |
//! | Closed | [`Client::close_contexts`] | A client's contexts, even in events that have begun | Never | A client's finalization |
//! | Shut down | [`finish`], or a panic | Every context | Never | The end of tracing |
//!
//! Muting and filtering are decided for each event, on the slow path. The other four empty the set
//! that [`interest()`] returns.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `clock`: the fast clock.
//! 2. `slot`: where an open record waits.
//! 3. `sink`: the traits through which records are stored.
//! 4. `storage`: the memory of rings and slots.
//! 5. `handshake`: how a client ends while other threads call it.
//! 6. `exact_set`: sets of more contexts than a record has bits for.
//! 7. `interest`: which contexts want each operation.
//! 8. `loss`: the counts of dropped records.
//! 9. `wakeup`: how other threads wake the drain.
//! 10. `thread`: a thread's recording state, with the fast and slow paths.
//! 11. `source`: the hooks of a source.
//! 12. `context`: selecting, starting and stopping.
//! 13. `callbacks`: the callback path.
//! 14. `call`: the recording of a call of a runtime's function.
//! 15. `buffers`: clients' buffers, and the threads that deliver them.
//! 16. `drain`: the thread that empties the rings.
//! 17. `client`: a client's contexts and buffers, and its end.
//! 18. `standby`: the command's way in, and waiting for a capture.
//! 19. `lifecycle`: installation, forks and the end of tracing.

#![deny(missing_docs)]

mod buffers;
mod call;
mod callbacks;
mod client;
pub mod clock;
mod context;
mod drain;
mod exact_set;
mod handshake;
mod interest;
mod lifecycle;
mod loss;
mod sink;
mod slot;
mod source;
mod standby;
mod storage;
mod thread;
mod wakeup;

pub use buffers::{Buffer, BufferSettings, CallbackThread, Delivery, Route, Routed, Series};
pub use call::{Call, Callee};
pub use callbacks::{Callback, CallbackEvent, CallbackGuard, ClientDataStorage, CorrelationIds};
pub use callbacks::{ExternalIdRequest, Listener, Notification, Payload, Phase};
pub use callbacks::{RequestCallback, SharedPayload};
pub use client::Client;
pub use context::Context;
pub use drain::{flush, save_for_immediate_exit};
pub use exact_set::{AtomicExactSet, CONTEXT_INDICES, ExactSet, MAX_CONTEXTS};
pub use interest::{
    exact_interest, has_callbacks, interest, is_kind_selected, is_selected, with_interest,
};
pub use lifecycle::{Setup, finish, install, on_first_event};
pub use loss::lose;
pub use rocprof_ring::{prepare_to_write, prepare_to_write_all};
pub use sink::{NewPacker, Packed, Packer};
pub use sink::{RingId, SharedMemory, Sink, Store, WhenFull, WriterThread};
pub use sink::{STACK_LIFETIME, TEXT_LIFETIME, stack_weight};
pub use slot::Slot;
pub use source::{Polled, Source};
pub use standby::{mailbox, share_mailbox};
pub use thread::{CallbackText, Correlation, DeferredWork, Event, FastPath, Pending, RangeRef};
pub use thread::{Recipients, Stack, StackKind, Thread, current_tid, is_tracing};
pub use wakeup::{wake_drain, wake_if_parked};
