//! The path that every event takes, whatever its source.
//!
//! A source asks [`interest`] who wants an operation, then records it through the calling
//! [`Thread`], by the short way if that is [`FastPath`], into that thread's own ring. The drain
//! empties the rings into the [`Sink`] and into clients' [`Buffer`]s. Where a client
//! [`has_callbacks`], the source goes through a [`CallbackEvent`], which calls it on the same thread.
//! This crate knows no source by name.
//!
//! Nothing that a late thread could touch is ever freed, and a forked child abandons all of it.

mod client;
pub mod clock;
mod context;
mod drain;
mod fork;
mod handshake;
mod process;
mod setup;
mod slot;
mod storage;
mod thread;

pub use client::{Buffer, BufferSettings, CallbackThread, Client, Delivery, Route, Routed, Series};
pub use client::{
    Callback, CorrelationIds, ExternalIdRequest, Listener, Notification, RequestCallback,
};
pub use context::{Context, has_callbacks, interest, is_kind_selected, is_selected, lose};
pub use drain::{flush, save_for_immediate_exit, wake_drain, wake_if_parked};
pub use process::{finish, is_tracing};
pub use rocprof_ring::{prepare_to_write, prepare_to_write_all};
pub use setup::WriterThread;
pub use setup::{Polled, RingId, Setup, SharedMemory, Sink, Source, Store, WhenFull};
pub use setup::{TEXT_LIFETIME, install};
pub use slot::Slot;
pub use thread::{Call, Callee, FastPath, RangeFilter, Stack, StackKind, Thread, current_tid};
pub use thread::{
    CallbackEvent, CallbackGuard, ClientDataStorage, Correlation, DeferredWork, Event, Payload,
    Pending, Phase, RangeRef, SharedPayload, Text,
};
