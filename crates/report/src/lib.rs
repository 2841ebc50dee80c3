//! The answers for people. The text and the page show the same tables.

mod diff;
mod html;
mod table;
mod tables;
mod text;

pub use diff::DiffText;
pub use html::page;
pub use text::SummaryText;
