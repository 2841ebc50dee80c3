//! `rocprof-rs diff`: shows what got slower from one run to another.

use super::flags::{ChosenRun, Naming, Printing, RunSource, Selection, WhichRun};
use super::summary;
use crate::warn;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rocprof_analysis::Layout;
use rocprof_analysis::answers::Answers;
use rocprof_analysis::diff::{Measure, Rule, Run};
use rocprof_counter_values::Counters;
use rocprof_report::DiffText;
use rocprof_trace::text::{counted, printable};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::error::Error;
use std::fs::File;
use std::io::{BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

/// The exit status when something is too slow. An error is 1, and a bad flag is 2.
const OVER_THRESHOLD: u8 = 3;

#[derive(Args)]
pub struct Arguments {
    /// The baseline: a trace, or a .json file from summary --json [default: the working directory]
    #[arg(value_name = "BEFORE")]
    before: Option<PathBuf>,
    /// The run to judge, in either form [default: the working directory]
    #[arg(value_name = "AFTER")]
    after: Option<PathBuf>,
    /// Which run of AFTER to judge: its number in `rocprof-rs runs`, -2 for the last but one, or all [default: latest]
    #[arg(long, value_name = "RUN", allow_negative_numbers = true)]
    run: Option<WhichRun>,
    /// Which run of BEFORE is the baseline [default: latest, or the one before if that is being judged]
    #[arg(long, value_name = "RUN", allow_negative_numbers = true)]
    before_run: Option<WhichRun>,
    /// Exit with status 3 if anything is slower by more than this
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    threshold: Option<f64>,
    /// Which time of each row to compare
    #[arg(long = "by", value_name = "MEASURE", value_parser = measure(), default_value = "total")]
    measure: Measure,
    /// Ignore a change that adds up to less than this over all calls
    #[arg(long, value_name = "TIME", value_parser = rocprof_settings::time, default_value = "1ms")]
    min_time: Duration,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    selection: Selection,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).trim().parse::<f64>().ok();
    let number = number.filter(|number| number.is_finite() && *number >= 0.0);
    number
        .map(|percent| percent / 100.0)
        .ok_or("expected a percentage from 0 up, such as 5 or 2.5%")
}

fn measure() -> impl TypedValueParser<Value = Measure> {
    PossibleValuesParser::new(Measure::ALL.map(Measure::name)).try_map(|name| {
        Measure::ALL.into_iter().find(|measure| measure.name() == name).ok_or("unknown measure")
    })
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T, Box<dyn Error>> {
    serde_json::from_reader(BufReader::new(File::open(path)?))
        .map_err(|error| format!("not from rocprof-rs summary --json: {error}").into())
}

#[derive(Deserialize)]
struct SavedVersion {
    format: u32,
}

fn read_saved(path: &Path) -> Result<Run, Box<dyn Error>> {
    let SavedVersion { format } = parse(path)?;
    if format > Answers::FORMAT {
        return Err(format!("format {format} is newer than this release").into());
    }
    parse(path)
}

/// Says where one of the two runs is.
enum Input {
    Saved(PathBuf),
    Trace(ChosenRun),
}

impl Input {
    fn find(path: &Option<PathBuf>, run: Option<WhichRun>) -> Result<Self, Box<dyn Error>> {
        let is_saved = |path: &PathBuf| path.extension() == Some("json".as_ref()) && !path.is_dir();
        match path.clone() {
            Some(path) if is_saved(&path) && run.is_some() => {
                Err(format!("{}: a saved summary has no runs to choose from", path.display())
                    .into())
            }
            Some(path) if is_saved(&path) => Ok(Self::Saved(path)),
            path => Ok(Self::Trace(RunSource { path, run }.choose()?)),
        }
    }
}

impl Arguments {
    /// Finds the two runs. If both would be the same, the baseline is the run before that one.
    fn inputs(&self) -> Result<[Input; 2], Box<dyn Error>> {
        let mut before = Input::find(&self.before, self.before_run)?;
        let after = Input::find(&self.after, self.run)?;
        if let (Input::Trace(baseline), Input::Trace(judged)) = (&mut before, &after)
            && self.before_run.is_none()
        {
            let earlier = baseline.number_of(judged).map(|number| number - 1);
            match earlier {
                Some(1..) => baseline.number = earlier,
                Some(0) if self.after.is_none() || self.run.is_some() => {
                    return Err("there is no earlier run to compare with; name two runs".into());
                }
                _ => {}
            }
        }
        Ok([before, after])
    }

    fn read(&self, input: &Input) -> Result<Run, Box<dyn Error>> {
        let (path, run) = match input {
            Input::Saved(path) => {
                (&**path, read_saved(path).map_err(|error| format!("{}: {error}", path.display()))?)
            }
            Input::Trace(chosen) => {
                let (trace, layout) =
                    (self.selection.clone().open(chosen)?, Layout::top(usize::MAX));
                let answers =
                    summary::analyze(&trace, &Counters::of(&trace), &self.naming, layout)?;
                (chosen.path(), answers.into())
            }
        };
        let warn = |text: &str| warn(format_args!("warning: {}: {text}", path.display()));
        if run.dropped > 0 {
            warn(&format!(
                "it lacks {}, so its totals are too low",
                counted(run.dropped, "record")
            ));
        }
        if run.sections.values().any(|listing| listing.top.rows.len() < listing.top.of) {
            warn("it was saved with --top, so only its top rows are compared");
        }
        run.warnings.iter().for_each(|warning| warn(&printable(warning, 1000)));
        Ok(run)
    }
}

pub fn run(arguments: Arguments) -> crate::Outcome {
    let [before, after] = arguments.inputs()?;
    let runs = [&arguments.read(&before)?, &arguments.read(&after)?];
    let Arguments { threshold, measure, min_time, printing, .. } = arguments;
    let min_time_ns = min_time.as_nanos().try_into().unwrap_or(u64::MAX);
    let mut diff = Rule { measure, threshold, min_time_ns }.compare(runs)?;
    if threshold.is_some() && diff.compared == 0 {
        return Err(
            "the runs have no kernel, call or range in common, so nothing was checked".into()
        );
    }
    if threshold.is_some() && diff.has_unchecked_kernels {
        return Err("the runs have no kernel in common, so none was checked; --by total compares \
                    the time of all kernels"
            .into());
    }
    let layout = printing.layout();
    if printing.json {
        diff.changes.truncate(layout.top);
    }
    let text = DiffText { diff: &diff, layout };
    match printing.print(&diff, text) {
        // A closed pipe must not turn a failed check into a passed one.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ if diff.over_threshold > 0 => Ok(OVER_THRESHOLD.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
