//! Reads legacy rocprof's input: `key: values` lines, or XML that says the same.

use super::super::{MAX_VALUE_BYTES, Request};
use super::kernel_names;
use rocprof_counters::{Choice, InputLocation, MAX_ENTRIES, read_text, tags};
use rocprof_settings::{items, vars};
use std::collections::BTreeSet;
use std::path::Path;

/// The attributes of a `<metric>`, each with the key that it stands for.
const ATTRIBUTES: [(&str, &str); 4] =
    [("name", "pmc"), ("range", "range"), ("gpu_index", "gpu"), ("kernel", "kernel")];

/// One `key: values` line, or the XML attribute that stands for one.
pub struct InputLine {
    /// The key in lower case. It is empty if the line has none.
    key: String,
    values: String,
    origin: InputLocation,
}

fn within_limit(lines: impl Iterator<Item = InputLine>) -> Result<Vec<InputLine>, String> {
    let lines: Vec<InputLine> = lines.take(MAX_ENTRIES + 1).collect();
    match lines.get(MAX_ENTRIES) {
        Some(line) => Err(line.origin.error(format_args!("more than {MAX_ENTRIES} settings"))),
        None => Ok(lines),
    }
}

/// Removes a comment. A `#` begins one, except in a kernel's name such as `{lambda(int)#1}`.
fn without_comment(line: &str) -> &str {
    let is_comment = |&(at, _): &(usize, &str)| {
        !line[at + 1..].trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('}')
    };
    line.match_indices('#').find(is_comment).map_or(line, |(at, _)| &line[..at])
}

pub(super) fn of_text(file: &Path) -> Result<Vec<InputLine>, String> {
    let origin = InputLocation::new(file.display());
    let line = |(line, number): (&str, usize)| {
        let line = without_comment(line);
        let (key, values) = line.split_once(':').unwrap_or(("", line));
        items(values).next()?;
        let (key, origin) = (key.trim().to_lowercase(), origin.at(number));
        Some(InputLine { key, values: values.trim().to_owned(), origin })
    };
    within_limit(read_text(file)?.lines().zip(1..).filter_map(line))
}

pub(super) fn of_xml(file: &Path) -> Result<Vec<InputLine>, String> {
    let mut lines: Vec<InputLine> = Vec::new();
    for tag in tags::read(file)? {
        let line = |key: &str, values: &str| InputLine {
            key: key.into(),
            values: values.into(),
            origin: tag.origin.clone(),
        };
        let is_known = |name: &&str| ATTRIBUTES.iter().any(|known| known.0 == *name);
        match (&*tag.name, tag.attribute_names().find(|name| !is_known(name))) {
            ("metric", Some(unknown)) => {
                let valid = ATTRIBUTES.map(|known| known.0).join(", ");
                let cause = format!("unknown attribute {unknown}; valid ones are {valid}");
                return Err(tag.origin.error(cause));
            }
            ("metric", None) => {
                let given = |(attribute, key)| Some(line(key, tag.get(attribute)?));
                lines.extend(ATTRIBUTES.into_iter().filter_map(given));
            }
            // An element that only holds others says nothing.
            _ if tag.attribute_names().all(|name| name == "xmlns") => {}
            (name, _) => lines.push(line(OTHER_ELEMENT, name)),
        }
    }
    within_limit(lines.into_iter())
}

/// The key for an XML element that is not supported. No line of a text file can have it.
const OTHER_ELEMENT: &str = ":element";

/// Adds what the lines ask for to `request`.
pub(super) fn apply(lines: Vec<InputLine>, request: &mut Request) -> Result<(), String> {
    let first = |key: &str| lines.iter().find(|line| line.key == key);
    if let Some(line) = first("pmc").filter(|_| !request.counters.lists.is_empty()) {
        return Err(line.origin.error("--pmc and the input file both name counters"));
    }
    let has_counters = first("pmc").is_some();
    let (first_range, first_gpus) = (first("range"), first("gpu"));
    let (mut calls, mut kernels) = (List::new(','), List::new('|'));
    let mut choices = 0;
    for InputLine { key, values, origin } in &lines {
        let first = if key == "range" { first_range } else { first_gpus };
        match &**key {
            "pmc" => {
                let list = Choice::parse_list(values, origin)?;
                choices += list.len();
                Choice::check_count(choices, origin)?;
                request.counters.lists.extend(Some(list).filter(|list| !list.is_empty()));
            }
            OTHER_ELEMENT => {
                request.skipped.push(origin.error(format_args!("<{values}> is not supported")));
            }
            // As in rocprofv3, which reads nothing but counters from such a file.
            _ if !has_counters && (request.legacy_stem.is_none() || key.is_empty()) => {
                request
                    .notes
                    .push(origin.error("ignored; counters go on a line that begins with pmc:"));
            }
            "hsa" | "hip" => calls.extend(items(values).map(String::from), origin)?,
            "kernel" if values.len() > MAX_VALUE_BYTES => return Err(too_long(origin)),
            "kernel" => kernels.extend(kernel_names::patterns(values), origin)?,
            "range" | "gpu" if !has_counters => {
                request
                    .notes
                    .push(origin.error(format_args!("ignored; {key}: is only for counters")));
            }
            "range" | "gpu" if first.is_some_and(|first| first.values != *values) => {
                let cause = format!("{key}: is given twice, and one holds for all the passes");
                return Err(origin.error(cause));
            }
            "range" => {
                let ids = dispatch_ids(values)
                    .ok_or_else(|| origin.error("expected a range such as 3:9, 3: or 3"))?;
                set_once(request, vars::COUNTER_DISPATCHES.name, &ids, origin)?;
            }
            "gpu" => {
                let numbers: Result<BTreeSet<usize>, _> = items(values).map(str::parse).collect();
                let gpus =
                    numbers.map_err(|_| origin.error("expected the numbers of GPUs, from 0"))?;
                request.counters.gpus =
                    Some((gpus, origin.clone())).filter(|gpus| !gpus.0.is_empty());
            }
            _ => {
                return Err(origin.error(
                    "expected a line that begins with pmc:, range:, gpu:, kernel:, hsa: or hip:",
                ));
            }
        }
    }
    calls.put_in(request, vars::INCLUDE.name)?;
    kernels.put_in(request, vars::KERNEL_INCLUDE_REGEX.name)
}

/// Joins the values of all the lines with one key, for a variable.
struct List {
    separator: char,
    text: String,
    first: Option<InputLocation>,
}

impl List {
    fn new(separator: char) -> Self {
        Self { separator, text: String::new(), first: None }
    }

    fn extend(
        &mut self,
        values: impl Iterator<Item = String>,
        origin: &InputLocation,
    ) -> Result<(), String> {
        for value in values {
            self.text.extend(self.first.is_some().then_some(self.separator));
            self.text += &value;
            self.first.get_or_insert_with(|| origin.clone());
            if self.text.len() > MAX_VALUE_BYTES {
                return Err(too_long(origin));
            }
        }
        Ok(())
    }

    fn put_in(self, request: &mut Request, variable: &'static str) -> Result<(), String> {
        self.first.map_or(Ok(()), |origin| set_once(request, variable, &self.text, &origin))
    }
}

fn too_long(origin: &InputLocation) -> String {
    origin.error(format_args!("the names come to over {MAX_VALUE_BYTES} bytes"))
}

/// Sets a variable. Fails if a flag has set it to something else.
fn set_once(
    request: &mut Request,
    name: &'static str,
    value: &str,
    origin: &InputLocation,
) -> Result<(), String> {
    if request.changes.get(name).is_some_and(|known| known.as_deref() != Some(value.as_ref())) {
        return Err(origin.error("a flag on the command line sets this too; give only one of them"));
    }
    request.set(name, value);
    Ok(())
}

/// Converts a `range:` to dispatch IDs. Legacy rocprof counts from 0, and leaves the end out.
fn dispatch_ids(range: &str) -> Option<String> {
    let (first, end) =
        range.split_once(':').map_or((range, None), |(first, end)| (first, Some(end.trim())));
    let first = first.trim().parse::<u64>().ok()?.checked_add(1)?;
    match end {
        None => Some(first.to_string()),
        Some("") => Some(format!("{first}-")),
        Some(end) => {
            end.parse().ok().filter(|&end: &u64| end >= first).map(|last| format!("{first}-{last}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_of_indices_becomes_one_of_ids() {
        let ids = ["3:9", "3 : ", "3", "0:1"].map(|range| dispatch_ids(range).unwrap());
        assert_eq!(ids, ["4-9", "4-", "4", "1-1"]);
        assert_eq!(["3:3", ":9", "a", "1:2:3"].map(dispatch_ids), [const { None }; 4]);
    }
}
