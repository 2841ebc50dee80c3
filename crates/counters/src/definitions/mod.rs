//! Finds what each counter's name stands for on one architecture.

mod built_in;
mod xml;
mod yaml;

use crate::{CounterSettings, Error, InputLocation, excerpt, read_text};
use rocprof_settings::{Variables, vars};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use yaml::RepeatedKeys;

/// Lists the files of definitions under a ROCm's root, the newest form first.
const ROCM_FILES: [&str; 4] = [
    "share/rocprofiler-sdk/config.yaml",
    "share/rocprofiler-sdk/counter_defs.yaml",
    "lib/rocprofiler/metrics.xml",
    "rocprofiler/lib/metrics.xml",
];
/// With this limit and the next, a definition fits in one text of a trace.
const MAX_NAME_BYTES: usize = 128;
const MAX_DESCRIPTION_CHARACTERS: usize = 800;
/// How many pairs of letters may be compared in all, to suggest names for unknown ones.
const MAX_SUGGESTION_STEPS: usize = 10_000_000;

/// Defines one counter or metric.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    #[serde(flatten)]
    pub meaning: Meaning,
    #[serde(skip)]
    pub origin: InputLocation,
}

/// What a name stands for: a hardware event, or an expression.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Meaning {
    Hardware {
        block: String,
        event: u32,
    },
    Derived {
        expression: String,
        /// Whether a counter that nothing reduces stands for its total, as in `metrics.xml`.
        /// Otherwise it stands for each of its samples, as in `counter_defs.yaml`.
        takes_totals: bool,
    },
}

impl Definition {
    /// Makes a definition. Fails on a bad name, and shortens a long description.
    pub fn new(
        name: &str,
        about: &str,
        meaning: Meaning,
        origin: InputLocation,
    ) -> Result<Self, Error> {
        // rocprofiler-compute defines a metric for each instance, such as `TCC_HIT[1]`.
        let is_index =
            |index: &str| index.parse::<u32>().is_ok_and(|number| number.to_string() == index);
        let stem = match name.strip_suffix(']').and_then(|name| name.split_once('[')) {
            Some((stem, index))
                if is_index(index) && matches!(meaning, Meaning::Derived { .. }) =>
            {
                stem
            }
            _ => name,
        };
        let is_name = name.len() <= MAX_NAME_BYTES
            && stem.starts_with(|c: char| !c.is_ascii_digit())
            && stem.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name {
            let rule = format!("up to {MAX_NAME_BYTES} letters, digits and _, and no digit first");
            return Err(
                origin.error(format_args!("bad name {:?}: a name has {rule}", excerpt(name)))
            );
        }
        let words = about.split_whitespace().take(MAX_DESCRIPTION_CHARACTERS);
        let words = words.collect::<Vec<_>>().join(" ");
        let description = words.chars().take(MAX_DESCRIPTION_CHARACTERS).collect();
        Ok(Self { name: name.to_owned(), description, meaning, origin })
    }

    /// Makes a definition from the fields that the XML and YAML files both have.
    fn from_parts(
        [name, about]: [&str; 2],
        [block, event, expression]: [Option<&str>; 3],
        takes_totals: bool,
        origin: InputLocation,
    ) -> Result<Self, Error> {
        let meaning = match (block, event.map(str::parse), expression) {
            (_, _, Some(text)) => Meaning::Derived { expression: text.to_owned(), takes_totals },
            (Some(block), Some(Ok(event)), _) => {
                Meaning::Hardware { block: block.to_uppercase(), event }
            }
            _ => {
                let cause = "needs an expression, or a block and an event's number";
                return Err(origin.error(format_args!("{} {cause}", excerpt(name))));
            }
        };
        Self::new(name, about, meaning, origin)
    }
}

/// Holds the definitions for one architecture.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    architecture: String,
    by_name: BTreeMap<String, Definition>,
    /// The names, by their spelling in capitals.
    spellings: BTreeMap<String, String>,
    suggestion_steps: Arc<AtomicUsize>,
    /// The files that had definitions. Later ones override earlier ones.
    pub sources: Vec<String>,
}

impl Definitions {
    pub fn none(architecture: &str) -> Self {
        Self { architecture: architecture.to_owned(), ..Self::default() }
    }

    /// Loads ROCm's definitions, or else the built-in ones, and then the user's own over them.
    pub fn load(architecture: &str, variables: &impl Variables) -> Result<Self, Error> {
        let variables = CounterSettings::read(variables)?;
        let mut all = Self::none(architecture);
        if let Some(directory) = vars::METRICS_DIRECTORY.get(&variables) {
            let newer = Some(directory.join("config.yaml")).filter(|file| file.is_file());
            let file = newer.unwrap_or_else(|| directory.join("counter_defs.yaml"));
            all.add_any_file(&file, RepeatedKeys::Allow)?;
        }
        let rocm = PathBuf::from(variables.get("ROCM_PATH").unwrap_or("/opt/rocm".into()));
        for file in ROCM_FILES.map(|file| rocm.join(file)) {
            if all.is_empty() && file.is_file() {
                all.add_any_file(&file, RepeatedKeys::Allow)?;
            }
        }
        if all.is_empty() {
            all.add_all(built_in::read(architecture)?, built_in::SOURCE);
        }
        for file in [vars::METRICS, vars::EXTRA_COUNTERS].iter().filter_map(|it| it.get(&variables))
        {
            all.add_file(&file)?;
        }
        if let Some(text) = vars::EXTRA_COUNTERS_CONTENTS.get(&variables) {
            all.add_yaml(&text.to_string_lossy(), vars::EXTRA_COUNTERS_CONTENTS.name)?;
        }
        Ok(all)
    }

    /// Adds the definitions of a `metrics.xml` or a `counter_defs.yaml`, told apart by the
    /// extension. They replace others of the same name.
    pub fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        self.add_any_file(path, RepeatedKeys::Refuse)
    }

    fn add_any_file(&mut self, path: &Path, repeated_keys: RepeatedKeys) -> Result<(), Error> {
        let (source, architecture) = (path.display().to_string(), &self.architecture);
        let found = if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("xml")) {
            xml::read(path, architecture)?
        } else {
            yaml::read(
                &read_text(path)?,
                &InputLocation::new(&source),
                architecture,
                repeated_keys,
            )?
        };
        self.add_all(found, &source);
        Ok(())
    }

    pub fn add_yaml(&mut self, text: &str, source: &str) -> Result<(), Error> {
        let found = yaml::read(
            text,
            &InputLocation::new(source),
            &self.architecture,
            RepeatedKeys::Refuse,
        )?;
        self.add_all(found, source);
        Ok(())
    }

    fn add_all(&mut self, found: Vec<Definition>, source: &str) {
        self.sources.extend((!found.is_empty()).then(|| source.to_owned()));
        found.into_iter().for_each(|definition| self.add(definition));
    }

    pub fn add(&mut self, definition: Definition) {
        let name = &definition.name;
        let first = self.spellings.entry(name.to_ascii_uppercase()).or_insert_with(|| name.clone());
        if name < first {
            first.clone_from(name);
        }
        self.by_name.insert(definition.name.clone(), definition);
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// Returns the definitions, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = &Definition> {
        self.by_name.values()
    }

    /// Returns the definition of a name. If none has exactly that spelling, letter case is ignored.
    pub fn get(&self, name: &str) -> Option<&Definition> {
        let alike = || self.by_name.get(self.spellings.get(&name.to_ascii_uppercase())?);
        self.by_name.get(name).or_else(alike)
    }

    /// Returns the error for an unknown name, with the nearest known ones.
    pub(crate) fn unknown(&self, name: &str) -> Error {
        let name = excerpt(name);
        let (architecture, wanted) = (&self.architecture, name.to_uppercase());
        if self.is_empty() {
            let advice = "set ROCM_PATH to a ROCm that has rocprofiler-sdk, or name a file with -E";
            return format!("unknown counter {name}: none is defined for {architecture}; {advice}");
        }
        let unknown = format!("unknown counter {name} on {architecture}");
        if self.suggestion_steps.load(Relaxed) > MAX_SUGGESTION_STEPS {
            return unknown;
        }
        let steps = wanted.len() * self.by_name.keys().map(String::len).sum::<usize>();
        if self.suggestion_steps.fetch_add(steps, Relaxed) + steps > MAX_SUGGESTION_STEPS {
            return unknown;
        }
        let mut near: Vec<&str> = self.by_name.keys().map(String::as_str).collect();
        near.sort_by_cached_key(|known| {
            let known = known.to_uppercase();
            let distance = strsim::osa_distance(&known, &wanted);
            (distance > 2, !known.contains(&wanted), distance)
        });
        near.truncate(3);
        format!("{unknown}; the nearest are {}", near.join(", "))
    }
}
