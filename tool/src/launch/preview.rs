//! Prints what `--list-avail` and `--echo` ask for, before the program runs or in its place.

use super::program::Program;
use super::request::Request;
use super::results::Results;
use crate::avail::Listing;
use rocprof_settings::vars;
use std::error::Error;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};

pub fn print(request: &Request) -> Result<(), Box<dyn Error>> {
    let mut text = Vec::new();
    if let Some(listing) = request.listing {
        list(listing, request, &mut text)?;
    }
    if request.echoes {
        if request.shows_variables && !request.command.is_empty() {
            Program::new(request).show_variables();
        }
        let words: Vec<String> = request.command.iter().map(python_string).collect();
        writeln!(text, "command: [{}]", words.join(", "))?;
    }
    match io::stdout().write_all(&text) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Lists the counters in `stdout`, or as rocprofv3 does in a file if `-d` or `-o` names a place.
fn list(listing: Listing, request: &Request, stdout: &mut Vec<u8>) -> Result<(), Box<dyn Error>> {
    let has_place = vars::OUTPUT_PATH.is_set(request) || vars::OUTPUT_FILE_NAME.is_set(request);
    if listing != Listing::Rocprofv3 || !has_place {
        return listing.write(request, stdout);
    }
    let mut text = Vec::new();
    listing.write(request, &mut text)?;
    Ok(Results::new(request, super::process_info_of(request)).write_listing(&text)?)
}

/// Quotes a word as rocprofv3 does, which prints a list of Python's.
fn python_string(word: &OsString) -> String {
    let escaped = |character: char| match character {
        '\\' | '\'' | '\n' | '\r' | '\t' => character.escape_default().to_string(),
        _ if character.is_control() => format!("\\x{:02x}", u32::from(character)),
        _ => character.to_string(),
    };
    format!("'{}'", word.to_string_lossy().chars().map(escaped).collect::<String>())
}
