//! Draws the overview of the run, as lanes over one axis of time.

use super::{portion, process_name, ranks, tracks};
use crate::table::BarColor;
use maud::{Markup, html};
use rocprof_analysis::answers::Answers;
use rocprof_analysis::overview::{BINS, DrawnRange, LaneKind, LoadLane, Overview, ProcessOverview};
use rocprof_trace::text::{printable, time};
use std::fmt::Write;

const NAME_CHARS: usize = 80;
const HEIGHT: f64 = 100.0;
/// The least height of a bin that has any work, so that short work stays visible.
const LEAST_HEIGHT: f64 = 6.0;

fn label_and_color(sort: LaneKind) -> (&'static str, BarColor) {
    match sort {
        LaneKind::Kernels => ("kernels", BarColor::Kernel),
        LaneKind::Copies => ("copies", BarColor::Copy),
        LaneKind::Calls(api) => (api.info().heading, BarColor::Call),
        LaneKind::Regions => ("threads in regions", BarColor::Work),
        LaneKind::Barriers => ("in barriers", BarColor::Wait),
        LaneKind::Locks => ("waiting for locks", BarColor::Wait),
        LaneKind::Ranges => ("ranges", BarColor::Range),
    }
}

fn peak(lane: &LoadLane) -> f64 {
    lane.load.iter().copied().fold(1.0, f64::max)
}

/// Returns the load that fills a lane. OpenMP's lanes share one scale, so that the waits can be
/// compared with the whole.
fn full_load(lane: &LoadLane, strip: &ProcessOverview) -> f64 {
    let is_openmp = |lane: &&LoadLane| {
        matches!(lane.sort, LaneKind::Regions | LaneKind::Barriers | LaneKind::Locks)
    };
    match lane.sort {
        LaneKind::Kernels | LaneKind::Copies => 1.0,
        _ if is_openmp(&lane) => strip.lanes.iter().filter(is_openmp).map(peak).fold(1.0, f64::max),
        _ => peak(lane),
    }
}

fn outline(load: &[f64], full: f64) -> String {
    let height = |&load: &f64| {
        if load > 0.0 { (HEIGHT * load / full).clamp(LEAST_HEIGHT, HEIGHT).round() } else { 0.0 }
    };
    let heights: Vec<_> = load.iter().map(height).collect();
    let mut path = format!("M0 {HEIGHT}");
    for run in heights.chunk_by(|one, next| one == next) {
        let _ = write!(path, "V{}h{}", HEIGHT - run[0], run.len());
    }
    path + &format!("V{HEIGHT}z")
}

fn lane(
    lane: &LoadLane,
    strip: &ProcessOverview,
    answers: &Answers,
    overview: &Overview,
) -> Markup {
    let (what, color) = label_and_color(lane.sort);
    let gaps = answers.gaps.iter().filter(|gap| {
        lane.sort == LaneKind::Kernels
            && gap.process == strip.process
            && lane.gpu.as_ref() == Some(&gap.gpu)
            && gap.length_ns >= overview.length_ns / BINS as u64
    });
    html! {
        span.label { @if let Some(gpu) = &lane.gpu { (printable(gpu, 40)) " " } (what) }
        div.lane {
            @for gap in gaps {
                @let start = gap.start_ns.saturating_sub(overview.start_ns);
                i.gap style=(place(start, gap.length_ns, overview)) title={ "idle for " (time(gap.length_ns)) } {}
            }
            svg viewBox={ "0 0 " (BINS) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(what) {
                path class=(color.class()) d=(outline(&lane.load, full_load(lane, strip))) {}
            }
        }
    }
}

fn place(start: u64, length: u64, overview: &Overview) -> String {
    let [left, width] = [start, length].map(|nanos| portion(nanos, overview.length_ns));
    format!("left:{left};width:{width}")
}

/// Returns a hue that depends only on the name, so that a range has the same colour in every run.
fn hue(name: &str) -> u32 {
    name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 12 * 30
}

fn phases(phases: &[DrawnRange], overview: &Overview) -> Markup {
    let levels = phases.iter().map(|phase| phase.depth + 1).max().unwrap_or(0);
    html! {
        span.label { "ranges" }
        div.phases style={ "--levels:" (levels) } {
            @for phase in phases {
                @let (name, place) = (printable(&phase.name, NAME_CHARS), place(phase.start_ns, phase.length_ns, overview));
                span style={ (place) ";--level:" (phase.depth) ";--hue:" (hue(&name)) }
                    title={ (name) ": " (time(phase.length_ns)) } { (name) }
            }
        }
    }
}

/// Draws the axis, with about eight labels at round times.
fn axis(overview: &Overview) -> Markup {
    let Overview { start_ns, length_ns, .. } = *overview;
    let power = 10u64.pow((length_ns / 8).max(1).ilog10());
    let step = [1, 2, 5].map(|times| times * power).into_iter().find(|step| length_ns / step <= 10);
    let step = step.unwrap_or(10 * power);
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1_000, "us")];
    let (size, unit) = units.into_iter().find(|unit| step >= unit.0 / 10).unwrap_or((1, "ns"));
    let moments =
        (start_ns.div_ceil(step)..=start_ns.saturating_add(length_ns) / step).map(|n| n * step);
    html! {
        span.label {}
        div.axis {
            @for moment in moments {
                span style={ "left:" (portion(moment - start_ns, length_ns)) } { (moment as f64 / size as f64) " " (unit) }
            }
        }
    }
}

pub(super) fn section(answers: &Answers, overview: &Overview, tracks: &str) -> Markup {
    let has_several = answers.processes.len() > 1;
    html! {
        section #timeline {
            h2 { "Timeline" }
            p.help {
                "The height of a lane is how much of each moment that work fills. Hatching marks the longest GPU gaps."
                @if overview.strips.len() < answers.processes.len() {
                    " Lanes are drawn for the first processes and the one that ended last; "
                    code { "--rank" } " picks others."
                }
            }
            div.chart data-start=(overview.start_ns) data-length=(overview.length_ns) {
                (axis(overview))
                @if has_several { (ranks::chart(answers, overview)) }
                @for strip in &overview.strips {
                    @let process = &answers.processes[strip.process];
                    @if has_several { h3 { (process_name(process)) } }
                    @if !strip.phases.is_empty() { (phases(&strip.phases, overview)) }
                    @for each in &strip.lanes { (lane(each, strip, answers, overview)) }
                }
                output #cursor hidden {}
                i #selection {}
            }
            (tracks::frame(tracks))
        }
    }
}
