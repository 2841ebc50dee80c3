//! All that the library exports.

mod hsa;
mod ompt;
mod roctx;
