//! A flag of the launcher, and the setting that it stands for.
//!
//! A flag that stands for a setting takes its help and its default from the table of settings, and
//! its value is checked with the setting's own parser before the program starts.

use super::Request;
use clap::builder::{BoolishValueParser, IntoResettable, ValueParser};
use clap::{Arg, ArgAction, ArgMatches, ValueHint};
use rocprof_settings::{Declaration, Keyword, Setting, vars};
use std::ffi::OsStr;

/// The rate of a bare `--sample`. It is no round number, so that it does not keep step with a timer.
const SAMPLE_RATE: &str = "99";

/// Holds a flag's definition for clap, and how its values become a setting.
pub struct Flag {
    pub argument: Arg,
    setting: Option<&'static Declaration>,
    is_switch: bool,
    /// What the setting has between the flag's values.
    separator: &'static str,
}

impl Flag {
    fn new(long: &'static str, help: &'static str) -> Self {
        let argument = Arg::new(long).long(long).help(help).hide_short_help(true);
        Self { argument, setting: None, is_switch: false, separator: "," }
    }

    /// Makes a flag that takes no value, or a true or false one. The caller interprets it.
    pub fn switch(long: &'static str, help: &'static str) -> Self {
        Self { is_switch: true, ..Self::new(long, help) }.with(|argument| {
            (argument.value_name("BOOL").num_args(0..=1).default_missing_value("true"))
                .value_parser(BoolishValueParser::new())
                .hide_possible_values(true)
        })
    }

    /// Makes a flag that takes a value, shown as `name`. The caller interprets it.
    pub fn value(long: &'static str, name: &'static str, help: &'static str) -> Self {
        Self::new(long, help)
            .with(|argument| argument.value_name(name).value_parser(ValueParser::os_string()))
    }

    /// Makes a switch that sets a setting.
    pub fn switch_for<D>(long: &'static str, setting: Setting<bool, D>) -> Self {
        let setting = setting.declaration();
        Self { setting: Some(setting), ..Self::switch(long, setting.help) }
    }

    /// Makes a flag whose value, shown as `name`, becomes a setting.
    pub fn value_for<T, D>(long: &'static str, name: &'static str, setting: Setting<T, D>) -> Self {
        let setting = setting.declaration();
        let flag = Self { setting: Some(setting), ..Self::value(long, name, setting.help) };
        match setting.default {
            Some(default) => flag.with_default(default),
            None => flag,
        }
    }

    /// Makes a flag for a setting that is one keyword. Help and completions list the choices.
    pub fn keyword_for<K: Keyword, D>(
        long: &'static str,
        name: &'static str,
        setting: Setting<K, D>,
    ) -> Self {
        let words: Vec<_> = K::ALL.iter().map(|value| value.name()).collect();
        Self::value_for(long, name, setting).checked(words).with(|it| it.ignore_case(true))
    }

    /// Names a default in the help.
    pub fn with_default(self, default: &str) -> Self {
        let help = self.argument.get_help().cloned().unwrap_or_default();
        self.with(|argument| argument.help(format!("{help} [default: {default}]")))
    }

    pub fn with(self, change: impl FnOnce(Arg) -> Arg) -> Self {
        Self { argument: change(self.argument), ..self }
    }

    pub fn short(self, letter: char) -> Self {
        self.with(|argument| argument.short(letter))
    }

    /// Shows the flag in the short help too.
    pub fn common(self) -> Self {
        self.with(|argument| argument.hide_short_help(false))
    }

    pub fn hint(self, hint: ValueHint) -> Self {
        self.with(|argument| argument.value_hint(hint))
    }

    /// Has clap check each value with `parser`.
    pub fn checked(self, parser: impl IntoResettable<ValueParser>) -> Self {
        self.with(|argument| argument.value_parser(parser))
    }

    /// Lets the flag take several values, which its setting joins with `separator`.
    pub fn several(self, separator: &'static str) -> Self {
        Self { separator, ..self }.with(|argument| argument.num_args(1..).action(ArgAction::Append))
    }

    /// Makes a switch take a value only after `=`, so that the program may follow it directly.
    pub fn needs_equals(self) -> Self {
        self.with(|argument| argument.require_equals(true))
    }

    /// Returns the argument for clap, with its variable in the long help.
    pub fn described(self) -> Arg {
        match (self.setting, self.argument.get_help().map(ToString::to_string)) {
            (Some(setting), Some(help)) => {
                self.argument.long_help(format!("{help} [{}]", setting.name))
            }
            _ => self.argument,
        }
    }

    /// Sets the flag's setting in `request`, if the flag was given. Fails on a bad value.
    pub fn apply(&self, matches: &ArgMatches, request: &mut Request) -> Result<(), String> {
        let id = self.argument.get_id().as_str();
        let (Some(setting), Some(values)) = (self.setting, matches.get_raw(id)) else {
            return Ok(());
        };
        if self.is_switch {
            request.set_switch(setting.name, switch(matches, id) == Some(true));
        } else {
            let value = values.collect::<Vec<_>>().join(OsStr::new(self.separator));
            (setting.check)(&value).map_err(|error| format!("--{id}: {error}"))?;
            request.set(setting.name, value);
        }
        Ok(())
    }
}

/// Returns the value of a switch, if it was given.
pub fn switch(matches: &ArgMatches, id: &str) -> Option<bool> {
    matches.get_one(id).copied()
}

/// Returns the last value of a flag, if it was given.
pub fn text<'a>(matches: &'a ArgMatches, id: &str) -> Option<&'a str> {
    matches.get_raw(id)?.next_back()?.to_str()
}

/// Returns the flags that go with both rocprofv3's command line and legacy rocprof's.
pub fn shared() -> Vec<Flag> {
    vec![
        Flag::value_for("trace", "KINDS", vars::TRACE),
        Flag::value_for("range", "NAMES", vars::RANGE),
        Flag::value_for("sample", "HZ", vars::SAMPLE_HZ)
            .with(|argument| argument.num_args(0..=1).default_missing_value(SAMPLE_RATE))
            .with_default(SAMPLE_RATE)
            .needs_equals()
            .common(),
        Flag::switch_for("standby", vars::STANDBY).needs_equals().common(),
        Flag::value_for("keep-last", "SIZE|TIME", vars::KEEP_LAST),
        Flag::value_for("snapshot-on-slow-step", "FACTOR", vars::SNAPSHOT_ON_SLOW_STEP),
        Flag::switch_for("totals-only", vars::TOTALS_ONLY).needs_equals(),
        Flag::switch_for("stacks", vars::STACKS).needs_equals(),
        Flag::value_for("profile-mpi-ranks", "RANKS", vars::MPI_RANKS),
        Flag::value_for("mpi-world-rank-variable", "NAME", vars::MPI_RANK_VAR),
        Flag::value_for("mpi-world-size-variable", "NAME", vars::MPI_SIZE_VAR),
        Flag::switch_for("strict", vars::STRICT).needs_equals().common(),
    ]
}
