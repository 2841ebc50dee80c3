//! Joins one job of an input file with the command line.

use super::translate::request;
use crate::launch::request::flag::Flag;
use crate::launch::request::input::{Job, Key};
use crate::launch::request::{MAX_VALUE_BYTES, Request, unsupported};
use clap::{ArgAction, ArgMatches, Command};
use rocprof_counters::excerpt;
use rocprof_settings::parse_switch;
use std::ffi::{OsStr, OsString};

/// Holds the parsed command line, to which each job adds its own keys.
pub(super) struct CommandLine<'a> {
    pub(super) interface: Command,
    /// The definitions of the flags in `interface`.
    pub(super) table: Vec<Flag>,
    pub(super) flags: &'a [OsString],
    /// The command line without any job.
    pub(super) matches: &'a ArgMatches,
    pub(super) command: &'a [OsString],
}

impl CommandLine<'_> {
    /// Returns the request for one job. A key that contradicts a flag is an error.
    pub(super) fn with_job(
        &mut self,
        Job { origin, keys, counters }: Job,
    ) -> Result<Request, String> {
        let mut words = Vec::new();
        for key in &keys {
            words.extend(self.words_of(key).map_err(|error| key.origin.error(error))?);
        }
        words.extend_from_slice(self.flags);
        let name_of = |flag: &str| match keys.iter().find(|key| key.flag == flag) {
            Some(key) => key.origin.error(flag.replace('-', "_")),
            None => unsupported::as_flag(flag),
        };
        let joined = self.parse(words).and_then(|matches| request(&matches, self.command, name_of));
        let mut request = joined.map_err(|error| origin.error(error))?;
        match (counters.lists.is_empty(), request.counters.lists.is_empty()) {
            (false, false) => return Err(origin.error("--pmc and a job both name counters")),
            (false, true) => request.counters = counters,
            _ => {}
        }
        Ok(request)
    }

    /// Returns the flags that one key stands for. It checks them alone, so that an error has its line.
    fn words_of(&mut self, Key { flag, values, .. }: &Key) -> Result<Vec<OsString>, String> {
        let name = excerpt(&flag.replace('-', "_"));
        if values.iter().map(|value| value.len() + 1).sum::<usize>() > MAX_VALUE_BYTES {
            return Err(format!("{name} has over {MAX_VALUE_BYTES} bytes"));
        }
        let mut arguments = self.interface.get_arguments();
        let Some(argument) = arguments.find(|argument| argument.get_long() == Some(flag)) else {
            drop(arguments);
            return Err(format!("unknown key {name}; the nearest is {}", self.nearest(&name)));
        };
        drop(arguments);
        if flag == "input" {
            return Err("an input file cannot name another".to_owned());
        } else if values.len() > 1 && !matches!(argument.get_action(), ArgAction::Append) {
            return Err(format!("{name} takes one value, and not a list"));
        }
        let words: Vec<OsString> =
            values.iter().map(|value| format!("--{flag}={value}").into()).collect();
        let own = self.parse(words.clone())?;
        if let Some(definition) = self.table.iter().find(|it| it.argument.get_id() == flag) {
            definition.apply(&own, &mut Request::default())?;
        }
        match (given(self.matches, flag), given(&own, flag)) {
            (Some(on_line), Some(in_job)) if on_line != in_job => {
                Err(format!("--{flag} is not the same as on the command line"))
            }
            _ => Ok(words),
        }
    }

    fn nearest(&self, name: &str) -> String {
        let flags = self.interface.get_arguments().filter_map(|argument| argument.get_long());
        let keys = flags.chain(["pmc-groups"]).map(|flag| flag.replace('-', "_"));
        keys.min_by_key(|key| strsim::osa_distance(key, name)).unwrap_or_default()
    }

    fn parse(&mut self, words: Vec<OsString>) -> Result<ArgMatches, String> {
        self.interface.try_get_matches_from_mut(words).map_err(|error| {
            let text = error.to_string();
            let paragraph = text.split("\n\n").next().unwrap_or_default();
            let words: Vec<_> = paragraph.split_whitespace().map(excerpt).take(100).collect();
            words.join(" ").trim_start_matches("error: ").to_owned()
        })
    }
}

/// Returns a flag's values, with one spelling for each truth value.
fn given(matches: &ArgMatches, flag: &str) -> Option<Vec<OsString>> {
    let plain = |value: &OsStr| {
        value.to_str().and_then(parse_switch).map_or(value.to_owned(), |on| on.to_string().into())
    };
    Some(matches.try_get_raw(flag).ok()??.map(plain).collect())
}
