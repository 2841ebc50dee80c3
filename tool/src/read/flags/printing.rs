//! The flags that say how tables are printed.

use clap::Args;
use rocprof_analysis::Layout;
use std::io::{self, BufWriter, Write};

#[derive(Args)]
pub struct Printing {
    /// Print JSON, for scripts
    #[arg(long)]
    pub json: bool,
    /// How many rows to print in each table [default: 10, and all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Cut names that have more characters than this, except in JSON
    #[arg(long, value_name = "N", default_value_t = Layout::NAME_CHARS)]
    name_width: usize,
}

impl Printing {
    pub fn layout(&self) -> Layout {
        let (top, name_chars) =
            if self.json { (usize::MAX, usize::MAX) } else { (10, self.name_width) };
        Layout { top: self.top.unwrap_or(top), name_chars }
    }

    pub fn print(
        &self,
        json: &impl serde::Serialize,
        text: impl std::fmt::Display,
    ) -> io::Result<()> {
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            serde_json::to_writer_pretty(&mut out, json)?;
            writeln!(out)?;
        } else {
            write!(out, "{text}")?;
        }
        out.flush()
    }
}
