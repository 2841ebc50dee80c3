//! Devices and target regions, which libomptarget reports through libomp.

pub(crate) mod connection;
pub(crate) mod device;
pub(crate) mod stand_in;
pub(crate) mod target;
