//! The flags that compute further metrics from a trace's raw counter values.

use clap::Args;
use rocprof_counter_values::{Counters, Definitions};
use rocprof_settings::environment;
use rocprof_trace::Trace;
use std::path::PathBuf;

#[derive(Args, Default)]
#[command(next_help_heading = "Hardware counters")]
pub struct Metrics {
    /// Also compute NAME, or 'NAME=EXPRESSION', from the counters that were stored; may be repeated
    #[arg(long = "metric", value_name = "METRIC")]
    metrics: Vec<String>,
    /// Look for the names of --metric in this metrics.xml or counter_defs.yaml too; may be repeated
    #[arg(short = 'E', long = "extra-counters", value_name = "FILE", requires = "metrics")]
    files: Vec<PathBuf>,
}

impl Metrics {
    /// Returns the trace's counters, with the metrics of these flags added.
    pub fn counters<'a>(&self, trace: &'a Trace) -> Result<Counters<'a>, String> {
        let load = |architecture: &str| {
            let mut definitions = Definitions::load(architecture, &environment)?;
            self.files.iter().try_for_each(|file| definitions.add_file(file))?;
            Ok(definitions)
        };
        let mut counters = Counters::of(trace);
        counters.add_metrics(&self.metrics, load).map_err(|cause| format!("--metric: {cause}"))?;
        Ok(counters)
    }
}
