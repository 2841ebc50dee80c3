//! Draws a table, with a bar for each row.

use super::{legend, portion};
use crate::table::{ReportTable, TableRow};
use crate::text::indentation;
use maud::{Markup, html};
use rocprof_analysis::answers::sum;

fn length(line: &TableRow) -> u64 {
    sum(line.bar.iter().map(|part| part.1))
}

fn row(line: &TableRow, longest: u64) -> Markup {
    let (indents, depth) = indentation(line.depth);
    html! {
        tr {
            th scope="row" style=[(indents > 0).then(|| format!("padding-left:{indents}em"))] {
                span.name { (depth) (line.name) }
                @if let Some(detail) = &line.detail { small { (detail) } }
            }
            @if longest > 0 {
                td.bar { div {
                    @for &(color, nanos) in line.bar.iter().filter(|part| part.1 > 0) {
                        i class=(color.class()) style={ "width:" (portion(nanos, longest)) } {}
                    }
                } }
            }
            @for cell in &line.cells { td data-value=(cell.value()) { (cell.to_string()) } }
        }
    }
}

pub(super) fn section(table: &ReportTable, index: usize) -> Markup {
    let longest = table.lines.iter().map(length).max().unwrap_or(0);
    html! {
        section id={ "table-" (index) } {
            h2 { (table.heading()) }
            @if !table.help.is_empty() { p.help { (table.help) } }
            @if !table.legend.is_empty() { (legend(table.legend)) }
            div.scroll { table.sortable[!table.is_tree] {
                thead { tr {
                    td {}
                    @if longest > 0 { td.bar {} }
                    @for column in &table.columns { th scope="col" { (column) } }
                } }
                tbody { @for line in &table.lines { (row(line, longest)) } }
            } }
        }
    }
}
