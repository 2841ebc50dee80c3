//! Describes a launch's settings with the keys of `metadata.config` in rocprofv3's JSON.

use super::Results;
use crate::launch::request::{Request, TRACING_SWITCHES, switches_of};
use crate::output::Format;
use rocprof_record::Kind;
use rocprof_settings::{KernelNames, Keyword, PATTERN_SEPARATOR, Setting, Variables};
use rocprof_settings::{items, kernel_names, vars};
use rocprof_trace::Trace;
use serde_json::{Value, json};
use std::ffi::OsStr;
use std::path::Path;

/// Limits the launch numbers that are listed, since a range may have no end.
const MAX_LISTED_LAUNCHES: usize = 1 << 12;
/// The keys of the features that we lack, which are always off.
const ALWAYS_OFF: [&str; 7] = [
    "rocdecode_api_trace",
    "rocjpeg_api_trace",
    "pc_sampling_host_trap",
    "pc_sampling_stochastic",
    "advanced_thread_trace",
    "otf2_output",
    "enable_signal_handlers",
];

impl Results<'_> {
    /// Returns the words of the command from the first traced program on. A wrapper such as `env` or
    /// `numactl` may come before that.
    pub(super) fn command_of(&self, trace: &Trace) -> Vec<String> {
        let is_traced = |word: &OsStr| {
            let name = Path::new(word).file_name().unwrap_or_default();
            trace.processes.iter().any(|process| name == &*process.metadata.program)
        };
        let words = self.request.command.iter().skip_while(|word| !is_traced(word));
        words.map(|word| word.to_string_lossy().into_owned()).collect()
    }

    /// Returns the settings with which these processes were traced and are exported.
    pub(super) fn config_of(&self, trace: &Trace) -> Value {
        let (request, job) = (self.request, self.names.job());
        let process = trace.processes.first().map(|process| &process.metadata);
        let kinds = process.map_or(&[][..], |process| &process.kinds);
        let text = |name, default: &str| request.text(name).unwrap_or(default.into());
        let expanded = |template: &str| self.names.expand_for(process, template.as_ref());
        let directory = text(vars::OUTPUT_PATH.name, "%cwd%");
        let name = vars::OUTPUT_FILE_NAME.value(request).display().to_string();
        let writes = |format| self.formats.iter().flatten().any(|&chosen| chosen == format);
        let style = kernel_names(request, &mut Vec::new());
        let groups = request.text(vars::SUMMARY_GROUPS.name);
        let groups = Vec::from_iter(groups.iter().flat_map(|list| list.split(PATTERN_SEPARATOR)));
        let [has_summary, has_domains] =
            [vars::SUMMARY.is_on(request), vars::SUMMARY_PER_DOMAIN.is_on(request)];

        let mut config = json!({
            "mpi_rank": job.rank.unwrap_or(0),
            "mpi_size": job.size.unwrap_or(1),
            "output_path": expanded(&directory).to_string_lossy(),
            "output_file": expanded(&name).to_string_lossy(),
            "raw_output_path": directory,
            "raw_output_file": name,
            "csv_output": writes(Format::Csv),
            "json_output": writes(Format::Json),
            "pftrace_output": writes(Format::Pftrace),
            "rocpd_output": writes(Format::Rocpd),
            "minimum_output_bytes": vars::MINIMUM_OUTPUT_BYTES.value(request),
            "demangle": style != KernelNames::Mangled,
            "truncate": style == KernelNames::Truncated,
            "kernel_rename": vars::KERNEL_RENAME.is_on(request),
            "group_by_queue": vars::GROUP_BY_QUEUE.is_on(request),
            "summary": has_summary,
            "summary_per_domain": has_domains,
            "summary_output": has_summary || has_domains || !groups.is_empty(),
            "summary_groups": groups,
            "summary_unit": vars::SUMMARY_UNITS.value(request).name(),
            "summary_file": vars::SUMMARY_OUTPUT.value(request).to_string_lossy(),
            "kernel_filter_include": text(vars::KERNEL_INCLUDE_REGEX.name, ".*"),
            "kernel_filter_exclude": text(vars::KERNEL_EXCLUDE_REGEX.name, ""),
            "kernel_filter_range": launch_numbers(request),
            "selected_regions": vars::SELECTED_REGIONS.is_on(request),
            "selected_regions_ref_count": vars::NESTED_PAUSES.is_on(request),
            "collection_periods": { "container": periods(request) },
            "counter_groups_interval": vars::COUNTER_INTERVAL.value(request),
            "extra_counters_contents": text(vars::EXTRA_COUNTERS_CONTENTS.name, ""),
        });
        let counters = counter_lists(request);
        config["counter_collection"] = (!counters.is_empty()).into();
        config["counters"] = counters.into();
        for (switch, kind) in TRACING_SWITCHES {
            let key = switch.name.trim_start_matches(vars::PREFIX).to_lowercase();
            config[key] = (kinds.contains(&kind) && covers(switch, kind, request)).into();
        }
        for key in ALWAYS_OFF {
            config[key] = false.into();
        }
        config
    }
}

/// Returns whether the operations of a switch are traced, given that some of its kind are.
fn covers(switch: Setting<bool>, kind: Kind, request: &Request) -> bool {
    let is_listed = vars::TRACE.get(request).is_some_and(|kinds| kinds.contains(&kind));
    let is_default = !switches_of(kind).any(|other| other.is_on(request))
        && switch.name != vars::HIP_COMPILER_API_TRACE.name;
    switch.get(request).unwrap_or(is_listed || is_default)
}

fn counter_lists(request: &Request) -> Vec<Vec<String>> {
    let asked = rocprof_counters::Request::read(request).ok().flatten();
    let lists = asked.iter().flat_map(|asked| &asked.lists);
    lists.map(|list| list.iter().map(ToString::to_string).collect()).collect()
}

fn launch_numbers(request: &Request) -> Vec<u64> {
    let numbers = vars::KERNEL_ITERATIONS.get(request);
    numbers.iter().flat_map(|numbers| numbers.iter()).take(MAX_LISTED_LAUNCHES).collect()
}

fn periods(request: &Request) -> Vec<Value> {
    let period = |item: &str| {
        let mut numbers = item.split(':').map(|number| number.parse::<u64>().ok());
        let [delay, duration, repeat] = [numbers.next()??, numbers.next()??, numbers.next()??];
        Some(json!({ "delay": delay, "duration": duration, "repeat": repeat }))
    };
    let list = request.text(vars::COLLECTION_PERIOD.name).unwrap_or_default();
    items(&list).filter_map(period).collect()
}
