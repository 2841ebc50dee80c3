//! Draws each counted kernel's arithmetic against its intensity, under the GPU's peaks.

use crate::table::Cell;
use maud::{Markup, html};
use rocprof_analysis::answers::{Answers, Peaks, Rates};
use rocprof_trace::text::printable;

/// The edges of the plot in the picture, which is 900 by 400.
const ACROSS: [f64; 2] = [100.0, 880.0];
const UPWARD: [f64; 2] = [360.0, 15.0];

/// A logarithmic axis, from one power of ten to another.
struct Axis {
    powers: [i32; 2],
    pixels: [f64; 2],
}

impl Axis {
    fn around(values: impl Iterator<Item = f64>, pixels: [f64; 2]) -> Self {
        let widen = |[least, most]: [f64; 2], power: f64| [least.min(power), most.max(power)];
        let [least, most] = values.map(f64::log10).fold([f64::MAX, f64::MIN], widen);
        Self { powers: [(least - 0.2).floor() as i32, (most + 0.2).ceil() as i32], pixels }
    }

    fn at(&self, value: f64) -> f64 {
        let ([low, high], [from, to]) = (self.powers.map(f64::from), self.pixels);
        (from + (to - from) * (value.log10() - low) / (high - low)).round()
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.powers[0]..=self.powers[1]).map(|power| 10f64.powi(power))
    }
}

/// Returns the peaks of the precisions that the kernels use. Equal peaks share a line.
fn roofs(peaks: &Peaks, kernels: &[(&str, &Rates, [f64; 2])]) -> Vec<(String, f64)> {
    let is_used = |name: &String| {
        kernels
            .iter()
            .any(|(_, rates, _)| rates.precisions.get(name).is_some_and(|&flops| flops > 0.0))
    };
    let mut used: Vec<_> = peaks.ceilings.iter().filter(|it| is_used(&it.precision)).collect();
    used.sort_by(|one, other| one.flops_per_second.total_cmp(&other.flops_per_second));
    let equal = used.chunk_by(|one, next| one.flops_per_second == next.flops_per_second);
    equal
        .map(|same| {
            (
                Vec::from_iter(same.iter().map(|it| &*it.precision)).join(", "),
                same[0].flops_per_second,
            )
        })
        .collect()
}

/// Returns the section, or `None` unless some kernel has both its traffic and its arithmetic.
pub(super) fn section(answers: &Answers) -> Option<Markup> {
    let counters = answers.counters.as_ref()?;
    let peaks = counters.peaks.as_ref()?;
    let kernels = Vec::from_iter(counters.kernels.rows.iter().filter_map(|kernel| {
        let rates = kernel.rates.as_ref()?;
        let point = [rates.flops_per_byte?, rates.flops_per_second?];
        point.iter().all(|value| value.is_normal() && *value > 0.0).then_some((
            &*kernel.name,
            rates,
            point,
        ))
    }));
    let (roofs, bandwidth) = (roofs(peaks, &kernels), peaks.bytes_per_second);
    let highest = roofs.last()?.1;
    let corners = roofs.iter().map(|&(_, flops)| [flops / bandwidth, flops]);
    let points: Vec<_> = kernels.iter().map(|kernel| kernel.2).chain(corners).collect();
    let x = Axis::around(points.iter().map(|point| point[0]).chain([1.0]), ACROSS);
    let least_intensity = x.ticks().next()?;
    let y = Axis::around(
        points.iter().map(|point| point[1]).chain([least_intensity * bandwidth]),
        UPWARD,
    );
    Some(html! {
        section #roofline {
            h2 { "Roofline" }
            p.help {
                "A kernel under the slope is limited by the " (Cell::BytesPerSecond(bandwidth).to_string()) " of this "
                (printable(&peaks.architecture, 40)) "'s memory, and one under a flat line by arithmetic. "
                "A kernel far below its line waits for something else, such as latency."
            }
            svg viewBox="0 0 900 400" role="img" aria-label="FLOP/s against FLOP per byte" {
                @for tick in x.ticks() {
                    line.grid x1=(x.at(tick)) x2=(x.at(tick)) y1=(UPWARD[0]) y2=(UPWARD[1]) {}
                    text x=(x.at(tick)) y=(UPWARD[0] + 16.0) text-anchor="middle" { (format!("{tick:.*}", (-tick.log10()).round().max(0.0) as usize)) }
                }
                @for tick in y.ticks() {
                    line.grid x1=(ACROSS[0]) x2=(ACROSS[1]) y1=(y.at(tick)) y2=(y.at(tick)) {}
                    text x=(ACROSS[0] - 6.0) y=(y.at(tick) + 4.0) text-anchor="end" { (Cell::Flops(tick).to_string()) "FLOP/s" }
                }
                text x=(ACROSS[0].midpoint(ACROSS[1])) y="396" text-anchor="middle" { "FLOP for each byte to or from memory" }
                line.roof x1=(ACROSS[0]) y1=(y.at(least_intensity * bandwidth)) x2=(x.at(highest / bandwidth)) y2=(y.at(highest)) {}
                @for (precisions, flops) in &roofs {
                    line.roof x1=(x.at(flops / bandwidth)) x2=(ACROSS[1]) y1=(y.at(*flops)) y2=(y.at(*flops)) {}
                    text x=(ACROSS[1] - 4.0) y=(y.at(*flops) - 3.0) text-anchor="end" { (precisions) }
                }
                @for (number, (name, _, [intensity, flops])) in (1..).zip(&kernels) {
                    g {
                        title { (printable(name, 200)) ": " (Cell::Flops(*flops).to_string()) "FLOP/s at " (Cell::Value(*intensity).to_string()) " FLOP/B" }
                        circle.kernel cx=(x.at(*intensity)) cy=(y.at(*flops)) r="9" {}
                        text.number x=(x.at(*intensity)) y=(y.at(*flops) + 4.0) text-anchor="middle" { (number) }
                    }
                }
            }
            ol { @for (name, ..) in &kernels { li { (printable(name, 200)) } } }
        }
    })
}
