//! Legacy rocprof's `key: values` lines, and its XML that says the same.

use super::super::Request;
use rocprof_metrics::{Choice, Origin, read_text, tags, variables};
use rocprof_settings::items;
use std::path::Path;

pub struct Line {
    /// In lower case, and empty if the line has none.
    key: String,
    values: String,
    origin: Origin,
}

pub(super) fn of_text(file: &Path) -> Result<Vec<Line>, String> {
    let origin = Origin::new(file.display());
    let line = |(line, number): (&str, usize)| {
        let line = line.split('#').next()?;
        let (key, values) = line.split_once(':').unwrap_or(("", line));
        let (key, origin) = (key.trim().to_lowercase(), origin.at(number));
        items(values).next().map(|_| Line { key, values: values.trim().to_owned(), origin })
    };
    Ok(read_text(file)?.lines().zip(1..).filter_map(line).collect())
}

pub(super) fn of_xml(file: &Path) -> Result<Vec<Line>, String> {
    let mut lines: Vec<Line> = Vec::new();
    for tag in tags::read(file)?.iter().filter(|tag| tag.name == "metric") {
        for (attribute, key) in
            [("name", "pmc"), ("range", "range"), ("gpu_index", "gpu"), ("kernel", "kernel")]
        {
            let line = |values: &str| Line {
                key: key.into(),
                values: values.into(),
                origin: tag.origin.clone(),
            };
            lines.extend(tag.get(attribute).map(line));
        }
    }
    Ok(lines)
}

pub(super) fn apply(lines: Vec<Line>, request: &mut Request) -> Result<(), String> {
    let has_counters = lines.iter().any(|line| line.key == "pmc");
    let (mut lists, mut calls, mut kernels, mut gpus) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for Line { key, values, origin } in &lines {
        match &**key {
            "pmc" => lists.push(Choice::parse_list(values, origin)?),
            // As in rocprofv3, which reads nothing but counters from such a file.
            _ if !has_counters && (request.legacy_stem.is_none() || key.is_empty()) => {
                request
                    .notes
                    .push(origin.error("ignored; counters go on a line that begins with pmc:"));
            }
            "hsa" | "hip" => calls.extend(items(values)),
            "kernel" => kernels.extend(items(values).map(regex_lite::escape)),
            "range" => {
                let ids = dispatch_ids(values)
                    .ok_or_else(|| origin.error("expected a range such as 3:9, 3: or 3"));
                request.set(variables::DISPATCHES, ids?);
            }
            "gpu" => {
                let numbers: Result<Vec<usize>, _> = items(values).map(str::parse).collect();
                gpus = numbers.map_err(|_| origin.error("expected the numbers of GPUs, from 0"))?;
            }
            _ => {
                return Err(origin.error(
                    "expected a line that begins with pmc:, range:, gpu:, kernel:, hsa: or hip:",
                ));
            }
        }
    }
    if has_counters && !request.counters.lists.is_empty() {
        return Err("--pmc and the input file both name counters".to_owned());
    }
    request.counters.lists.extend(lists.into_iter().filter(|list| !list.is_empty()));
    request.counters.gpus = gpus;
    if !calls.is_empty() {
        request.set("ROCPROF_INCLUDE", calls.join(","));
    }
    if !kernels.is_empty() {
        request.set("ROCPROF_KERNEL_FILTER_INCLUDE_REGEX", kernels.join("|"));
    }
    Ok(())
}

/// Legacy rocprof counts from 0, and leaves the end out.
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
