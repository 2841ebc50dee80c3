//! The callback path, which runs clients' code on the thread of an event.
//!
//! A client registers a [`Listener`] or an [`ExternalIdRequest`] for an operation. Its source then
//! reports each event as a [`CallbackEvent`], or as a [`Notification`] if it makes no record. A
//! [`CallbackGuard`] keeps the client from ending while its code runs.

mod event;
mod guard;
mod listener;
mod notification;

pub use event::{CallbackEvent, ClientDataStorage, Payload, SharedPayload};
pub use guard::CallbackGuard;
pub(crate) use guard::is_called_elsewhere;
pub(crate) use listener::close_listeners;
pub use listener::{Callback, CorrelationIds, ExternalIdRequest, Listener, Phase, RequestCallback};
pub use notification::Notification;
