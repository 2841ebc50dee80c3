//! The crate as its users call it.

mod arithmetic;
mod files;
mod hostile_input;
mod passes;
mod requests;

use rocprof_counters::{
    ByZero, Coordinates, Group, HardwareCounter, InputLocation, PassPlan, Request,
};
use rocprof_settings::Variables;
use std::ffi::OsString;

/// With no ROCm, whatever the machine has.
fn variables(pairs: &[(&str, &str)]) -> impl Variables + use<> {
    let all = pairs.iter().chain(&[("ROCM_PATH", "/nonexistent")]);
    let all: Vec<(String, OsString)> = all.map(|pair| (pair.0.into(), pair.1.into())).collect();
    move |name: &str| all.iter().find(|pair| pair.0 == name).map(|pair| pair.1.clone())
}

fn plan(counters: &str, architectures: &[&str], pairs: &[(&str, &str)]) -> PassPlan {
    let gpus: Vec<_> =
        architectures.iter().map(|name| rocprof_counters::Gpu::typical(name)).collect();
    PassPlan::new(
        &Request::lists(counters, &InputLocation::new("--pmc")).unwrap(),
        &gpus,
        &variables(pairs),
    )
}

fn only_group(mut plan: PassPlan) -> Group {
    assert_eq!((&plan.errors[..], plan.passes.len()), (&[][..], 1));
    plan.passes.remove(0).remove(0).unwrap()
}

fn raw(group: &Group, sample: impl Fn(&HardwareCounter, Coordinates) -> u64) -> Vec<u64> {
    let samples = |counter| {
        HardwareCounter::clone(counter)
            .shape
            .places()
            .map(|place| sample(counter, place))
            .collect::<Vec<_>>()
    };
    group.counters.iter().flat_map(samples).collect()
}

fn totals(group: &Group, raw: &[u64], by_zero: ByZero) -> Vec<Option<f64>> {
    let mut evaluator = group.evaluator().unwrap();
    evaluator.evaluate(raw, None, by_zero);
    evaluator.totals().collect()
}

/// A `counter_defs.yaml` of metrics for gfx90a. The expression of the first is on line 7, and each
/// takes four lines.
fn yaml(metrics: &[(&str, &str)]) -> String {
    let entry = |(name, expression): &(&str, &str)| {
        format!(
            "  - name: {name}\n    definitions:\n    - architectures: [gfx90a]\n      expression: {expression}\n"
        )
    };
    "rocprofiler-sdk:\n  counters-schema-version: 1\n  counters:\n".to_owned()
        + &metrics.iter().map(entry).collect::<String>()
}

fn plan_with(counters: &str, metrics: &[(&str, &str)]) -> PassPlan {
    plan(counters, &["gfx90a"], &[("ROCPROF_EXTRA_COUNTERS_CONTENTS", &yaml(metrics))])
}
