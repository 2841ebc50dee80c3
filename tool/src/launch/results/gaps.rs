//! Finds the gaps in a trace that is not empty: what was asked for and is not there.
//!
//! That may be a kind that was named, the kernels or calls of a filter, or a counter's values. A
//! gap is reported only if the trace proves it, since records that are gone may have had what is
//! missing.

use super::emptiness;
use crate::launch::request::Request;
use rocprof_counter_values::{ByZero, Counters, Join};
use rocprof_counters::Choice;
use rocprof_record::{Kind, Operation};
use rocprof_settings::{RuntimeFlag, RuntimeFlags, Variables, items, vars};
use rocprof_trace::{Process, Trace};
use std::collections::BTreeSet;
use wildmatch::WildMatch;

const KERNEL_FILTERS: [&str; 3] = [
    vars::KERNEL_INCLUDE_REGEX.name,
    vars::KERNEL_EXCLUDE_REGEX.name,
    vars::KERNEL_ITERATIONS.name,
];
const INCLUDE: &str = vars::INCLUDE.name;
/// The name under which the library notes what it could not count.
const COUNTER_SOURCE: &str = "counters";

/// Identifies a counter that should have a value, by its column and the GPU's number if one was
/// named.
type WantedCounter = (usize, Option<usize>);

/// Holds what was asked for and has not been found in the trace so far.
struct Missing {
    kinds: BTreeSet<Kind>,
    /// The patterns of `ROCPROF_INCLUDE`, until one matches.
    operations: Vec<WildMatch>,
    counters: BTreeSet<WantedCounter>,
    wants_counters: bool,
    has_found_kernel: bool,
}

/// Returns a message for each gap. `seen` is `None` for a single process without the launcher. A
/// missing kind is then no gap, since another process of the job may have it.
pub fn find(request: &Request, trace: &Trace, seen: Option<RuntimeFlags>) -> Vec<String> {
    let has_lost_records = |process: &Process| {
        process.catalog.losses.total() > 0
            || process.metadata.earlier_events > 0 && process.catalog.totals.is_empty()
    };
    let uses_gpu = trace.processes.iter().any(|process| !process.catalog.agents.is_empty());
    if trace.processes.iter().any(has_lost_records) || seen.is_none() && !uses_gpu {
        return Vec::new();
    }
    let counters = Counters::of(trace);
    let asked = rocprof_counters::Request::read(request).ok().flatten();
    let choices: Vec<&Choice> =
        asked.iter().flat_map(|asked| asked.lists.iter().flatten()).collect();
    let mut missing = Missing::of(request, seen.is_some(), wanted(&choices, &counters, trace));
    missing.wants_counters = !choices.is_empty();
    let has_no_groups = !choices.is_empty() && counters.is_empty();
    if missing.is_empty() && !has_no_groups
        || !trace.processes.iter().all(|process| missing.search(process, &counters))
    {
        return Vec::new();
    }

    let explained = |what: String, kind| {
        let causes = emptiness::causes_for(kind, request, seen);
        [vec![what], causes].concat().join("\n")
    };
    let mut gaps = Vec::new();
    for &kind in &missing.kinds {
        gaps.push(explained(format!("nothing of the kind {} was recorded:", kind.name()), kind));
    }
    if !missing.operations.is_empty() {
        let patterns = request.text(INCLUDE).unwrap_or_default();
        gaps.push(format!("no operation that matches {INCLUDE}={patterns} was recorded"));
    }
    let lacks_kernels = !missing.has_found_kernel && uncounted(trace).is_empty();
    if lacks_kernels && (has_no_groups || !missing.counters.is_empty()) {
        gaps.push(explained(
            "nothing was counted, since no kernel was recorded:".into(),
            Kind::Kernel,
        ));
    } else if has_no_groups && uncounted(trace).is_empty() {
        gaps.push("nothing was counted: no queue of the program could be set up for it".to_owned());
    } else if !missing.counters.is_empty() {
        gaps.push(without_values(&missing.counters, &counters, request));
    }
    gaps
}

/// Returns a message if a plugin got nothing. The library has printed the details.
pub fn of_plugins(request: &Request, seen: RuntimeFlags) -> Option<String> {
    if seen.has(RuntimeFlag::ClientOfOtherSdk) {
        return Some(
            "a plugin got no records from us, and another rocprofiler-sdk is loaded".to_owned(),
        );
    }
    let plugins = request.text(vars::TOOL_LIBRARIES.name)?;
    (seen.has(RuntimeFlag::Exit) && !seen.has(RuntimeFlag::ClientStarted))
        .then(|| format!("no plugin of {}={plugins} was started", vars::TOOL_LIBRARIES))
}

/// Returns what the library has noted that it could not count. It has printed these already.
pub fn uncounted(trace: &Trace) -> BTreeSet<&str> {
    let notes = trace.processes.iter().flat_map(|process| &process.catalog.notes);
    let notes =
        notes.filter(|note| !note.attached && trace.texts.get(note.source) == Some(COUNTER_SOURCE));
    notes.filter_map(|note| trace.texts.get(note.message)).collect()
}

/// Returns the counters that this run was set up for, which may be one pass of several.
fn wanted(choices: &[&Choice], counters: &Counters, trace: &Trace) -> BTreeSet<WantedCounter> {
    let on_devices: BTreeSet<(String, usize)> = choices
        .iter()
        .filter_map(|choice| Some((choice.name().to_uppercase(), choice.device?)))
        .collect();
    let mut wanted = BTreeSet::new();
    for process in &trace.processes {
        for about in counters.column_infos(process) {
            let is_named = |&gpu: &usize| on_devices.contains(&(about.name.to_uppercase(), gpu));
            wanted.insert((about.column, gpu_number(process, about.agent).filter(is_named)));
        }
    }
    // Totals have no values of counters.
    let has_all = trace.processes.iter().all(|process| process.metadata.earlier_events == 0);
    if has_all { wanted } else { BTreeSet::new() }
}

fn gpu_number(process: &Process, agent: u64) -> Option<usize> {
    process.catalog.agents.values().filter(|agent| agent.is_gpu).position(|gpu| gpu.index == agent)
}

fn without_values(
    missing: &BTreeSet<WantedCounter>,
    counters: &Counters,
    request: &Request,
) -> String {
    let name = |&(column, gpu): &WantedCounter| match gpu {
        Some(gpu) => format!("{} on GPU {gpu}", counters.names[column]),
        None => counters.names[column].clone(),
    };
    let mut causes = Vec::new();
    if let Some(ids) = request.text(vars::COUNTER_DISPATCHES.name) {
        causes.push(format!("only the dispatches with the IDs {ids} are counted"));
    }
    if missing.iter().any(|wanted| wanted.1.is_some()) {
        causes.push("no kernel that was to be counted ran on that GPU".to_owned());
    }
    if causes.is_empty() {
        causes
            .push("the kernels were launched too seldom for every group to get a turn".to_owned());
    }
    let names: Vec<String> = missing.iter().map(name).collect();
    format!("no value was counted for {}:\n{}", names.join(", "), causes.join("\n"))
}

impl Missing {
    fn of(request: &Request, is_whole_launch: bool, counters: BTreeSet<WantedCounter>) -> Self {
        let mut kinds = if is_whole_launch { request.named_kinds() } else { BTreeSet::new() };
        if KERNEL_FILTERS.iter().any(|name| request.text(name).is_some()) {
            kinds.insert(Kind::Kernel);
        }
        let patterns = request.text(INCLUDE).filter(|_| is_whole_launch).unwrap_or_default();
        let operations = items(&patterns).map(WildMatch::new_case_insensitive).collect();
        Self { kinds, operations, counters, wants_counters: false, has_found_kernel: false }
    }

    fn is_empty(&self) -> bool {
        self.kinds.is_empty() && self.operations.is_empty() && self.counters.is_empty()
    }

    fn mark_found(&mut self, operation: &Operation) {
        self.kinds.remove(&operation.kind);
        self.has_found_kernel |= operation.kind == Kind::Kernel;
        if self.operations.iter().any(|pattern| pattern.matches(&operation.name)) {
            self.operations.clear();
        }
    }

    /// Reads until nothing is missing. Returns false if the file cannot be read.
    fn search(&mut self, process: &Process, counters: &Counters) -> bool {
        let totals = process.catalog.totals.iter();
        for operation in totals.filter_map(|total| process.metadata.operations.get(total.op)) {
            self.mark_found(operation);
        }
        let Ok(mut reader) = counters.reader(process, (ByZero::Zero, Join::Combined), None) else {
            return false;
        };
        super::any_event(process, |event| {
            self.mark_found(event.operation);
            if let Some(reader) = reader.as_mut().filter(|_| !self.counters.is_empty())
                && let Ok(Some(reading)) = reader.read(event)
            {
                let agent = event.operation.field("agent").map(|field| field.value(&event.record));
                let gpu = agent.and_then(|agent| gpu_number(process, agent));
                for value in &reading.values {
                    self.counters.remove(&(value.column, None));
                    self.counters.remove(&(value.column, gpu));
                }
            }
            self.is_empty() && (self.has_found_kernel || !self.wants_counters)
        })
        .is_ok()
    }
}
