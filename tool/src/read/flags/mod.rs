//! The groups of flags that several of these commands have.

mod metrics;
mod naming;
mod printing;
mod selection;

pub use naming::Naming;
pub use printing::Printing;
pub use selection::{Selection, time};

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use metrics::Metrics;
use rocprof_settings::Keyword;
use std::path::PathBuf;

/// A trace, and how to read it. It comes last among a command's flags, since it has headings.
#[derive(Args)]
pub struct TraceInput {
    /// A trace directory, or one process's file in it
    #[arg(value_name = "DIR")]
    pub trace: PathBuf,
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
