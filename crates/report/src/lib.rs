//! Shows an analysis to people, as text or as an HTML page. Both have the same tables.

mod diff;
mod html;
mod run;
mod table;
mod tables;
mod text;

pub use diff::DiffText;
pub use html::page;
pub use text::SummaryText;
