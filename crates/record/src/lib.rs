//! Defines the records that describe events. The rings, the stored trace and the exporters all
//! share these layouts.
//!
//! A record is a run of 64-bit words: six that every record has (see [`layout`]), then the
//! arguments of its operation, which the [`Schema`] describes.

#![deny(missing_docs)]

mod column;
mod communication;
mod contexts;
pub mod definition;
mod gpu_args;
mod hip_functions;
mod hsa_functions;
mod kind;
pub mod layout;
mod loss;
mod mpi_functions;
mod op;
mod rccl_functions;
mod schema;
pub mod stack;
mod table;
mod text;
mod time;
mod unstored;
mod wait;

pub use communication::{CommunicationArgs, CommunicationOp};
pub use contexts::ContextSet;
pub use definition::Definition;
pub use gpu_args::{CopyArgs, GraphLaunchArgs, HostMemory, KernelArgs};
pub use kind::{Api, ApiInfo, Kind, KindInfo};
pub use layout::{ClientData, CorrelationId, Header, Record, Records, Tid};
pub use loss::{Loss, LossCounters, Losses};
pub use mpi_functions::MpiLayout;
pub use op::*;
pub use schema::{Field, FieldType, Operation, Schema, Shape};
pub use stack::StackId;
pub use text::{TextId, TextRole};
pub use time::{Anchor, ClockLine, Nanos, Ticks, Timeline};
pub use unstored::RoctxFunction;
pub use wait::{Wait, WaitCounters, WaitTotal, Waits};
