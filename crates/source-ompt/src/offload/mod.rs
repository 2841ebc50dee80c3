//! Devices and target regions, which libomptarget reports.

pub(crate) mod device;
pub(crate) mod target;
