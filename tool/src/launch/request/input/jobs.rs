//! Reads rocprofv3's JSON and YAML input: a list of jobs, each of which is a run with flags of its
//! own.

use super::super::MAX_RUNS;
use super::super::counters::Counters;
use rocprof_counters::yaml::{self, Form, Node};
use rocprof_counters::{Choice, InputLocation, MAX_ENTRIES, excerpt, read_text, with_home};
use rocprof_settings::environment;
use std::path::Path;

/// The flags whose values are paths, in which a leading `~` means the home directory.
const PATHS: [&str; 5] =
    ["output-directory", "output-file", "summary-output-file", "extra-counters", "preload"];

/// One job of an input file.
pub struct Job {
    pub origin: InputLocation,
    pub keys: Vec<Key>,
    pub counters: Counters,
}

/// One key of a job, other than those for counters.
pub struct Key {
    pub origin: InputLocation,
    /// The long flag that it stands for, without the dashes.
    pub flag: String,
    pub values: Vec<String>,
}

pub(super) fn of_json(file: &Path) -> Result<Vec<Job>, String> {
    let origin = InputLocation::new(file.display());
    jobs(&*yaml::parse_json(&read_text(file)?, &origin)?, origin)
}

pub(super) fn of_yaml(file: &Path) -> Result<Vec<Job>, String> {
    let origin = InputLocation::new(file.display());
    jobs(&*yaml::parse(&read_text(file)?, &origin)?, origin)
}

fn flag_of(key: &str) -> String {
    key.trim().to_lowercase().replace('_', "-")
}

fn jobs(root: &Node, file: InputLocation) -> Result<Vec<Job>, String> {
    root.refuse_repeated_keys(&file, flag_of)?;
    let list = root.get("jobs").filter(|list| list.items().next().is_some()).ok_or_else(|| {
        let line = root.get("jobs").unwrap_or(root).line;
        file.at(line).error("expected a list under the key \"jobs\"")
    })?;
    // A key with an anchor holds what jobs share, and `$schema` is for editors.
    let is_stray = |(key, value): &(&Node, &Node)| {
        !matches!(&*flag_of(&key.text), "jobs" | "$schema") && !value.has_anchor
    };
    if let Some((key, _)) = root.entries().find(is_stray) {
        let cause = format!("{} is in no job; indent it under one", excerpt(&key.text));
        return Err(file.at(key.line).error(cause));
    }
    if let Some(job) = list.items().nth(MAX_RUNS) {
        return Err(file.at(job.line).error(format_args!("more than {MAX_RUNS} jobs")));
    }
    let mut reader = Reader { file, entries: 0, choices: 0 };
    list.items().map(|job| reader.job(job)).collect()
}

/// Reads jobs, and counts their entries and counters against the limits for a whole file.
struct Reader {
    file: InputLocation,
    entries: usize,
    choices: usize,
}

impl Reader {
    fn job(&mut self, node: &Node) -> Result<Job, String> {
        let origin = self.file.at(node.line);
        if node.form != Form::Mapping {
            return Err(origin.error("a job must be a set of keys with values"));
        }
        let mut job = Job { origin, keys: Vec::new(), counters: Counters::default() };
        for (key, value) in node.entries() {
            let (flag, origin) = (flag_of(&key.text), self.file.at(key.line));
            self.count(&origin)?;
            if flag != "pmc" && flag != "pmc-groups" {
                let values = self.values(&flag, value)?;
                job.keys.push(Key { origin, flag, values });
                continue;
            }
            let has_lists = value.items().any(|item| item.form == Form::List);
            let lists = if value.form == Form::List && (has_lists || flag != "pmc") {
                value.items().map(|list| self.choices(list)).collect::<Result<_, _>>()?
            } else {
                vec![self.choices(value)?]
            };
            let lists: Vec<_> = lists.into_iter().filter(|list| !list.is_empty()).collect();
            if !lists.is_empty() && !job.counters.lists.is_empty() {
                return Err(origin.error("a job has pmc or pmc_groups, and not both"));
            } else if !lists.is_empty() {
                job.counters = Counters { lists, rotate_by_device: flag != "pmc", gpus: None };
            }
        }
        Ok(job)
    }

    fn count(&mut self, origin: &InputLocation) -> Result<(), String> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            Err(origin.error(format_args!("more than {MAX_ENTRIES} keys and values")))
        } else {
            Ok(())
        }
    }

    fn values(&mut self, flag: &str, node: &Node) -> Result<Vec<String>, String> {
        let is_path = PATHS.contains(&flag);
        let mut values = Vec::new();
        for scalar in self.scalars(node)? {
            let origin = self.file.at(scalar.line);
            self.count(&origin)?;
            values.push(if is_path {
                with_home(&scalar.text, &environment).map_err(|e| origin.error(e))?
            } else {
                scalar.text.clone()
            });
        }
        if is_path && node.form == Form::Null && node.text == "~" {
            let cause = "~ alone is YAML's word for no value; for the home directory, write ~/";
            return Err(self.file.at(node.line).error(cause));
        }
        Ok(values)
    }

    fn choices(&mut self, node: &Node) -> Result<Vec<Choice>, String> {
        let mut choices = Vec::new();
        for scalar in self.scalars(node)? {
            let origin = self.file.at(scalar.line);
            let found = Choice::parse_list(&scalar.text, &origin)?;
            self.choices += found.len();
            Choice::check_count(self.choices, &origin)?;
            choices.extend(found);
        }
        Ok(choices)
    }

    /// Returns the value, or those of a list and of the lists in it.
    fn scalars<'a>(&self, node: &'a Node) -> Result<Vec<&'a Node>, String> {
        let error = |cause| Err(self.file.at(node.line).error(cause));
        match node.form {
            Form::Null => Ok(Vec::new()),
            Form::Scalar if node.text.contains('\0') => error("a value has a zero byte"),
            Form::Scalar => Ok(vec![node]),
            Form::List => {
                let inner = node.items().map(|item| self.scalars(item));
                Ok(inner.collect::<Result<Vec<_>, _>>()?.concat())
            }
            Form::Mapping => {
                error("expected a value or a list, and not a key; check the indentation")
            }
        }
    }
}
