//! The groups of flags that several of these commands have.

mod metrics;
mod naming;
mod printing;
mod selection;
mod source;

pub use naming::Naming;
pub use printing::Printing;
pub use selection::Selection;
pub use source::{ChosenRun, RunSource, WhichRun, find_runs};

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use metrics::Metrics;
use rocprof_settings::Keyword;

/// A trace, and how to read it. It comes last among a command's flags, since it has headings.
#[derive(Args)]
pub struct TraceInput {
    #[command(flatten)]
    pub trace: RunSource,
    #[command(flatten)]
    pub naming: Naming,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub metrics: Metrics,
}

/// Returns a parser for a flag that takes one of a setting's keywords.
pub fn keyword_parser<K: Keyword>() -> impl TypedValueParser<Value = K> {
    let values = K::ALL.iter().map(|value| PossibleValue::new(value.name()).help(value.help()));
    PossibleValuesParser::new(values).try_map(|word| K::named(&word).ok_or("unknown value"))
}
