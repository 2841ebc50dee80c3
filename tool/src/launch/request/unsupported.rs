//! The flags of rocprofv3 and rocprof for features that we lack.
//!
//! They are parsed like any other flag, so a misspelled one is still an error. A feature that is
//! asked for is skipped, with one line however many flags it has.

use super::Request;
use super::flag::{Flag, switch, text};
use clap::ArgMatches;

/// Describes a feature that we lack.
pub struct Feature {
    /// Says what we lack, or what to use in its place.
    reason: &'static str,
    /// Whether the feature collects data, so that a job may be run for its sake alone.
    collects: bool,
    switches: &'static [&'static str],
    /// The flags that take one value, and those that take several.
    values: &'static [&'static str],
    lists: &'static [&'static str],
    /// The value, if there is one, with which a flag asks only for what we do anyway.
    served: Option<&'static str>,
}

const TRACING: Feature =
    Feature { reason: "", collects: true, switches: &[], values: &[], lists: &[], served: None };
const OPTION: Feature = Feature { collects: false, ..TRACING };

const fn library(switches: &'static [&'static str]) -> Feature {
    let reason = "that library's calls are not traced; its kernels and HIP calls are";
    Feature { reason, switches, ..TRACING }
}

pub const OF_V3: &[Feature] = &[
    library(&["rocdecode-trace"]),
    library(&["rocjpeg-trace"]),
    library(&["rocshmem-trace"]),
    library(&["hipfile-trace"]),
    Feature {
        reason: "the barriers of HIP events are not traced; --hip-trace has their calls",
        switches: &["hip-event-trace"],
        ..TRACING
    },
    Feature {
        reason: "the driver's events are not traced",
        switches: &[
            "kfd-trace",
            "kfd-page-migration-trace",
            "kfd-page-mapping-trace",
            "kfd-queue-trace",
            "kfd-dropped-events-trace",
        ],
        ..TRACING
    },
    Feature {
        reason: "there is no PC sampling",
        switches: &["pc-sampling-beta-enabled"],
        values: &["pc-sampling-method", "pc-sampling-unit", "pc-sampling-interval"],
        ..TRACING
    },
    Feature {
        reason: "there is no thread trace",
        switches: &[
            "advanced-thread-trace",
            "att",
            "att-no-intercept",
            "att-no-detail",
            "att-serialize-all",
            "att-perfcounter-target-only",
        ],
        values: &[
            "att-activity",
            "att-buffer-size",
            "att-consecutive-kernels",
            "att-gpu-index",
            "att-perfcounter-ctrl",
            "att-perfcounters",
            "att-resource-mode",
            "att-shader-engine-mask",
            "att-simd-select",
            "att-target-cu",
        ],
        lists: &["att-library-path"],
        ..TRACING
    },
    Feature {
        reason: "counters are read for each kernel, and not streamed",
        switches: &["spm-beta-enabled"],
        values: &["spm-sample-interval", "spm-sample-interval-unit"],
        lists: &["spm"],
        ..TRACING
    },
    Feature {
        reason: "kernels are not replayed; see --pmc-mode",
        values: &["replay-mode"],
        served: Some("application"),
        ..OPTION
    },
    Feature {
        reason: "the trace goes to a file, and not to Perfetto's daemon",
        values: &["perfetto-backend"],
        served: Some("inprocess"),
        ..OPTION
    },
    Feature { reason: "it times AMD's own tool", values: &["benchmark-mode"], ..OPTION },
];

pub const OF_LEGACY: &[Feature] = &[
    Feature {
        reason: "there is no rocprofv2, so the flags are read as rocprof's",
        values: &["tool-version"],
        served: Some("1"),
        ..OPTION
    },
    Feature {
        reason: "rocprofv2's plugins are not loaded",
        values: &["plugin", "plugin-version"],
        ..OPTION
    },
];

/// Returns the flags of these features, hidden from the help.
pub fn flags(features: &[Feature]) -> Vec<Flag> {
    let mut flags = Vec::new();
    for feature in features {
        let value = |&long: &&'static str| Flag::value(long, "VALUE", "");
        flags.extend(feature.switches.iter().map(|long| Flag::switch(long, "")));
        flags.extend(feature.values.iter().map(value));
        flags.extend(feature.lists.iter().map(|long| value(long).several(" ")));
    }
    flags.into_iter().map(|flag| flag.with(|argument| argument.hide(true))).collect()
}

impl Feature {
    /// Returns the first of the feature's flags that asks for it.
    fn first_flag_in(&self, matches: &ArgMatches) -> Option<&'static str> {
        let is_on = |flag: &&&str| switch(matches, flag) == Some(true);
        let is_served = |flag: &str| self.served.is_some() && text(matches, flag) == self.served;
        let is_given = |flag: &&&str| matches.contains_id(flag) && !is_served(flag);
        let given = self.lists.iter().chain(self.values).filter(is_given);
        self.switches.iter().filter(is_on).chain(given).next().copied()
    }
}

/// Skips each of the features that the flags ask for. `name_of` says how the user wrote a flag.
pub fn skip(
    features: &[Feature],
    matches: &ArgMatches,
    name_of: impl Fn(&str) -> String,
    request: &mut Request,
) {
    for feature in features {
        if let Some(flag) = feature.first_flag_in(matches) {
            request.skipped.push(format!("{} is not supported: {}", name_of(flag), feature.reason));
            request.has_skipped_data |= feature.collects;
        }
    }
}

/// Returns a flag as it is written on the command line.
pub fn as_flag(long: &str) -> String {
    format!("--{long}")
}
