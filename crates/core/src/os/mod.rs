//! Ways to use the operating system that the watched program cannot notice.

mod bell;
mod guard;
mod heap;
mod loader;
mod objects;
mod peek;
mod signals;
mod spawn;
mod stderr;
mod timeout;
mod turn;

pub(crate) use bell::Bell;
pub use guard::{contain, guarded, has_panicked, lock};
pub use heap::{Heap, is_memory_exhausted, warn_of_no_memory};
pub use loader::{next_symbol, object_containing, open_library, symbol_in};
pub use objects::{Object, in_each_object};
pub use peek::copy_if_readable;
pub use signals::without_signals;
pub(crate) use spawn::remember_affinity;
pub use spawn::{announce_threads, spawn};
pub use stderr::{remember_stderr, say};
pub use timeout::Timeout;
pub use turn::{Turn, Turns, wait_until};
