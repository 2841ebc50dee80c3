//! Hardware counters in the traced process: aqlprofile's packets for each GPU, and the built-in
//! tracer's use of them. Plugins' services are in the `sdk` crate, on top of [`Device`].

mod device;
mod power;
mod tracer;

pub use device::Device;
pub use tracer::{count_for_tracer, is_tracer_counting};
