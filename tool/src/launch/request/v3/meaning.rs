//! What rocprofv3's flags ask for, where that is more than one variable for one flag.

use super::flags::{HIP, HSA, LOG_LEVELS, OPENMP, RUNTIME, UNITS, sections, tracing_variables};
use crate::launch::request::Request;
use crate::launch::request::counters::Counters;
use crate::launch::request::flag::{self, switch, text};
use clap::ArgMatches;
use rocprof_settings::{Variables, items, truth};
use std::ffi::OsString;

pub(super) fn request(matches: &ArgMatches, command: &[OsString]) -> Result<Request, String> {
    let mut request = Request::of(command.to_vec());
    request.counters = Counters::of_flags(matches)?;
    choose_groups(matches, &mut request);
    let flags = sections().into_iter().flat_map(|section| section.1);
    flags.for_each(|flag| flag.apply(matches, &mut request));

    if let Some(words) = matches.get_many::<String>("ompt-trace") {
        let words: Vec<&str> = words.flat_map(|word| items(word)).collect();
        request.turn(OPENMP, words.iter().all(|word| truth(word) != Some(false)));
        let groups: Vec<_> = words.into_iter().filter(|word| truth(word).is_none()).collect();
        if !groups.is_empty() {
            request.set("ROCPROF_OMPT_TRACE_OPERATIONS", groups.join(","));
        }
    }
    if matches.contains_id("kernel-iteration-range") {
        flag::numbers(&request.text("ROCPROF_KERNEL_FILTER_RANGE").unwrap_or_default())
            .map_err(|advice| format!("--kernel-iteration-range: {advice}"))?;
    }
    if let Some(periods) = matches.get_many::<(f64, f64, u64)>("collection-period") {
        let unit = text(matches, "collection-period-unit").unwrap_or("sec");
        let nanos = UNITS.iter().find(|known| known.0 == unit).map_or(1.0, |known| known.1);
        let in_nanos = |&(delay, length, repeats): &(f64, f64, u64)| {
            let [delay, length] = [delay, length].map(|time| (time * nanos).round() as u64);
            format!("{delay}:{}:{repeats}", length.max(1))
        };
        request
            .set("ROCPROF_COLLECTION_PERIOD", periods.map(in_nanos).collect::<Vec<_>>().join(";"));
    }
    match ["mangled-kernels", "truncate-kernels"].map(|id| switch(matches, id)) {
        [Some(true), _] => request.set("ROCPROF_KERNEL_NAMES", "mangled"),
        [_, Some(true)] => request.set("ROCPROF_KERNEL_NAMES", "truncated"),
        _ => {}
    }
    if let Some(kilobytes) = matches.get_one::<u32>("minimum-output-data") {
        request.set("ROCPROF_MINIMUM_OUTPUT_BYTES", (u64::from(*kilobytes) << 10).to_string());
    }
    if let Some(&(theirs, ours)) =
        LOG_LEVELS.iter().find(|level| Some(level.0) == text(matches, "log-level"))
    {
        request.set("ROCPROF_LOG", ours);
        request.shows_variables = matches!(theirs, "env" | "config");
    }
    Ok(request)
}

/// The wider a group, the earlier, so that a narrower flag can subtract from it.
fn choose_groups(matches: &ArgMatches, request: &mut Request) {
    let everything: Vec<_> = tracing_variables().collect();
    let widest = [("sys-trace", &everything[..]), ("runtime-trace", &RUNTIME)];
    if let Some((flag, kinds)) = widest.iter().find(|group| switch(matches, group.0) == Some(true))
    {
        kinds.iter().for_each(|variable| request.imply(variable));
        request.notes.push(format!(
            "--{flag} skips scratch memory, RCCL, rocDecode and rocJPEG, which are not traced"
        ));
    }
    for (flag, variables) in [("hip-trace", &HIP[..]), ("hsa-trace", &HSA)] {
        if let Some(is_on) = switch(matches, flag) {
            variables.iter().for_each(|variable| request.turn(variable, is_on));
        }
    }
}
