//! The flags that say how kernels and code are named.

use super::keyword_parser;
use clap::Args;
use rocprof_settings::vars::KERNEL_NAMES;
use rocprof_settings::{KernelNames, Keyword, environment};
use rocprof_symbols::Symbols;
use rocprof_trace::Trace;
use std::path::PathBuf;

#[derive(Args)]
pub struct Naming {
    #[arg(long, value_name = "STYLE", ignore_case = true, help = help())]
    #[arg(value_parser = keyword_parser::<KernelNames>())]
    kernel_names: Option<KernelNames>,
    /// Look here for saved copies of the program and for debug files, by build ID; may be repeated
    #[arg(long = "debug-dir", value_name = "DIR")]
    debug_directories: Vec<PathBuf>,
}

fn help() -> String {
    let (help, default) = (KERNEL_NAMES.declaration().help, KERNEL_NAMES.default().name());
    format!("{help} [default: ${KERNEL_NAMES}, or {default}]")
}

impl Naming {
    /// Returns the resolver of names for a trace. Without the flag, the setting gives the style.
    pub fn symbols<'a>(&self, trace: &'a Trace) -> Symbols<'a> {
        let mut warnings = Vec::new();
        let from_setting = || KERNEL_NAMES.read_or_default(&environment, &mut warnings);
        let style = self.kernel_names.unwrap_or_else(from_setting);
        warnings.iter().for_each(crate::warn);
        Symbols::new(&trace.texts, style, &self.debug_directories)
    }
}
