//! rocprofv3's JSON and YAML: a list of jobs, each a run with flags of its own.

use super::super::counters::Counters;
use rocprof_metrics::{Choice, Origin, read_text};
use serde_json::Value;
use std::ffi::OsString;
use std::path::Path;

#[derive(Default)]
pub struct Job {
    pub flags: Vec<OsString>,
    pub counters: Counters,
}

pub(super) fn of_json(file: &Path) -> Result<Vec<Job>, String> {
    read(file, |text| serde_json::from_str(text).map_err(|error| error.to_string()))
}

pub(super) fn of_yaml(file: &Path) -> Result<Vec<Job>, String> {
    read(file, |text| serde_norway::from_str(text).map_err(|error| error.to_string()))
}

fn read(file: &Path, parse: fn(&str) -> Result<Value, String>) -> Result<Vec<Job>, String> {
    let (text, origin) = (read_text(file)?, Origin::new(file.display()));
    let document = parse(&text).map_err(|error| origin.error(error))?;
    let mut entries = document.as_object().into_iter().flatten();
    let jobs = entries
        .find(|entry| entry.0.eq_ignore_ascii_case("jobs"))
        .and_then(|jobs| jobs.1.as_array());
    let jobs = jobs.filter(|jobs| !jobs.is_empty());
    let source = Source { text: &text, origin };
    let jobs = jobs.ok_or_else(|| source.origin.error("expected a list under the key \"jobs\""))?;
    jobs.iter().map(|job| source.job(job)).collect()
}

/// The items of a list, or the one value.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter(|value| !value.is_null())
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

struct Source<'a> {
    text: &'a str,
    origin: Origin,
}

impl Source<'_> {
    fn job(&self, entries: &Value) -> Result<Job, String> {
        let entries = entries.as_object();
        let mut job = Job::default();
        for (key, value) in
            entries.ok_or_else(|| self.origin.error("a job must be a set of keys with values"))?
        {
            let key = key.to_lowercase().replace('_', "-");
            let lists = match &*key {
                "pmc" => vec![self.choices(value)?],
                "pmc-groups" => {
                    items(value).map(|list| self.choices(list)).collect::<Result<_, _>>()?
                }
                _ => {
                    job.flags.extend(
                        items(value).map(|value| format!("--{key}={}", text_of(value)).into()),
                    );
                    continue;
                }
            };
            let lists: Vec<_> = lists.into_iter().filter(|list| !list.is_empty()).collect();
            if !lists.is_empty() && !job.counters.lists.is_empty() {
                return Err(self.origin.error("a job has pmc or pmc_groups, and not both"));
            } else if !lists.is_empty() {
                job.counters = Counters { lists, rotate_by_device: key != "pmc", gpus: Vec::new() };
            }
        }
        Ok(job)
    }

    fn choices(&self, list: &Value) -> Result<Vec<Choice>, String> {
        let texts: Vec<String> = items(list).map(text_of).collect();
        let words = texts.iter().flat_map(|text| rocprof_settings::items(text));
        words.map(|word| Choice::parse(word, &self.place_of(word))).collect()
    }

    /// The parsers keep no lines, so this is the first that has the word.
    fn place_of(&self, word: &str) -> Origin {
        let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
        let has_word = |line: &str| {
            let line = line.split('#').next().unwrap_or_default();
            line.match_indices(word).any(|(at, _)| {
                !line[..at].ends_with(is_in_name)
                    && !line[at + word.len()..].starts_with(is_in_name)
            })
        };
        self.origin.at(self.text.lines().position(has_word).map_or(0, |index| index + 1))
    }
}
