//! Hardware counters and derived metrics: their names, which of them fit in one pass, the packets
//! that read them, and the arithmetic. Nothing here needs a GPU. The library and the command share
//! it.
//!
//! ```text
//! Request ─▶ Choice ─┐               ┌─▶ aqlprofile's packets ─▶ raw values ─┐
//! Definitions ───────┼─▶ Plan ─▶ Group                                       ▼
//! Gpu ───────────────┘               └─▶ the trace ─────────────────▶ Evaluator ─▶ a value for each column
//! ```
//!
//! A [`Group`] is what one pass counts on one GPU, and a trace stores it whole. So a reader needs
//! only [`Group::from_lines`] and [`Group::evaluator`]; [`Group::join`] puts passes side by side,
//! and [`Group::add_metric`] adds a column that nobody asked for during the run.

pub mod aqlprofile;
mod choice;
mod definitions;
mod evaluator;
mod expression;
mod formula;
mod gpu;
mod group;
mod packing;
mod plan;
mod request;
pub mod roofline;
pub mod tags;
mod text;
mod units;
pub mod yaml;

pub use choice::Choice;
pub use definitions::{Definition, Definitions, Meaning};
pub use evaluator::{ByZero, Evaluator};
pub use expression::Accumulation;
pub use gpu::{Axis, Block, Coordinates, Dimension, Gpu, Shape};
pub use group::{Column, Group, HardwareCounter};
pub use plan::PassPlan;
pub use request::{COUNTER_LISTS, CounterSettings, Request, Rotation};
pub use rocprof_settings::excerpt;
pub use text::{InputLocation, MAX_ENTRIES, read_text, with_home};
pub use units::unit;

/// An error, as one line for the user. It begins with the file and the line, where there are any.
pub type Error = String;
