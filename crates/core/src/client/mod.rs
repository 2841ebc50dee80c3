//! How records reach a client's code: through a [`Buffer`], on a [`CallbackThread`].

mod buffer;
mod callback_thread;

pub(crate) use buffer::close_buffers;
pub use buffer::{Buffer, BufferSettings, Delivery};
pub use callback_thread::CallbackThread;
pub(crate) use callback_thread::wake_callback_threads;
