//! Ways to use the operating system that the watched program cannot notice.

mod affinity;
mod atomic_stack;
mod bell;
mod detour;
mod directory;
mod guard;
mod heap;
mod lazy_zeroed;
mod loader;
mod objects;
mod peek;
mod signals;
mod spawn;
mod stderr;
mod timeout;
mod turn;

pub(crate) use atomic_stack::{AtomicStack, Link};
pub use bell::Bell;
pub use detour::{ATTACHING, Call, Detour, is_called_through};
pub use directory::{entries_of, thread_ids};
pub use guard::{contain, guarded, has_panicked, is_inside_library, lock};
pub use heap::{Heap, is_memory_exhausted, warn_of_no_memory};
pub use lazy_zeroed::LazyZeroed;
pub use loader::{next_symbol, object_containing, open_library, symbol_in};
pub use objects::{Object, in_each_object, patch_objects};
pub use peek::copy_if_readable;
pub use signals::without_signals;
#[cfg(not(test))]
pub(crate) use spawn::spawn_for_client;
pub use spawn::{announce_threads, keep_stacks_for_forks, spawn, spawn_unannounced};
pub(crate) use spawn::{announced, are_threads_announced, prepare_for_threads};
pub use stderr::{remember_stderr, say};
pub use timeout::Timeout;
pub use turn::{Turn, Turns, wait_until};
