//! Reads the counters' settings from the environment, and from the `KEY = value` files that it
//! names.

use super::{CONFIG_FILES, COUNTER_LISTS};
use crate::text::{MAX_ENTRIES, with_home};
use crate::{Error, InputLocation, read_text};
use rocprof_settings::{Setting, Variables, excerpt, parse_switch, vars};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

/// Limits what `$NAME` may add to all of a file's values together.
const MAX_EXPANDED_BYTES: usize = 1 << 20;
/// Limits the warnings about ignored settings. Any further ones share one line.
const MAX_IGNORED_LINES: usize = 8;

/// The settings that a file may hold, apart from the lists of counters and their switches.
const FILE_SETTINGS: [&str; 9] = [
    vars::COUNTER_INTERVAL.name,
    vars::COUNTER_PASS.name,
    vars::COUNTER_DISPATCHES.name,
    vars::COUNTER_TIMEOUT.name,
    vars::COUNTER_MODE.name,
    vars::METRICS.name,
    vars::EXTRA_COUNTERS.name,
    vars::EXTRA_COUNTERS_CONTENTS.name,
    vars::METRICS_DIRECTORY.name,
];

fn is_supported(key: &str) -> bool {
    FILE_SETTINGS.contains(&key)
        || COUNTER_LISTS.iter().any(|(list, switch)| key == list.name || key == switch.name)
}

/// One `KEY = value` line of a file.
struct FileEntry {
    value: String,
    origin: InputLocation,
    /// Whether a later value refers to it.
    is_used: bool,
}

/// The environment, with the entries of its configuration files as a fallback.
pub struct CounterSettings<'a, V> {
    environment: &'a V,
    /// The files' entries, by their keys in capitals. A file's own variables begin with `$`.
    entries: BTreeMap<String, FileEntry>,
    /// A line for each file that is not read, and for each variable that has no value.
    remarks: Vec<String>,
}

impl<V: Variables> Variables for CounterSettings<'_, V> {
    fn raw(&self, name: &str) -> Option<OsString> {
        let in_file = || Some(self.in_file(name)?.value.clone().into());
        self.environment.get(name).or_else(in_file)
    }
}

impl<'a, V: Variables> CounterSettings<'a, V> {
    /// Reads the files that the environment names.
    pub fn read(environment: &'a V) -> Result<Self, Error> {
        let mut settings = Self { environment, entries: BTreeMap::new(), remarks: Vec::new() };
        for list in CONFIG_FILES.iter().filter_map(|files| files.get(environment)) {
            for file in std::env::split_paths(&list).filter(|file| !file.as_os_str().is_empty()) {
                if file.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")) {
                    let cause = "ignored; settings are read from KEY = value lines, and not JSON";
                    settings.remarks.push(InputLocation::new(file.display()).error(cause));
                } else {
                    settings.add(&file)?;
                }
            }
        }
        Ok(settings)
    }

    fn add(&mut self, file: &Path) -> Result<(), Error> {
        let (text, file) = (read_text(file)?, InputLocation::new(file.display()));
        let (mut room, mut first_lines) = (MAX_EXPANDED_BYTES, BTreeMap::new());
        let lines = text.lines().map(|line| without_comment(line).trim()).zip(1..);
        for (count, (line, number)) in lines.filter(|line| !line.0.is_empty()).enumerate() {
            let origin = file.at(number);
            if count == MAX_ENTRIES {
                return Err(origin.error(format_args!("more than {MAX_ENTRIES} settings")));
            }
            let (key, value) = pair(line).ok_or_else(|| origin.error("expected KEY = value"))?;
            let value = self.expand(&key, value, &origin, &mut room)?;
            let value = with_home(value.trim(), self.environment).map_err(|e| origin.error(e))?;
            // A later file may override an earlier one, and a value may extend itself.
            let is_lost = |earlier: &FileEntry| !earlier.is_used && earlier.value != value;
            if let Some(first) = first_lines.insert(key.clone(), number)
                && is_supported(&key)
                && self.entries.get(&key).is_some_and(is_lost)
            {
                return Err(
                    origin.error(format_args!("{key} is given twice, first on line {first}"))
                );
            }
            self.entries.insert(key, FileEntry { value, origin, is_used: false });
        }
        Ok(())
    }

    /// Fills in `$NAME`, `${NAME}` and `$env:NAME`, and takes what they add from `room`.
    fn expand(
        &mut self,
        key: &str,
        value: &str,
        origin: &InputLocation,
        room: &mut usize,
    ) -> Result<String, Error> {
        let mut pieces = value.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (text, rest) = match variable_at_start(piece) {
                None => ("$".to_owned(), piece),
                Some((name, rest)) => {
                    let text = self.look_up(name);
                    let matters = is_supported(key) && !name.eq_ignore_ascii_case(key);
                    if text.is_none() && matters && self.remarks.len() < MAX_IGNORED_LINES {
                        let cause = format!("${} is not set, and counts as empty", excerpt(name));
                        self.remarks.push(origin.error(cause));
                    }
                    (text.unwrap_or_default(), rest)
                }
            };
            // An empty one costs something too, so that their number has a limit.
            *room = (room.checked_sub(text.len().max(16)))
                .ok_or_else(|| origin.error(format_args!("over {MAX_EXPANDED_BYTES} bytes")))?;
            expanded.extend([&text, rest]);
        }
        Ok(expanded)
    }

    fn look_up(&mut self, name: &str) -> Option<String> {
        let mut entries = |key: String| {
            let setting = self.entries.get_mut(&key)?;
            setting.is_used = true;
            Some(setting.value.clone())
        };
        match name.strip_prefix("env:") {
            Some(name) => self.environment.text(name),
            None => entries(format!("${}", name.to_uppercase()))
                .or_else(|| self.environment.text(name))
                .or_else(|| entries(name.to_uppercase())),
        }
    }

    fn in_file(&self, name: &str) -> Option<&FileEntry> {
        self.entries.get(name).filter(|setting| is_supported(name) && !setting.value.is_empty())
    }

    /// Returns a value with the place that it comes from.
    pub(super) fn find(&self, name: &str) -> Option<(String, InputLocation)> {
        let in_file =
            || self.in_file(name).map(|found| (found.value.clone(), found.origin.clone()));
        self.environment.text(name).map(|text| (text, InputLocation::new(name))).or_else(in_file)
    }

    /// Returns a setting's value. A bad one is an error that names its variable, or its file and line.
    pub fn checked<T, D>(&self, setting: Setting<T, D>) -> Result<Option<T>, Error> {
        let Some((text, origin)) = self.find(setting.name) else { return Ok(None) };
        setting.parse(text).map(Some).map_err(|bad| origin.error(bad))
    }

    /// Returns a line for everything in the files that has no effect.
    pub fn ignored(&self) -> Vec<String> {
        let has_no_effect = |(key, setting): &(&String, &FileEntry)| {
            // What we lack is off already.
            let is_moot = key.contains("_USE_") && parse_switch(&setting.value) == Some(false);
            let is_needed = key.starts_with('$') || setting.is_used || is_supported(key);
            !is_needed && !is_moot && !setting.value.is_empty()
        };
        let mut ignored = self.entries.iter().filter(has_no_effect);
        let line = |(key, setting): (&String, &FileEntry)| {
            let advice = match key.split_once('_').map_or("", |parts| parts.1) {
                _ if key.starts_with(vars::PREFIX) => "; set it in the environment".into(),
                "OUTPUT_PATH" => format!("; use -d or {}", vars::OUTPUT_PATH),
                "OUTPUT_PREFIX" => format!("; use -o or {}", vars::OUTPUT_FILE_NAME),
                _ => String::new(),
            };
            setting
                .origin
                .error(format_args!("{} is not supported, and is ignored{advice}", excerpt(key)))
        };
        let mut lines = self.remarks.clone();
        lines.extend(ignored.by_ref().take(MAX_IGNORED_LINES).map(line));
        let rest: Vec<_> = ignored.map(|(key, _)| excerpt(key)).collect();
        lines.extend((!rest.is_empty()).then(|| format!("so are {}", rest.join(", "))));
        lines
    }
}

/// A comment begins at a `#` outside quotes.
fn without_comment(line: &str) -> &str {
    let mut quote = None;
    let begins_comment = |character| {
        match (quote, character) {
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
        quote.is_none() && character == '#'
    };
    line.split(begins_comment).next().unwrap_or_default()
}

/// Returns the key in capitals, and the value. A line may be as a shell has it.
fn pair(line: &str) -> Option<(String, &str)> {
    let (key, value) = line.split_once('=')?;
    let key = match key.split_whitespace().take(3).collect::<Vec<_>>()[..] {
        [key] | ["export", key] => key,
        _ => return None,
    };
    let value = value.trim();
    let inside =
        |quote| value.strip_prefix(quote)?.strip_suffix(quote).filter(|it| !it.contains(quote));
    let value = inside('"').or(inside('\'')).unwrap_or(value);
    let is_key = key.chars().all(|c| c.is_ascii_alphanumeric() || "_$".contains(c));
    is_key.then(|| (key.to_uppercase(), value))
}

/// Splits what follows a `$` into a variable's name and the rest.
fn variable_at_start(text: &str) -> Option<(&str, &str)> {
    if let Some(braced) = text.strip_prefix('{') {
        return braced.split_once('}');
    }
    let word = text.strip_prefix("env:").unwrap_or(text);
    let rest = word.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    (rest.len() < word.len()).then(|| text.split_at(text.len() - rest.len()))
}
