//! Draws a flame graph, with the outermost callers at the top.

use crate::table::Cell;
use maud::{Markup, html};
use rocprof_analysis::{BoxKind, FlameGraph};
use rocprof_trace::text::{printable, time};

/// The most boxes that are drawn. They take at most a few megabytes of the page.
const MAX_BOXES: usize = 4000;
const LABEL_CHARS: usize = 160;

fn class(kind: BoxKind) -> &'static str {
    match kind {
        BoxKind::Own => "own",
        BoxKind::Library => "idle",
        BoxKind::Operator => "overlap",
        BoxKind::Kernel => "kernel",
        BoxKind::Copy => "copy",
    }
}

/// Returns the section with that `id`. `help` says what the width of a box stands for.
pub(super) fn section(id: &str, title: &str, help: &str, graph: &FlameGraph) -> Markup {
    let (boxes, total) = (graph.boxes(MAX_BOXES), graph.total_ns());
    let levels = boxes.iter().map(|it| it.depth + 2).max().unwrap_or(1);
    let share = |nanos: u64| format!("{:.7}", nanos as f64 / total.max(1) as f64);
    let meanings = [
        (BoxKind::Own, "your code"),
        (BoxKind::Library, "library"),
        (BoxKind::Operator, "operator"),
        (BoxKind::Kernel, "kernel"),
        (BoxKind::Copy, "copy"),
    ];
    let used = meanings.into_iter().filter(|(kind, _)| boxes.iter().any(|it| it.kind == *kind));
    html! {
        section id=(id) {
            h2 { (title) }
            p.help { (help) " Click a box to zoom in, and the top one to zoom out." }
            p.legend { @for (kind, meaning) in used { span { i class=(class(kind)) {} (meaning) } } }
            div.flame { div style={ "--levels:" (levels) } {
                span.call style="--start:0;--width:1;--level:0" { "all: " (time(total)) }
                @for it in &boxes {
                    @let label = printable(it.label, LABEL_CHARS);
                    span class=(class(it.kind))
                        style={ "--start:" (share(it.start_ns)) ";--width:" (share(it.time_ns)) ";--level:" (it.depth + 1) }
                        title={ (time(it.time_ns)) ", " (Cell::share(it.time_ns, total).to_string()) ": " (label) } { (label) }
                }
            } }
        }
    }
}
