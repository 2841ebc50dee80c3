//! Puts the wrappers in place: in HIP's dispatch tables if it has them, and else in its symbols.

pub(crate) mod symbols;
pub(crate) mod table;
