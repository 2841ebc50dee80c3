//! Computes a kernel's traffic to memory and its arithmetic for each second, beside the GPU's peaks.

use super::GpuModel;
use crate::answers::{Ceiling, Peaks, Rates};
use rocprof_counter_values::roofline::{Precision, TRAFFIC};

/// Returns a kernel's rates, or `None` if its counters give none. `mean` looks up a counter's mean
/// over the dispatches, and `nanos` is their mean duration.
pub(crate) fn rates(
    mean: impl Fn(&str) -> Option<f64>,
    nanos: f64,
    gpu: Option<&GpuModel>,
) -> Option<Rates> {
    let kibibytes: Option<f64> =
        TRAFFIC.iter().map(|names| names.iter().find_map(|name| mean(name))).sum();
    let bytes = kibibytes.map(|kibibytes| 1024.0 * kibibytes);
    let operations = |precision: Precision| {
        let terms = precision.terms().into_iter();
        let counts = terms.map(|term| {
            Some(mean(&term.counter).or((!term.is_required).then_some(0.0))? * term.operations)
        });
        Some((precision, counts.sum::<Option<f64>>()?))
    };
    let counted: Vec<_> = Precision::ALL.into_iter().filter_map(operations).collect();
    let flops = counted.iter().map(|(_, flops)| *flops).reduce(|all, flops| all + flops);
    // The peak of a mix of precisions is the rate at which each would take its own least time.
    let least_seconds =
        |&(precision, flops): &(Precision, f64)| Some(flops / gpu?.peak_flops(precision)?);
    let least_seconds: Option<f64> =
        counted.iter().filter(|(_, flops)| *flops > 0.0).map(least_seconds).sum();
    let ratio =
        |part: Option<f64>, whole: Option<f64>| Some(part? / whole.filter(|&whole| whole > 0.0)?);
    let seconds = Some(nanos / 1e9);
    (bytes.is_some() || flops.is_some()).then(|| Rates {
        bytes_per_second: ratio(bytes, seconds),
        peak_bytes_per_second: gpu.and_then(GpuModel::peak_bytes_per_second),
        flops_per_second: ratio(flops, seconds),
        peak_flops_per_second: ratio(flops, least_seconds),
        flops_per_byte: ratio(flops, bytes),
        precisions: counted.iter().map(|&(precision, flops)| (precision.name(), flops)).collect(),
    })
}

/// Returns the roofs of a GPU's roofline, if they are known.
pub(crate) fn peaks(gpu: &GpuModel) -> Option<Peaks> {
    let ceiling = |precision: Precision| {
        Some(Ceiling { precision: precision.name(), flops_per_second: gpu.peak_flops(precision)? })
    };
    Some(Peaks {
        architecture: gpu.architecture.clone(),
        bytes_per_second: gpu.peak_bytes_per_second()?,
        ceilings: Precision::ALL.into_iter().filter_map(ceiling).collect(),
    })
}
