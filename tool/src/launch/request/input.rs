//! The files of `-i`.

use super::unserved::{COUNTERS, refusal};
use serde_json::Value;
use std::ffi::OsString;
use std::path::Path;

/// One line of a text file: `key: values`.
pub struct Line {
    pub key: String,
    pub values: Vec<String>,
}

fn read(file: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(file).map_err(|error| error.to_string())?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn extension(file: &Path) -> String {
    file.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn in_file<T>(file: &Path, result: Result<T, String>) -> Result<T, String> {
    result.map_err(|error| format!("{}: {error}", file.display()))
}

/// The lines that have values. None of them asks for counters.
pub fn lines(file: &Path) -> Result<Vec<Line>, String> {
    let parse = |text: String| {
        let line = |line: &str| {
            let (key, values) = line.split('#').next()?.split_once(':')?;
            let values: Vec<_> = rocprof_settings::items(values).map(String::from).collect();
            (!values.is_empty()).then(|| Line { key: key.trim().to_lowercase(), values })
        };
        let lines: Vec<Line> = text.lines().filter_map(line).collect();
        match lines.iter().any(|line| line.key == "pmc") {
            true => Err(refusal("pmc", COUNTERS)),
            false => Ok(lines),
        }
    };
    let text = match &*extension(file) {
        "txt" => read(file),
        "xml" => Err(refusal("an XML input", COUNTERS)),
        _ => {
            Err("the name must end in .txt; for JSON or YAML, put -- before the program".to_owned())
        }
    };
    in_file(file, text.and_then(parse))
}

/// Each of rocprofv3's jobs, as the flags that it stands for.
pub fn jobs(file: &Path) -> Result<Vec<Vec<OsString>>, String> {
    let document: Result<Value, String> = match &*extension(file) {
        "json" => read(file)
            .and_then(|text| serde_json::from_str(&text).map_err(|error| error.to_string())),
        "yaml" | "yml" => read(file)
            .and_then(|text| serde_norway::from_str(&text).map_err(|error| error.to_string())),
        // rocprofv3 reads nothing but counters from one.
        "txt" => return lines(file).map(|_| vec![Vec::new()]),
        _ => Err("the name must end in .json, .yaml, .yml or .txt".to_owned()),
    };
    let all = |document: Value| {
        let jobs = document["jobs"].as_array().filter(|jobs| !jobs.is_empty());
        jobs.ok_or("expected a list under the key \"jobs\"")?.iter().map(flags_of).collect()
    };
    in_file(file, document.and_then(all))
}

fn flags_of(job: &Value) -> Result<Vec<OsString>, String> {
    let mut flags = Vec::new();
    for (key, value) in job.as_object().ok_or("a job must be a set of keys with values")? {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for value in values.iter().filter(|value| !value.is_null()) {
            if key.starts_with("pmc") {
                return Err(refusal(key, COUNTERS));
            }
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            flags.push(format!("--{}={text}", key.replace('_', "-")).into());
        }
    }
    Ok(flags)
}
