//! Collects the single events that the report's timeline shows when the reader zooms in.

mod items;
mod tracks;

pub use crate::steps::{TimedStep, for_each_step};
pub use items::Item;
pub use tracks::{Track, TrackKind, Tracks};
