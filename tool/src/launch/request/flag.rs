//! A flag, and the variable that it stands for.

use super::Request;
use clap::builder::{BoolishValueParser, IntoResettable, ValueParser};
use clap::{Arg, ArgAction, ArgMatches, ValueHint};
use rocprof_record::Kind;
use rocprof_settings::{Numbers, items};
use std::ffi::OsStr;

pub struct Flag {
    pub argument: Arg,
    variable: Option<&'static str>,
    is_switch: bool,
    separator: &'static str,
}

impl Flag {
    fn new(long: &'static str, help: &'static str) -> Self {
        let argument = Arg::new(long).long(long).help(help).hide_short_help(true);
        Self { argument, variable: None, is_switch: false, separator: "," }
    }

    /// Takes no value, or a truth value.
    pub fn switch(long: &'static str, help: &'static str) -> Self {
        Self { is_switch: true, ..Self::new(long, help) }.with(|argument| {
            (argument.value_name("BOOL").num_args(0..=1).default_missing_value("true"))
                .value_parser(BoolishValueParser::new())
                .hide_possible_values(true)
        })
    }

    /// The program may follow it directly, so a value needs `=`.
    fn own_switch(long: &'static str, help: &'static str) -> Self {
        Self::switch(long, help).with(|argument| argument.require_equals(true))
    }

    pub fn value(long: &'static str, name: &'static str, help: &'static str) -> Self {
        Self::new(long, help)
            .with(|argument| argument.value_name(name).value_parser(ValueParser::os_string()))
    }

    pub fn with(self, change: impl FnOnce(Arg) -> Arg) -> Self {
        Self { argument: change(self.argument), ..self }
    }

    pub fn short(self, letter: char) -> Self {
        self.with(|argument| argument.short(letter))
    }

    /// It is in the short help.
    pub fn common(self) -> Self {
        self.with(|argument| argument.hide_short_help(false))
    }

    pub fn hint(self, hint: ValueHint) -> Self {
        self.with(|argument| argument.value_hint(hint))
    }

    pub fn checked(self, parser: impl IntoResettable<ValueParser>) -> Self {
        self.with(|argument| argument.value_parser(parser))
    }

    /// Takes several values, which its variable has with that between them.
    pub fn several(self, separator: &'static str) -> Self {
        Self { separator, ..self }.with(|argument| argument.num_args(1..).action(ArgAction::Append))
    }

    pub fn sets(self, variable: &'static str) -> Self {
        Self { variable: Some(variable), ..self }
    }

    /// The argument, with its variable in the long help.
    pub fn described(self) -> Arg {
        match (self.variable, self.argument.get_help().map(ToString::to_string)) {
            (Some(variable), Some(help)) => self.argument.long_help(format!("{help} [{variable}]")),
            _ => self.argument,
        }
    }

    pub fn apply(&self, matches: &ArgMatches, request: &mut Request) {
        let id = self.argument.get_id().as_str();
        let (Some(variable), Some(values)) = (self.variable, matches.get_raw(id)) else { return };
        match self.is_switch {
            true => request.turn(variable, switch(matches, id) == Some(true)),
            false => {
                request.set(variable, values.collect::<Vec<_>>().join(OsStr::new(self.separator)))
            }
        }
    }
}

pub fn switch(matches: &ArgMatches, id: &str) -> Option<bool> {
    matches.get_one(id).copied()
}

pub fn text<'a>(matches: &'a ArgMatches, id: &str) -> Option<&'a str> {
    matches.get_raw(id)?.next_back()?.to_str()
}

pub fn numbers(text: &str) -> Result<Numbers, &'static str> {
    text.parse()
}

fn kinds(list: &str) -> Result<(), String> {
    let valid = [&Kind::ALL.map(Kind::name)[..], &["all", "none"]].concat();
    let is_valid = |word: &str| valid.iter().any(|valid| valid.eq_ignore_ascii_case(word));
    let is_good = items(list).next().is_some() && items(list).all(is_valid);
    is_good.then_some(()).ok_or_else(|| format!("valid kinds are {}", valid.join(", ")))
}

/// Those that go with either tool's flags.
pub fn shared() -> Vec<Flag> {
    vec![
        Flag::value("trace", "KINDS", "Trace these kinds, such as kernel,marker, or all")
            .checked(kinds)
            .sets("ROCPROF_TRACE"),
        Flag::value(
            "range",
            "NAMES",
            "Keep only the work under ranges of these names, with * and ;",
        )
        .sets("ROCPROF_RANGE"),
        Flag::value("keep-last", "SIZE", "Keep only the last records, such as 64M of them")
            .sets("ROCPROF_KEEP_LAST"),
        Flag::own_switch("totals-only", "Keep only the totals").sets("ROCPROF_TOTALS_ONLY"),
        Flag::value("profile-mpi-ranks", "RANKS", "Trace only these ranks, such as 0-3,8")
            .checked(numbers)
            .sets("ROCPROF_MPI_RANKS")
            .common(),
        Flag::value("mpi-world-rank-variable", "NAME", "The variable that has the rank")
            .sets("ROCPROF_MPI_RANK_VAR"),
        Flag::value("mpi-world-size-variable", "NAME", "The variable that has the number of ranks")
            .sets("ROCPROF_MPI_SIZE_VAR"),
        Flag::own_switch("strict", "Fail if anything that was asked for is missing or dropped")
            .sets("ROCPROF_STRICT")
            .common(),
    ]
}
