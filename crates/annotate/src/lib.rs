//! Ranges, marks and stream timers for Rust programs.
//!
//! The crate links nothing. It uses `librocprof_rs.so` if that is in the process at its first call,
//! or after [`load`], and otherwise does nothing.
//!
//! ```
//! use rocprof_annotate::{Stream, StreamTimer, Wait, range};
//!
//! let timer = StreamTimer::new();
//! for step in 0..3 {
//!     let _range = range(&format!("step {step}")).ending_after(Wait::Device);
//!     let _interval = timer.begin(Stream::NULL);
//!     // Launch kernels here.
//! }
//! let reading = timer.wait();
//! println!("{:?} in {} intervals", reading.total, reading.count);
//! ```

mod library;
mod markers;
mod stream;
mod timer;

pub use library::{LoadError, is_loaded, load};
pub use markers::{Range, Span, mark, mark_after, name_thread, pause, range, resume, span};
pub use stream::{Stream, Wait};
pub use timer::{Interval, Reading, StreamTimer};
