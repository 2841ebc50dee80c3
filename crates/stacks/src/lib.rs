//! Finds the call stack from which a thread launches work, and gives it an ID.
//!
//! The first time, a stack is unwound by the tables that C++ exceptions use, so code needs no frame
//! pointers. Unwinding depends only on where the stack begins and on the words that it reads there.
//! So the next time it is enough to compare those words, which is one load for most frames. That
//! takes no lock, allocates nothing and makes no system call. No step can fault: what is not known
//! to be the thread's own stack is first put to the kernel.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `memory`: reads memory without a fault.
//! 1. `maps`: reads the kernel's list of mappings.
//! 1. `own_stack`: learns where a thread's own stack is.
//! 1. `module`: describes the program or library that has an address.
//! 1. `rule`: reads from the unwind tables where a frame's caller is.
//! 1. `unwinder`: walks a stack, and notes each word that it depends on.
//! 1. `trie`: recognizes a stack by those words.
//! 1. `kept`: keeps the stacks of forward operators for their backward ones.
//! 1. `operators`: reads the operators that a thread is in.
//! 1. `interpreter`: adds the frames that are not native.
//! 1. `cache`: joins these for one thread, and stores new stacks.
//! 1. `current`: says which stack a thread's work has.
//! 1. `python`: takes note of the process's CPython.

#![deny(missing_docs)]

mod cache;
mod current;
mod interpreter;
mod kept;
mod maps;
mod memory;
mod module;
mod operators;
mod own_stack;
mod python;
mod rule;
mod trie;
mod unwinder;

pub use current::{CallStack, current, enable, is_enabled, is_wanted, make_current};
pub use current::{of_captured_launch, of_work, of_work_in};
pub use kept::KeptStack;
pub use module::library_loaded;
pub use operators::OpenOperator;
pub use python::Python;
