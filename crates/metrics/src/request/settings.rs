//! The environment, and under it the `KEY = value` files that it names.

use super::variables;
use crate::{Error, Origin, read_text};
use regex_lite::{Captures, Regex};
use rocprof_settings::Variables;
use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

const MAX_VALUE_BYTES: usize = 1 << 20;

pub(super) struct Settings<'a, V> {
    environment: &'a V,
    /// By the key in capitals. A file's own variables begin with `$`.
    of_files: BTreeMap<String, (String, Origin)>,
}

impl<'a, V: Variables> Settings<'a, V> {
    pub(super) fn read(environment: &'a V) -> Result<Self, Error> {
        let mut settings = Self { environment, of_files: BTreeMap::new() };
        for list in variables::CONFIG_FILES.into_iter().filter_map(|name| environment.get(name)) {
            let is_text = |file: &std::path::PathBuf| {
                !file.as_os_str().is_empty() && file.extension().is_none_or(|end| end != "json")
            };
            std::env::split_paths(&list)
                .filter(is_text)
                .try_for_each(|file| settings.add(&file))?;
        }
        Ok(settings)
    }

    fn add(&mut self, file: &Path) -> Result<(), Error> {
        let variable = Regex::new(r"\$(env:)?(\w+)").map_err(|error| error.to_string())?;
        let (text, file) = (read_text(file)?, Origin::new(file.display()));
        for (line, number) in text.lines().zip(1..) {
            let (line, origin) =
                (line.split('#').next().unwrap_or_default().trim(), file.at(number));
            if line.is_empty() {
                continue;
            }
            let is_key = |c: char| c.is_ascii_alphanumeric() || "_$".contains(c);
            let pair = line.split_once('=').filter(|pair| pair.0.trim().chars().all(is_key));
            let (key, value) = pair.ok_or_else(|| origin.error("expected KEY = value"))?;
            let mut room = Some(MAX_VALUE_BYTES);
            let value = variable.replace_all(value, |found: &Captures| {
                let own = self.of_files.get(&found[0].to_uppercase()).map(|own| own.0.clone());
                let text = own.or_else(|| self.environment.text(&found[2])).unwrap_or_default();
                room = room.and_then(|room| room.checked_sub(text.len()));
                room.map_or(String::new(), |_| text)
            });
            room.ok_or_else(|| origin.error(format_args!("over {MAX_VALUE_BYTES} bytes")))?;
            self.of_files.insert(key.trim().to_uppercase(), (value.trim().to_owned(), origin));
        }
        Ok(())
    }

    pub(super) fn get(&self, name: &str) -> Option<(String, Origin)> {
        let in_file = || self.of_files.get(name).filter(|found| !found.0.is_empty()).cloned();
        self.environment.text(name).map(|text| (text, Origin::new(name))).or_else(in_file)
    }

    pub(super) fn parsed<T: FromStr>(&self, name: &str, valid: &str) -> Result<Option<T>, Error> {
        let parse = |(text, origin): (String, Origin)| {
            text.parse()
                .map_err(|_| origin.error(format_args!("bad value {text:?}; expected {valid}")))
        };
        self.get(name).map(parse).transpose()
    }
}
