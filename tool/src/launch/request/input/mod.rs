//! The files of `-i`.

mod jobs;
mod kernel_names;
mod lines;

pub use jobs::{Job, Key};

use super::Request;
use rocprof_counters::variables;
use std::path::Path;

pub enum Input {
    /// rocprofv3's JSON or YAML.
    Jobs(Vec<Job>),
    /// Legacy rocprof's text or XML.
    Lines(Vec<lines::Line>),
    /// omnitrace's `KEY = value`, which the library reads itself.
    Settings,
}

impl Input {
    pub fn read(file: &Path) -> Result<Self, String> {
        match &*file.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "json" => jobs::of_json(file).map(Self::Jobs),
            "yaml" | "yml" => jobs::of_yaml(file).map(Self::Jobs),
            "txt" => lines::of_text(file).map(Self::Lines),
            "xml" => lines::of_xml(file).map(Self::Lines),
            "cfg" => Ok(Self::Settings),
            _ => Err(format!(
                "{}: the name must end in .txt, .xml, .json, .yaml, .yml or .cfg",
                file.display()
            )),
        }
    }

    /// For legacy rocprof's command line, or for a file that has no jobs.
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
            Self::Settings => {
                variables::LISTS
                    .into_iter()
                    .for_each(|name| _ = request.changes.insert(name, None));
                request
                    .set(variables::CONFIG_FILE, std::path::absolute(file).unwrap_or(file.into()));
                let asked = rocprof_counters::Request::read(request)?;
                request.notes.extend(asked.is_none().then(asks_for_nothing));
                Ok(())
            }
        }
    }
}
