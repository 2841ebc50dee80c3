//! The groups of flags that several of these commands have.

mod metrics;
mod naming;
mod printing;
mod selection;

pub use naming::{Naming, kernel_names_of};
pub use printing::Printing;
pub use selection::{Selection, time};

use clap::Args;
use metrics::Metrics;
use std::path::PathBuf;

/// A trace, and how to read it. It comes last among a command's flags, since it has headings.
#[derive(Args)]
pub struct Source {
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
