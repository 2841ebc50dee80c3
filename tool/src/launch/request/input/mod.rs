//! Reads the input file of `-i`, whose extension says which tool's format it has.

mod jobs;
mod kernel_names;
mod lines;

pub use jobs::{Job, Key};

use super::Request;
use rocprof_settings::vars;
use std::path::Path;

/// The content of an input file.
pub enum Input {
    /// rocprofv3's JSON or YAML.
    Jobs(Vec<Job>),
    /// Legacy rocprof's text or XML.
    Lines(Vec<lines::InputLine>),
    /// omnitrace's `KEY = value`, which the library reads itself.
    ConfigFile,
}

impl Input {
    pub fn read(file: &Path) -> Result<Self, String> {
        match &*file.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "json" => jobs::of_json(file).map(Self::Jobs),
            "yaml" | "yml" => jobs::of_yaml(file).map(Self::Jobs),
            "txt" => lines::of_text(file).map(Self::Lines),
            "xml" => lines::of_xml(file).map(Self::Lines),
            "cfg" => Ok(Self::ConfigFile),
            _ => Err(format!(
                "{}: the name must end in .txt, .xml, .json, .yaml, .yml or .cfg",
                file.display()
            )),
        }
    }

    /// Adds the file's settings to `request`. A file of jobs is an error here, since it needs
    /// rocprofv3's command line.
    pub fn apply(self, file: &Path, request: &mut Request) -> Result<(), String> {
        let asks_for_nothing = || format!("{} asks for no counter", file.display());
        match self {
            Self::Jobs(_) => {
                Err(format!("{}: for JSON or YAML, put -- before the program", file.display()))
            }
            Self::Lines(lines) => {
                request.notes.extend(lines.is_empty().then(asks_for_nothing));
                lines::apply(lines, request)
            }
            Self::ConfigFile => {
                request.unset_counter_lists();
                request.set(
                    vars::COUNTER_CONFIG_FILE.name,
                    std::path::absolute(file).unwrap_or(file.into()),
                );
                let asked = rocprof_counters::Request::read(request)?;
                request.notes.extend(asked.is_none().then(asks_for_nothing));
                Ok(())
            }
        }
    }
}
