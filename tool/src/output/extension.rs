//! Chooses an export's format from the name of its file.

use rocprof_settings::{Format, Keyword};
use std::path::Path;

/// The format that each ending of a name stands for. The first that fits counts. `None` is for
/// files that people expect to open with a program that reads none of our formats.
const ENDINGS: [(&str, Option<Format>); 19] = [
    (".pftrace", Some(Format::Pftrace)),
    (".chrome.json", Some(Format::Chrome)),
    (".json", Some(Format::Json)),
    ("_counters.csv", Some(Format::Counters)),
    (".csv", Some(Format::Csv)),
    (".db", Some(Format::Rocpd)),
    (".sqlite", Some(Format::Rocpd)),
    (".rocpd", Some(Format::Rocpd)),
    (".parquet", Some(Format::Parquet)),
    (".folded", Some(Format::Folded)),
    (".txt", None),
    (".tsv", None),
    (".xlsx", None),
    (".xml", None),
    (".yaml", None),
    (".html", None),
    (".otf2", None),
    (".gz", None),
    (".zip", None),
];

/// Returns the format to write to a file: the one that was asked for, or else the one that the name
/// stands for, or else Perfetto's. A binary format is never written under the name of another.
pub fn format_for(path: &Path, asked: Option<Format>) -> Result<Format, String> {
    let name = path.to_string_lossy().to_lowercase();
    let Some(&(ending, named)) = ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)) else {
        return Ok(asked.unwrap_or(Format::Pftrace));
    };
    let is_binary = |format| matches!(format, Format::Pftrace | Format::Rocpd | Format::Parquet);
    let path = path.display();
    match asked.or(named) {
        None => Err(format!("-o {path}: no format has {ending} files; choose one with --format")),
        Some(format) if is_binary(format) && Some(format) != named => {
            let usual = format.suffix().trim_start_matches("_results");
            let format = format.name();
            Err(format!("-o {path}: {format} is not a {ending} format; end the name in {usual}"))
        }
        Some(format) => Ok(format),
    }
}
