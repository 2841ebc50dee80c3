//! Describes kernels beyond their times: what they take of a GPU, their graphs and their rates.

mod graphs;
mod model;
mod occupancy;
mod rates;
mod resources;

pub(crate) use graphs::{GraphFields, GraphScan};
pub(crate) use model::GpuModel;
pub(crate) use rates::{peaks, rates};
pub(crate) use resources::{LongestDispatches, ShapeFields};
