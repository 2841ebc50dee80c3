//! `rocprof-rs summary`

use crate::naming::Naming;
use clap::Args;
use rocprof_summary::Layout;
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(Args)]
pub struct Arguments {
    /// A trace directory, or one process's file in it
    #[arg(value_name = "DIR")]
    trace: PathBuf,
    /// How many rows to print in each section; the tree of ranges gets four times as many
    #[arg(long, value_name = "N", default_value_t = Layout::default().top)]
    top: usize,
    /// Cut names that have more characters than this
    #[arg(long, value_name = "N", default_value_t = Layout::NAME_CHARS)]
    name_width: usize,
    #[command(flatten)]
    naming: Naming,
}

pub fn run(Arguments { trace: path, top, name_width, naming }: Arguments) -> crate::Outcome {
    let (trace, layout) = (crate::open(&path)?, Layout { top, name_chars: name_width });
    let summary = rocprof_analysis::summarize(&trace, &mut naming.symbols(&trace), layout)?;
    write!(io::stdout(), "{summary}\n  trace: {}\n", path.display())?;
    Ok(std::process::ExitCode::SUCCESS)
}
