//! The flags that say how kernels and code are named.

use clap::{Args, ValueEnum};
use rocprof_symbols::{KernelNames, Symbols};
use rocprof_trace::Trace;
use std::path::PathBuf;

const KERNEL_NAMES: &str = "ROCPROF_KERNEL_NAMES";

#[derive(Args)]
pub struct Naming {
    /// How to name kernels [default: $ROCPROF_KERNEL_NAMES, or full]
    #[arg(long, value_enum, value_name = "STYLE", ignore_case = true)]
    kernel_names: Option<Style>,
    /// Look here for separate debug files, before /usr/lib/debug; may be repeated
    #[arg(long = "debug-dir", value_name = "DIR")]
    debug_directories: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Style {
    /// Demangled, with scope, template arguments and parameters
    Full,
    /// The bare name of the function
    Truncated,
    /// The symbol
    Mangled,
}

/// As in the library, an empty value counts as unset, and a bad one gets a line.
fn style_in_environment() -> Option<Style> {
    let value = std::env::var_os(KERNEL_NAMES)?;
    let value = value.to_string_lossy();
    let style = Style::from_str(value.trim(), true).ok();
    if style.is_none() && !value.trim().is_empty() {
        let valid = "full, truncated, mangled";
        crate::warn(format_args!(
            "{KERNEL_NAMES}: unknown value {value:?}; valid values are {valid}"
        ));
    }
    style
}

fn kernel_names(style: Option<Style>) -> KernelNames {
    match style {
        None | Some(Style::Full) => KernelNames::Full,
        Some(Style::Truncated) => KernelNames::Truncated,
        Some(Style::Mangled) => KernelNames::Mangled,
    }
}

/// From a value of `--kernel-names`.
pub fn kernel_names_of(word: &str) -> KernelNames {
    kernel_names(Style::from_str(word, true).ok())
}

impl Naming {
    pub fn symbols<'a>(&self, trace: &'a Trace) -> Symbols<'a> {
        let kernel_names = kernel_names(self.kernel_names.or_else(style_in_environment));
        Symbols::new(&trace.texts, kernel_names, &self.debug_directories)
    }
}
