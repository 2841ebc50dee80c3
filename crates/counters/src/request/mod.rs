//! Reads which counters the environment asks for, in our variables, rocprofv3's or omnitrace's.

mod settings;

pub use settings::CounterSettings;

use crate::{Choice, Error, InputLocation};
use rocprof_settings::{Numbers, Setting, Variables, vars};
use std::ffi::OsString;
use std::num::NonZero;
use std::time::Duration;

/// Lists the settings that name counters, each with the switch that can turn it off. Only the first
/// that is set is used, in the environment and then in the configuration files.
pub const COUNTER_LISTS: [(Setting<String>, Setting<bool, &str>); 4] = [
    (vars::COUNTERS, vars::COUNTER_COLLECTION),
    (vars::COUNTER_GROUPS, vars::COUNTER_COLLECTION),
    (vars::OMNITRACE_EVENTS, vars::OMNITRACE_COLLECTION),
    (vars::ROCPROFSYS_EVENTS, vars::ROCPROFSYS_COLLECTION),
];
/// Lists the settings that name configuration files, with colons between them. The last file wins.
const CONFIG_FILES: [Setting<OsString>; 3] =
    [vars::OMNITRACE_CONFIG_FILE, vars::ROCPROFSYS_CONFIG_FILE, vars::COUNTER_CONFIG_FILE];

/// Says which of several groups a dispatch counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rotation {
    /// Every dispatch counts this pass, numbered from 1. The other passes are for other runs.
    Pass(NonZero<u32>),
    /// Each kernel goes through the groups in order, and stays with each for this many of its
    /// dispatches.
    ByKernel(NonZero<u64>),
    /// Each GPU goes through the groups in the same way, whichever kernels it runs.
    ByDevice(NonZero<u64>),
}

/// Holds the counters that the user asked for, and how to spread them over dispatches.
#[derive(Clone, Debug)]
pub struct Request {
    /// The lists of counters, one for each `pmc:`.
    pub lists: Vec<Vec<Choice>>,
    pub rotation: Rotation,
    /// The number of this run, for [`crate::Group::pass`].
    pub run: u32,
    /// How many passes the launcher will run.
    launched_passes: Option<usize>,
    /// The IDs of the dispatches to count, if not all.
    pub dispatches: Option<Numbers>,
    /// Whether the counters come from omnitrace's variables.
    pub is_omnitraces: bool,
}

impl Request {
    /// Returns whether [`Request::read`] may find counters, without opening a file.
    pub fn is_possible(variables: &impl Variables) -> bool {
        COUNTER_LISTS.iter().any(|(list, _)| list.is_set(variables))
            || CONFIG_FILES.iter().any(|files| files.is_set(variables))
    }

    /// Reads the request from the environment and its files. Returns `None` if it names no counter.
    pub fn read(environment: &impl Variables) -> Result<Option<Self>, Error> {
        let settings = CounterSettings::read(environment)?;
        let in_environment =
            COUNTER_LISTS.iter().find(|(list, _)| environment.text(list.name).is_some());
        let in_files = || COUNTER_LISTS.iter().find(|(list, _)| settings.find(list.name).is_some());
        let Some(&(list, switch)) = in_environment.or_else(in_files) else { return Ok(None) };
        let (text, origin) = settings.find(list.name).unwrap_or_default();
        let lists = Self::lists(&text, &origin)?;
        if lists.is_empty() || !switch.value(&settings) {
            return Ok(None);
        }
        let interval = settings.checked(vars::COUNTER_INTERVAL)?;
        let interval = interval.unwrap_or(vars::COUNTER_INTERVAL.default());
        let pass = settings.checked(vars::COUNTER_PASS)?;
        Ok(Some(Self {
            lists,
            rotation: match pass {
                Some(pass) => Rotation::Pass(pass),
                None if list.name == vars::COUNTER_GROUPS.name => Rotation::ByDevice(interval),
                None => Rotation::ByKernel(interval),
            },
            run: settings.checked(vars::COUNTER_RUN)?.or(pass).map_or(0, NonZero::get),
            dispatches: settings.checked(vars::COUNTER_DISPATCHES)?,
            launched_passes: settings.checked(vars::COUNTER_PASSES)?.map(NonZero::get),
            is_omnitraces: switch.name != vars::COUNTER_COLLECTION.name,
        }))
    }

    /// Returns how long a kernel may keep others waiting, for the tracer and for plugins alike.
    pub fn timeout(environment: &impl Variables) -> Result<Duration, Error> {
        let timeout = CounterSettings::read(environment)?.checked(vars::COUNTER_TIMEOUT)?;
        Ok(timeout.unwrap_or(vars::COUNTER_TIMEOUT.default()))
    }

    /// Returns what the user should know of a plan with that many passes, and whether it means that
    /// requested counters will be missing.
    pub fn remark_on_passes(&self, count: usize) -> Option<(bool, String)> {
        let pass = vars::COUNTER_PASS;
        match self.rotation {
            Rotation::Pass(chosen) if chosen.get() as usize > count && count > 0 => Some((
                true,
                format!("pass {chosen} counts nothing: the counters take only {count}"),
            )),
            Rotation::Pass(chosen) => match self.launched_passes {
                Some(launched) if launched < count => Some((
                    true,
                    format!(
                        "the counters take {count} passes here, and only {launched} are run; {pass} chooses another"
                    ),
                )),
                None if count > 1 => Some((false, format!("counting pass {chosen} of {count}"))),
                _ => None,
            },
            Rotation::ByKernel(_) if count > 1 => Some((
                false,
                format!(
                    "the counters take {count} passes, so each dispatch of a kernel counts the next \
                     group, and a kernel that is launched too seldom lacks some; for all of them on \
                     every dispatch, run the program with {pass}=1 to {count}"
                ),
            )),
            _ => None,
        }
    }

    /// Parses a text of counters, in which each `pmc:` begins another list.
    pub fn lists(text: &str, origin: &InputLocation) -> Result<Vec<Vec<Choice>>, Error> {
        let (mut lists, mut count, mut start) = (Vec::new(), 0, 0);
        let keys = text.match_indices(':').filter_map(|(colon, _)| {
            let before = text[..colon].trim_end();
            let (before, key) = before.split_at_checked(before.len().checked_sub("pmc".len())?)?;
            let is_word = !before.ends_with(|c: char| c.is_alphanumeric() || c == '_');
            (is_word && key.eq_ignore_ascii_case("pmc")).then_some(before.len()..colon + 1)
        });
        for key in keys.chain(std::iter::once(text.len()..text.len())) {
            let list = Choice::parse_list(&text[start..key.start], origin)?;
            (count, start) = (count + list.len(), key.end);
            Choice::check_count(count, origin)?;
            lists.extend(Some(list).filter(|list| !list.is_empty()));
        }
        Ok(lists)
    }

    /// Returns the text that [`Request::lists`] parses into these lists.
    pub fn spell(lists: &[Vec<Choice>]) -> String {
        let line = |list: &Vec<Choice>| {
            list.iter().fold("pmc:".to_owned(), |line, choice| line + " " + &choice.to_string())
        };
        lists.iter().map(line).collect::<Vec<String>>().join("\n")
    }
}
