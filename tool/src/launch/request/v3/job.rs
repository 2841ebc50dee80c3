//! Joins one job of an input file with the command line.

use super::meaning::request;
use crate::launch::request::input::{Job, Key};
use crate::launch::request::{MAX_VALUE_BYTES, Request, unserved};
use clap::{ArgAction, ArgMatches, Command};
use rocprof_counters::excerpt;
use rocprof_settings::truth;
use std::ffi::{OsStr, OsString};

pub(super) struct CommandLine<'a> {
    pub(super) interface: Command,
    pub(super) flags: &'a [OsString],
    /// What the flags alone say.
    pub(super) matches: &'a ArgMatches,
    pub(super) command: &'a [OsString],
}

impl CommandLine<'_> {
    pub(super) fn with_job(
        &mut self,
        Job { origin, keys, counters }: Job,
    ) -> Result<Request, String> {
        let mut words = Vec::new();
        for key in &keys {
            words.extend(self.words_of(key).map_err(|error| key.origin.error(error))?);
        }
        words.extend(unserved::remove_from(self.flags)?);
        let joined = self.parse(words).and_then(|matches| request(&matches, self.command));
        let mut request = joined.map_err(|error| origin.error(error))?;
        match (counters.lists.is_empty(), request.counters.lists.is_empty()) {
            (false, false) => return Err(origin.error("--pmc and a job both name counters")),
            (false, true) => request.counters = counters,
            _ => {}
        }
        Ok(request)
    }

    /// Checks one key by itself, so that an error has its line.
    fn words_of(&mut self, Key { flag, values, .. }: &Key) -> Result<Vec<OsString>, String> {
        let name = excerpt(&flag.replace('-', "_"));
        if values.iter().map(|value| value.len() + 1).sum::<usize>() > MAX_VALUE_BYTES {
            return Err(format!("{name} has over {MAX_VALUE_BYTES} bytes"));
        }
        let mut arguments = self.interface.get_arguments();
        let Some(argument) = arguments.find(|argument| argument.get_long() == Some(flag)) else {
            drop(arguments);
            return match unserved::reason_against(&format!("--{flag}")) {
                Some(_) if values.iter().all(|value| truth(value) == Some(false)) => Ok(Vec::new()),
                Some(reason) => Err(unserved::refusal(&name, reason)),
                None => Err(format!("unknown key {name}; the nearest is {}", self.nearest(&name))),
            };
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
        if flag == "kernel-iteration-range" {
            request(&own, self.command)?;
        }
        match (given(self.matches, flag), given(&own, flag)) {
            (Some(theirs), Some(own)) if theirs != own => {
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
        value.to_str().and_then(truth).map_or(value.to_owned(), |on| on.to_string().into())
    };
    Some(matches.try_get_raw(flag).ok()??.map(plain).collect())
}
