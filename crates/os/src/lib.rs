//! The means for a library to live in another program's process without disturbing it.
//!
//! The program may fork, handle signals, replace `malloc`, cancel threads or exit at any moment. The
//! usual libraries do not allow for all of that, so this crate has its own allocator, threads,
//! thread-local variables and lock-free containers. It also reads and patches the loaded ELF
//! objects. It knows nothing of records or tracing.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `address_of`: addresses of functions that need no relocation.
//! 2. `fast_local`: thread-local variables that cost no call.
//! 3. `atomic_stack`: a lock-free stack.
//! 4. `list`: a list that only grows.
//! 5. `handle_map`: a map from a runtime's handles.
//! 6. `lazy_zeroed`: a large table that is allocated on first use.
//! 7. `per_process`: state that a forked child does not inherit.
//! 8. `wakeup`: sleeping until another thread notifies.
//! 9. `timeout`: bounded waits.
//! 10. `signals`: blocking signals.
//! 11. `stderr`: warnings.
//! 12. `this_thread`: the calling thread's ID, and whether it is the library's.
//! 13. `guard`: keeping panics, `errno` and cancellation apart from the program.
//! 14. `reentrant_lock`: a lock that its holder may take again.
//! 15. `heap`: the allocator.
//! 16. `checked_read`: reading memory that may not be mapped.
//! 17. `directory`: listing a directory without `malloc`.
//! 18. `loader`: calls of the dynamic loader.
//! 19. `objects`: the loaded ELF objects.
//! 20. `library`: wrapping a runtime's functions through its own symbols.
//! 21. `exception_barrier`: ending the process on a C++ exception, with its message.
//! 22. `exception_handler`: catching a C++ exception.
//! 23. `detour`: running a function before another library's.
//! 24. `affinity`: the CPUs of the library's threads.
//! 25. `spawn`: starting the library's threads.
//! 26. `loaded_image`: a loaded object's program headers and build ID, without the loader.

#![deny(missing_docs)]

mod address_of;
mod affinity;
mod atomic_stack;
mod checked_read;
mod detour;
mod directory;
mod exception_barrier;
mod exception_handler;
mod fast_local;
mod guard;
mod handle_map;
mod heap;
mod lazy_zeroed;
mod library;
mod list;
mod loaded_image;
mod loader;
mod objects;
mod per_process;
mod reentrant_lock;
mod signals;
mod spawn;
mod stderr;
mod this_thread;
mod timeout;
mod wakeup;

pub use affinity::allowed_cpus;
pub use atomic_stack::{AtomicStack, Link};
pub use checked_read::copy_if_readable;
pub use detour::{ATTACHING, Call, Detour, is_called_through};
pub use directory::thread_ids;
pub use exception_barrier::stop_exceptions;
pub use exception_handler::catch_exception;
pub use guard::{catch_panic, has_panicked, is_inside_library, lock, on_panic, transparently};
pub use handle_map::HandleMap;
pub use heap::{Heap, is_memory_exhausted, warn_of_no_memory};
pub use lazy_zeroed::LazyZeroed;
pub use library::{Hook, Library};
pub use list::{Items, List};
pub use loaded_image::LoadedImage;
pub use loader::{next_symbol, object_containing, open_library, symbol_in};
pub use objects::{Object, in_each_object, patch_objects};
pub use per_process::{PerProcess, abandon_parent_state};
pub use reentrant_lock::{ReentrantGuard, ReentrantLock};
pub use signals::without_signals;
pub use spawn::{has_thread_hooks, prepare_for_threads, with_thread_hooks};
pub use spawn::{keep_stacks_for_forks, set_thread_hooks, spawn, spawn_without_hooks};
pub use spawn::{spawn_during_exit, spawn_for_client};
pub use stderr::{remember_stderr, warn};
pub use this_thread::{gettid, has_main_thread_exited, is_internal_thread, set_internal_thread};
pub use timeout::{Timeout, wait_until};
pub use wakeup::Wakeup;
