//! What the environment asks to have counted, in our words, rocprofv3's or omnitrace's.

mod settings;

pub use settings::Settings;

use crate::{Choice, Error, Origin};
use rocprof_settings::{Numbers, Variables, truth};
use std::num::NonZero;
use std::time::Duration;

pub mod variables {
    pub const COUNTERS: &str = "ROCPROF_COUNTERS";
    pub const GROUPS: &str = "ROCPROF_COUNTER_GROUPS";
    pub const INTERVAL: &str = "ROCPROF_COUNTER_GROUPS_INTERVAL";
    pub const COLLECTION: &str = "ROCPROF_COUNTER_COLLECTION";
    pub const PASS: &str = "ROCPROF_COUNTER_PASS";
    pub const DISPATCHES: &str = "ROCPROF_COUNTER_DISPATCHES";
    pub const TIMEOUT: &str = "ROCPROF_COUNTER_PATIENCE";
    /// The launcher's: which of its runs this is, where each of its jobs has passes of its own.
    pub const RUN: &str = "ROCPROF_RS_COUNTER_RUN";
    /// The launcher's too: how many passes it will run.
    pub const PASSES: &str = "ROCPROF_RS_COUNTER_PASSES";
    pub const MODE: &str = "ROCPROF_COUNTER_MODE";
    pub const METRICS_DIRECTORY: &str = "ROCPROFILER_METRICS_PATH";
    pub const METRICS: &str = "ROCP_METRICS";
    pub const EXTRA: &str = "ROCPROF_EXTRA_COUNTERS";
    pub const EXTRA_CONTENTS: &str = "ROCPROF_EXTRA_COUNTERS_CONTENTS";
    /// The first that is set counts, in the environment and then in the files.
    pub const LISTS: [&str; 4] =
        [COUNTERS, GROUPS, "OMNITRACE_ROCM_EVENTS", "ROCPROFSYS_ROCM_EVENTS"];
    pub const CONFIG_FILE: &str = "ROCPROF_COUNTER_CONFIG_FILE";
    /// Each is a list of files with colons.
    pub const CONFIG_FILES: [&str; 3] =
        ["OMNITRACE_CONFIG_FILE", "ROCPROFSYS_CONFIG_FILE", CONFIG_FILE];
}

/// Which of several groups a dispatch gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rotation {
    /// Always this one, from 1: the others are for other runs.
    Pass(NonZero<u32>),
    /// Each kernel takes them in turn, for so many of its dispatches each.
    ByKernel(NonZero<u64>),
    /// Each GPU does, whatever the kernels.
    ByDevice(NonZero<u64>),
}

#[derive(Clone, Debug)]
pub struct Request {
    /// One for each `pmc:`.
    pub lists: Vec<Vec<Choice>>,
    pub turns: Rotation,
    /// A [`crate::Group::pass`].
    pub run: u32,
    /// How many passes the launcher will run.
    launched_passes: Option<usize>,
    /// The IDs of those to count.
    pub dispatches: Option<Numbers>,
    pub is_omnitraces: bool,
}

impl Request {
    pub const TIMEOUT: Duration = Duration::from_secs(10);

    /// Whether [`Request::read`] may find anything. It opens no file.
    pub fn is_possible(variables: &impl Variables) -> bool {
        variables::LISTS
            .iter()
            .chain(&variables::CONFIG_FILES)
            .any(|name| variables.get(name).is_some())
    }

    /// `None` if no counter is asked for.
    pub fn read(environment: &impl Variables) -> Result<Option<Self>, Error> {
        let settings = Settings::read(environment)?;
        let in_environment =
            variables::LISTS.into_iter().find(|name| environment.text(name).is_some());
        let in_files = || variables::LISTS.into_iter().find(|name| settings.find(name).is_some());
        let Some((name, (text, origin))) =
            in_environment.or_else(in_files).and_then(|name| Some((name, settings.find(name)?)))
        else {
            return Ok(None);
        };
        let omnitrace = name.strip_suffix("ROCM_EVENTS");
        let switch =
            omnitrace.map_or(variables::COLLECTION.into(), |own| format!("{own}USE_ROCPROFILER"));
        let lists = Self::lists(&text, &origin)?;
        if lists.is_empty() || settings.find(&switch).is_some_and(|on| truth(&on.0) == Some(false))
        {
            return Ok(None);
        }
        const FROM_ONE: &str = "a number from 1";
        let interval =
            settings.parsed(variables::INTERVAL, FROM_ONE)?.unwrap_or(NonZero::<u64>::MIN);
        let pass: Option<NonZero<u32>> = settings.parsed(variables::PASS, FROM_ONE)?;
        Ok(Some(Self {
            lists,
            turns: match pass {
                Some(pass) => Rotation::Pass(pass),
                None if name == variables::GROUPS => Rotation::ByDevice(interval),
                None => Rotation::ByKernel(interval),
            },
            run: settings.parsed(variables::RUN, FROM_ONE)?.or(pass).map_or(0, NonZero::get),
            dispatches: settings
                .parsed(variables::DISPATCHES, "numbers and ranges, such as 1-3,8")?,
            launched_passes: settings.parsed(variables::PASSES, FROM_ONE)?,
            is_omnitraces: omnitrace.is_some(),
        }))
    }

    /// How long a kernel may keep others waiting, for the tracer and for plugins alike.
    pub fn timeout(environment: &impl Variables) -> Result<Duration, Error> {
        let Some((text, origin)) = Settings::read(environment)?.find(variables::TIMEOUT) else {
            return Ok(Self::TIMEOUT);
        };
        let timeout =
            text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        timeout.ok_or_else(|| origin.error(format_args!("bad value {text:?}; expected seconds")))
    }

    /// What the user should know of a plan with that many passes, and whether it is a gap.
    pub fn remark_on_passes(&self, count: usize) -> Option<(bool, String)> {
        let pass = variables::PASS;
        match self.turns {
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

    /// Counters, in which each `pmc:` begins another list.
    pub fn lists(text: &str, origin: &Origin) -> Result<Vec<Vec<Choice>>, Error> {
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

    /// As a variable has them.
    pub fn spell(lists: &[Vec<Choice>]) -> String {
        let line = |list: &Vec<Choice>| {
            list.iter().fold("pmc:".to_owned(), |line, choice| line + " " + &choice.to_string())
        };
        lists.iter().map(line).collect::<Vec<String>>().join("\n")
    }
}
