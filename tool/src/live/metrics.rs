//! `rocprof-rs metrics`: prints what this host's processes are doing, as OpenMetrics text.
//!
//! It has only gauges and no timestamps, so the text is also valid in Prometheus's older format,
//! which its textfile collector reads.

use super::{Row, State, View};
use clap::Args;
use rocprof_analysis::activity::Activity;
use rocprof_trace::text::printable;
use std::fmt::Write;
use std::path::PathBuf;

/// A kernel's name is cut at this length, since every series keeps its labels.
const NAME_CHARS: usize = 200;

#[derive(Args)]
pub struct Arguments {
    /// Replace this file in one step, in place of printing
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    view: View,
}

/// Holds a value, and the name and the text of the label that it has beside its process's.
type Sample<'a> = (Option<(&'static str, &'a str)>, f64);

struct Metric {
    name: &'static str,
    help: &'static str,
    samples: fn(&Row) -> Vec<Sample<'_>>,
}

fn activity_of(row: &Row) -> Option<&Activity> {
    match &row.state {
        State::Recording(activity) | State::Remote(activity) => Some(activity),
        State::OnStandby | State::Ended => None,
    }
}

fn one<'a>(value: Option<f64>) -> Vec<Sample<'a>> {
    value.map(|value| (None, value)).into_iter().collect()
}

fn each<'a>(label: &'static str, shares: Option<&'a Vec<(String, f64)>>) -> Vec<Sample<'a>> {
    shares.into_iter().flatten().map(|(name, share)| (Some((label, &**name)), *share)).collect()
}

const METRICS: [Metric; 9] = [
    Metric {
        name: "rocprof_up",
        help: "Whether the process still runs.",
        samples: |row| one(Some(f64::from(!matches!(row.state, State::Ended)))),
    },
    Metric {
        name: "rocprof_recording",
        help: "Whether the process records now.",
        samples: |row| one(Some(f64::from(activity_of(row).is_some_and(|it| !it.is_paused)))),
    },
    Metric {
        name: "rocprof_recorded_seconds",
        help: "The recent time of which the ratios are shares.",
        samples: |row| one(activity_of(row).map(|it| it.recorded_ns as f64 / 1e9)),
    },
    Metric {
        name: "rocprof_gpu_busy_ratio",
        help: "The share of that time for which the GPU had work of the process.",
        samples: |row| each("gpu", activity_of(row).map(|it| &it.gpus)),
    },
    Metric {
        name: "rocprof_kernel_time_ratio",
        help: "The share of that time for which the kernel ran.",
        samples: |row| each("kernel", activity_of(row).map(|it| &it.kernels)),
    },
    Metric {
        name: "rocprof_communication_wait_ratio",
        help: "The share of that time in MPI's calls or RCCL's kernels.",
        samples: |row| one(activity_of(row).and_then(|it| it.communication)),
    },
    Metric {
        name: "rocprof_step_seconds",
        help: "The median time of the recent steps.",
        samples: |row| {
            let step = activity_of(row).and_then(|it| it.step.as_ref());
            Vec::from_iter(step.map(|it| (Some(("range", &*it.name)), it.time_ns as f64 / 1e9)))
        },
    },
    Metric {
        name: "rocprof_step_number",
        help: "The counter in the name of the last finished step.",
        samples: |row| one(activity_of(row).and_then(|it| Some(it.step.as_ref()?.number? as f64))),
    },
    Metric {
        name: "rocprof_dropped_records",
        help: "The records that were dropped lately.",
        samples: |row| one(activity_of(row).map(|it| it.dropped as f64)),
    },
];

fn label((name, text): (&str, &str)) -> String {
    let text = printable(text, NAME_CHARS).replace('\\', r"\\").replace('"', "\\\"");
    format!("{name}=\"{text}\"")
}

fn text_of(rows: &[Row]) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for Metric { name, help, samples } in METRICS {
        writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge")?;
        for row in rows {
            let (pid, rank) = (row.pid.to_string(), row.rank.map(|rank| rank.to_string()));
            let of_process = [("host", &*row.host), ("pid", &pid), ("program", &row.program)];
            let of_process = of_process.into_iter().chain(rank.as_deref().map(|it| ("rank", it)));
            // Two long names may be the same once they are cut, and a series may come only once.
            let mut series: Vec<(String, f64)> = Vec::new();
            for (own, value) in samples(row) {
                let labels = Vec::from_iter(of_process.clone().chain(own).map(label)).join(",");
                match series.iter_mut().find(|known| known.0 == labels) {
                    Some(known) => known.1 += value,
                    None => series.push((labels, value)),
                }
            }
            series
                .iter()
                .try_for_each(|(labels, value)| writeln!(text, "{name}{{{labels}}} {value}"))?;
        }
    }
    Ok(text + "# EOF\n")
}

pub fn run(Arguments { output, view }: Arguments) -> crate::Outcome {
    let text = text_of(&view.look(false)?)?;
    let output = output.unwrap_or("-".into());
    crate::output::write(&output, |out| Ok(out.write_all(text.as_bytes())?))?;
    Ok(std::process::ExitCode::SUCCESS)
}
