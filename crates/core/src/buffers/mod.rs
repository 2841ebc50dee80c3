//! Clients' buffers, through which they get records later and on another thread.
//!
//! A [`Route`] encodes a context's records into a [`Buffer`], on the drain. A [`CallbackThread`] gives
//! the full halves to the client, so that a slow client does not hold the drain up.

mod buffer;
mod callback_thread;
#[cfg(test)]
mod model;
mod route;
mod sync;

pub use buffer::{Buffer, BufferSettings, Delivery};
pub(crate) use buffer::{BufferOwner, LockedBuffer};
pub(crate) use buffer::{start_callback_threads, take_requested_flushes};
pub use callback_thread::CallbackThread;
pub(crate) use callback_thread::{leave_delivery, wake_callback_threads};
pub use route::{Route, Routed, Series};
