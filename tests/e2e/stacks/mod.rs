//! The stacks from which work is launched.

mod native;
