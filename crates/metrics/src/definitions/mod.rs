//! What each name stands for on one architecture, and where that is looked up.

mod built_in;
mod xml;
mod yaml;

use crate::request::variables;
use crate::{Error, Origin, read_text};
use rocprof_settings::Variables;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Under a ROCm, the newest first.
const ROCMS_FILES: [&str; 3] = [
    "share/rocprofiler-sdk/counter_defs.yaml",
    "lib/rocprofiler/metrics.xml",
    "rocprofiler/lib/metrics.xml",
];
/// With these a definition fits in one text of a trace.
const MAX_NAME_BYTES: usize = 128;
const MAX_DESCRIPTION_CHARACTERS: usize = 800;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    #[serde(flatten)]
    pub meaning: Meaning,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Meaning {
    Hardware {
        block: String,
        event: u32,
    },
    Derived {
        expression: String,
        /// A counter that nothing reduces stands for its total, as in `metrics.xml`. Otherwise it
        /// stands for each of its samples, as in `counter_defs.yaml`.
        takes_totals: bool,
    },
}

impl Definition {
    pub fn new(name: &str, about: &str, meaning: Meaning, origin: Origin) -> Result<Self, Error> {
        let is_name = name.len() <= MAX_NAME_BYTES
            && name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name {
            let rule = format!("up to {MAX_NAME_BYTES} letters, digits and _, and no digit first");
            return Err(origin.error(format_args!("bad name {name:?}: a name has {rule}")));
        }
        let words = about.split_whitespace().collect::<Vec<_>>().join(" ");
        let description = words.chars().take(MAX_DESCRIPTION_CHARACTERS).collect();
        Ok(Self { name: name.to_owned(), description, meaning, origin })
    }

    /// From what either kind of file says of it.
    fn from_parts(
        [name, about]: [&str; 2],
        [block, event, expression]: [Option<&str>; 3],
        takes_totals: bool,
        origin: Origin,
    ) -> Result<Self, Error> {
        let meaning = match (block, event.map(str::parse), expression) {
            (_, _, Some(text)) => Meaning::Derived { expression: text.to_owned(), takes_totals },
            (Some(block), Some(Ok(event)), _) => {
                Meaning::Hardware { block: block.to_uppercase(), event }
            }
            _ => {
                let cause = "needs an expression, or a block and an event's number";
                return Err(origin.error(format_args!("{name} {cause}")));
            }
        };
        Self::new(name, about, meaning, origin)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Definitions {
    architecture: String,
    by_name: BTreeMap<String, Definition>,
    /// The files that had any, the weakest first.
    pub sources: Vec<String>,
}

impl Definitions {
    pub fn none(architecture: &str) -> Self {
        Self { architecture: architecture.to_owned(), ..Self::default() }
    }

    /// ROCm's or else the built-in ones, and over those the user's own.
    pub fn load(architecture: &str, variables: &impl Variables) -> Result<Self, Error> {
        let path = |name| variables.get(name).map(PathBuf::from);
        let mut all = Self::none(architecture);
        if let Some(directory) = path("ROCPROFILER_METRICS_PATH") {
            all.add_file(&directory.join("counter_defs.yaml"))?;
        }
        let rocm = path("ROCM_PATH").unwrap_or("/opt/rocm".into());
        for file in ROCMS_FILES.map(|file| rocm.join(file)) {
            if all.is_empty() && file.is_file() {
                all.add_file(&file)?;
            }
        }
        if all.is_empty() {
            all.add_all(built_in::read(architecture)?, built_in::SOURCE);
        }
        for file in [variables::METRICS, variables::EXTRA].into_iter().filter_map(path) {
            all.add_file(&file)?;
        }
        if let Some(text) = variables.get(variables::EXTRA_CONTENTS) {
            all.add_yaml(&text.to_string_lossy(), variables::EXTRA_CONTENTS)?;
        }
        Ok(all)
    }

    /// A `metrics.xml` or a `counter_defs.yaml`, by its extension. Its definitions replace others.
    pub fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        let source = path.display().to_string();
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml")) {
            xml::read(path, &self.architecture).map(|found| self.add_all(found, &source))
        } else {
            self.add_yaml(&read_text(path)?, &source)
        }
    }

    pub fn add_yaml(&mut self, text: &str, source: &str) -> Result<(), Error> {
        let found = yaml::read(text, &Origin::new(source), &self.architecture)?;
        self.add_all(found, source);
        Ok(())
    }

    fn add_all(&mut self, found: Vec<Definition>, source: &str) {
        self.sources.extend((!found.is_empty()).then(|| source.to_owned()));
        found.into_iter().for_each(|definition| self.add(definition));
    }

    pub fn add(&mut self, definition: Definition) {
        self.by_name.insert(definition.name.clone(), definition);
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// By name.
    pub fn iter(&self) -> impl Iterator<Item = &Definition> {
        self.by_name.values()
    }

    /// In another letter case, if none has this one.
    pub fn get(&self, name: &str) -> Option<&Definition> {
        let is_alike = |definition: &&Definition| definition.name.eq_ignore_ascii_case(name);
        self.by_name.get(name).or_else(|| self.iter().find(is_alike))
    }

    pub(crate) fn unknown(&self, name: &str) -> Error {
        let (architecture, wanted) = (&self.architecture, name.to_uppercase());
        if self.is_empty() {
            let advice = "set ROCM_PATH to a ROCm that has rocprofiler-sdk, or name a file with -E";
            return format!("unknown counter {name}: none is defined for {architecture}; {advice}");
        }
        let mut near: Vec<&str> = self.by_name.keys().map(String::as_str).collect();
        near.sort_by_cached_key(|known| {
            let known = known.to_uppercase();
            let distance = strsim::osa_distance(&known, &wanted);
            (distance > 2, !known.contains(&wanted), distance)
        });
        near.truncate(3);
        format!("unknown counter {name} on {architecture}; the nearest are {}", near.join(", "))
    }
}
