//! Draws each rank's share of time in communication, as a heat map of rank against time.

use maud::{Markup, html};
use rocprof_analysis::answers::{Answers, HeatRow};
use rocprof_trace::text::time;
use std::fmt::Write;

/// With more ranks, neighbours share a row, which shows the one that communicated least.
const MAX_ROWS: usize = 128;
const MAX_LABELS: usize = 16;
const ROW_PIXELS: usize = 20;
const MAX_PIXELS: usize = 384;
/// The number of shades, besides that of no communication.
const SHADES: u8 = 10;
const AXIS_MARKS: u64 = 5;

fn shade(percent: Option<u8>) -> Option<u8> {
    percent.map(|percent| (percent + 50 / SHADES) / (100 / SHADES))
}

fn opacity(shade: u8) -> String {
    format!("{:.2}", 0.06 + 0.94 * f64::from(shade) / f64::from(SHADES))
}

/// Returns the outline of the cells of each shade. Equal neighbours in a row are one rectangle.
fn outlines(rows: &[&HeatRow]) -> Vec<String> {
    let mut outlines = vec![String::new(); usize::from(SHADES) + 1];
    for (y, row) in rows.iter().enumerate() {
        let mut x = 0;
        for same in row.percents.chunk_by(|&one, &next| shade(one) == shade(next)) {
            let (outline, width) = (shade(same[0]).map(usize::from), same.len());
            if let Some(outline) = outline.and_then(|shade| outlines.get_mut(shade)) {
                _ = write!(outline, "M{x} {y}h{width}v1h-{width}z");
            }
            x += width;
        }
    }
    outlines
}

/// Returns the section, unless fewer than two ranks communicated.
pub(super) fn section(answers: &Answers) -> Option<Markup> {
    let map = &answers.communication.as_ref().filter(|it| it.ranks > 1)?.heat_map;
    let neighbours = map.rows.len().div_ceil(MAX_ROWS);
    let least = map.rows.chunks(neighbours).map(|some| some.iter().min_by_key(|row| row.time_ns));
    let rows: Vec<&HeatRow> = least.flatten().collect();
    let (steps, pixels) = (rows[0].percents.len(), MAX_PIXELS.min(ROW_PIXELS * rows.len()));
    let labelled = rows.iter().enumerate().step_by(rows.len().div_ceil(MAX_LABELS));
    Some(html! {
        section #heat-map {
            h2 { "Communication by rank and time" }
            p.help {
                "The share of each moment that a rank spent in MPI or RCCL. A rank that the others \
                 wait for is a pale row among strong ones. Blank time was not recorded."
                @if neighbours > 1 {
                    " Each row stands for " (neighbours) " ranks, and shows the one with the least."
                }
            }
            p.legend {
                @for shade in [0, SHADES / 2, SHADES] {
                    span { i.wait style={ "opacity:" (opacity(shade)) } {} (shade * (100 / SHADES)) "%" }
                }
            }
            div.heat {
                span {}
                div.axis {
                    @for mark in 0..AXIS_MARKS {
                        span style={ "left:" (super::portion(mark, AXIS_MARKS)) } {
                            (time(map.start_ns.saturating_add(map.length_ns / AXIS_MARKS * mark)))
                        }
                    }
                }
                div.ranks {
                    @for (y, row) in labelled {
                        span.label style={ "top:" (super::portion(y as u64, rows.len() as u64)) } { "rank " (row.rank) }
                    }
                }
                svg height=(pixels) viewBox={ "0 0 " (steps) " " (rows.len()) } preserveAspectRatio="none"
                    role="img" aria-label="each rank's share of time in communication" {
                    @for (shade, outline) in (0..).zip(outlines(&rows)) {
                        @if !outline.is_empty() { path.wait d=(outline) fill-opacity=(opacity(shade)) {} }
                    }
                    @for (y, row) in rows.iter().enumerate() {
                        rect y=(y) width=(steps) height="1" {
                            title { "rank " (row.rank) ": " (time(row.time_ns)) " in communication" }
                        }
                    }
                }
            }
        }
    })
}
