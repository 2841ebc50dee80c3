//! Ways to use the operating system that the watched program cannot notice.

mod bell;
mod guard;
mod loader;
mod signals;
mod spawn;
mod stderr;

pub(crate) use bell::Bell;
pub use guard::{contain, guarded, lock};
pub use loader::{next_symbol, object_containing};
pub use signals::without_signals;
pub(crate) use spawn::remember_affinity;
pub use spawn::spawn;
pub use stderr::{remember_stderr, say};
