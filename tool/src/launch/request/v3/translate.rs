//! Translates rocprofv3's flags into a request, including those that are not simply one setting.

use super::flags::{LOG_LEVELS, PERIOD_UNITS, TRACING_SWITCHES, sections, switches_of};
use crate::avail::Listing;
use crate::launch::request::counters::Counters;
use crate::launch::request::flag::{Flag, switch, text};
use crate::launch::request::{Attach, Request, unsupported};
use clap::ArgMatches;
use rocprof_record::Kind;
use rocprof_settings::{KernelNames, Keyword, items, parse_switch, vars};
use std::ffi::OsString;

/// Returns the request for one job. `name_of` says how the user wrote a flag, for messages.
pub(super) fn request(
    matches: &ArgMatches,
    command: &[OsString],
    name_of: impl Fn(&str) -> String,
) -> Result<Request, String> {
    let mut request = Request::of(command.to_vec());
    request.counters = Counters::of_flags(matches)?;
    unsupported::skip(unsupported::OF_V3, matches, name_of, &mut request);
    if switch(matches, "kokkos-trace") == Some(true) {
        request.traces_kokkos = true;
        request.set_switch(vars::MARKER_API_TRACE.name, true);
        request.set_switch(vars::KERNEL_RENAME.name, true);
    }
    let flags = Vec::from_iter(sections().into_iter().flat_map(|section| section.1));
    choose_tracing(matches, &flags, &mut request)?;
    request.attach = Attach::of_flags(matches);
    if let Some(periods) = matches.get_many::<(f64, f64, u64)>("collection-period") {
        let unit = text(matches, "collection-period-unit").unwrap_or("sec");
        let nanos = PERIOD_UNITS.iter().find(|known| known.0 == unit).map_or(1.0, |known| known.1);
        let in_nanos = |&(delay, length, repeats): &(f64, f64, u64)| {
            let [delay, length] = [delay, length].map(|time| (time * nanos).round() as u64);
            format!("{delay}:{}:{repeats}", length.max(1))
        };
        request
            .set(vars::COLLECTION_PERIOD.name, periods.map(in_nanos).collect::<Vec<_>>().join(";"));
    }
    match ["mangled-kernels", "truncate-kernels"].map(|id| switch(matches, id)) {
        [Some(true), _] => request.set(vars::KERNEL_NAMES.name, KernelNames::Mangled.name()),
        [_, Some(true)] => request.set(vars::KERNEL_NAMES.name, KernelNames::Truncated.name()),
        _ => {}
    }
    if let Some(kilobytes) = matches.get_one::<u32>("minimum-output-data") {
        request.set(vars::MINIMUM_OUTPUT_BYTES.name, (u64::from(*kilobytes) << 10).to_string());
    }
    let level = text(matches, "log-level").unwrap_or_default();
    if let Some(&(word, level)) = LOG_LEVELS.iter().find(|it| it.0.eq_ignore_ascii_case(level)) {
        request.set(vars::LOG.name, level.name());
        request.shows_variables = matches!(word, "env" | "config");
    }
    request.echoes = switch(matches, "echo") == Some(true);
    request.listing = (switch(matches, "list-avail") == Some(true)).then_some(Listing::Rocprofv3);
    request.asks_for_tracing = request.has_tracing_switch() || vars::TRACE.is_set(&request);
    Ok(request)
}

/// Applies the flags that stand for a setting, and the others that choose what is traced.
pub(super) fn choose_tracing(
    matches: &ArgMatches,
    flags: &[Flag],
    request: &mut Request,
) -> Result<(), String> {
    choose_groups(matches, request);
    flags.iter().try_for_each(|flag| flag.apply(matches, request))?;
    // The launches of graphs come with HIP's calls, unless they have a setting of their own.
    if request.is_on_by_flag(vars::HIP_RUNTIME_API_TRACE) && !vars::HIP_GRAPH_TRACE.is_set(request)
    {
        request.imply(vars::HIP_GRAPH_TRACE);
    }
    if let Some(words) = matches.get_many::<String>("ompt-trace") {
        let words: Vec<&str> = words.flat_map(|word| items(word)).collect();
        let is_on = words.iter().all(|word| parse_switch(word) != Some(false));
        request.set_switch(vars::OMPT_TRACE.name, is_on);
        let groups: Vec<_> =
            words.into_iter().filter(|word| parse_switch(word).is_none()).collect();
        if !groups.is_empty() {
            request.set(vars::OMPT_TRACE_OPERATIONS.name, groups.join(","));
        }
    }
    Ok(())
}

/// Applies the flags that stand for several tracing switches. The widest comes first, so that a
/// narrower flag can subtract from it.
fn choose_groups(matches: &ArgMatches, request: &mut Request) {
    let is_on = |flag: &&str| switch(matches, flag) == Some(true);
    if let Some(flag) = ["sys-trace", "runtime-trace"].into_iter().find(is_on) {
        for (setting, kind) in TRACING_SWITCHES {
            let is_system = kind == Kind::Hsa || setting.name == vars::HIP_COMPILER_API_TRACE.name;
            if kind != Kind::Graph && (flag == "sys-trace" || !is_system) {
                request.imply(setting);
            }
        }
        request.notes.push(format!(
            "--{flag} skips AMD's other libraries and the driver's events, which are not traced"
        ));
    }
    for (flag, kind) in [("hip-trace", Kind::Hip), ("hsa-trace", Kind::Hsa)] {
        if let Some(is_on) = switch(matches, flag) {
            switches_of(kind).for_each(|setting| request.set_switch(setting.name, is_on));
        }
    }
}
