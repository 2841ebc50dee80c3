//! The command's messages. Names, paths and arguments in them are users' text, so every message
//! passes through here, where control characters are escaped.

use rocprof_trace::text::printable;
use std::fmt::Display;
use std::io::{self, Write};

/// Prints a message on standard error. Further lines are indented, so that none can pass for a
/// message of its own.
pub fn warn(message: impl Display) {
    let text = format!("rocprof-rs: {}\n", escaped_lines(&message.to_string()).join("\n  "));
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Returns the text with its control characters escaped.
pub fn escaped(text: impl Display) -> String {
    printable(&text.to_string(), usize::MAX)
}

fn escaped_lines(text: &str) -> Vec<String> {
    text.trim_end_matches('\n').split('\n').map(escaped).collect()
}

/// Prints clap's error or help. An error repeats the word that it rejects, so it is escaped.
pub fn print_usage_error(error: &clap::Error) {
    if error.use_stderr() {
        let _ = writeln!(io::stderr(), "{}", escaped_lines(&error.to_string()).join("\n"));
    } else {
        let _ = error.print();
    }
}

/// Does what `clap::Error::exit` does.
pub fn exit_with(error: clap::Error) -> ! {
    print_usage_error(&error);
    std::process::exit(error.exit_code())
}
