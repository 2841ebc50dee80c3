//! Reads the calling thread's Python frames from CPython's own structures.
//!
//! It takes no GIL and no lock, and makes no Python object. That is safe because only a thread
//! itself changes its chain of frames, and each frame keeps its code, names and line table alive.
//!
//! [`Interpreter::key`] sums up the frames in one number, with two loads for each. A caller keeps
//! what it has made of a stack under that number, and calls [`Interpreter::frames`] only for a
//! number that is new.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `object`: reading CPython's strings and bytes.
//! 2. `line_table`: the line of an instruction.
//! 3. `layout`: where each version keeps what we read.
//! 4. `freed_code`: noticing that a code object's address may be reused.
//! 5. `interpreter`: finding the interpreter, and checking its layout.
//! 6. `frames`: the walk through a thread's frames.

#![deny(missing_docs)]

mod frames;
mod freed_code;
mod interpreter;
mod layout;
mod line_table;
mod object;

pub use frames::{Frame, Frames, mix};
pub use interpreter::{Interpreter, attach, is_runtime};
