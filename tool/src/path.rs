//! `rocprof-rs path`: where this installation's files are.

use crate::launch::program::find_library;
use clap::Args;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

#[derive(Args)]
pub struct Arguments {
    /// Print the directory that has lib/ and include/, for CMAKE_PREFIX_PATH
    #[arg(long)]
    prefix: bool,
}

pub fn run(Arguments { prefix }: Arguments) -> crate::Outcome {
    let library = find_library()?;
    let path = if prefix {
        library.parent().filter(|lib| lib.ends_with("lib")).and_then(|lib| lib.parent())
    } else {
        Some(&*library)
    };
    let path = path.ok_or("this is a build tree; scripts/install makes a prefix")?;
    io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}
