//! The stacks from which work is launched.

mod native;
mod python;
mod pytorch;
mod scripts;
