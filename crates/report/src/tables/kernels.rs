//! Builds the tables of kernels' resources and of graphs.

use super::ReportTables;
use crate::table::Cell::{self, Bytes, Count, Empty, Share, Sizes, Time, Word};
use crate::table::{BarColor, ReportTable, TableRow, namer};
use rocprof_analysis::answers::{Graph, KernelResources, sum};
use rocprof_trace::text::printable;

impl ReportTables<'_> {
    pub(super) fn kernel_resources(self) -> ReportTable {
        let (kernels, mut name) = (&self.answers.kernel_resources, namer(self.layout.name_chars));
        let line = |kernel: &KernelResources| {
            let occupancy = kernel.occupancy.as_ref();
            let [vector, accumulation, scalar] =
                [kernel.vgprs, kernel.agprs, kernel.sgprs].map(|count| count.map_or(Empty, Count));
            TableRow {
                cells: vec![
                    Sizes(kernel.grid),
                    Sizes(kernel.workgroup),
                    vector,
                    accumulation,
                    scalar,
                    Bytes(kernel.lds_bytes),
                    Bytes(kernel.scratch_bytes),
                    occupancy.map_or(Empty, |occupancy| Share(occupancy.share)),
                    occupancy.and_then(|occupancy| occupancy.limited_by).map_or(Empty, Word),
                ],
                name: name(&kernel.name) + if kernel.varies { " (shape varies)" } else { "" },
                ..TableRow::default()
            }
        };
        ReportTable {
            title: "kernel resources, in the longest dispatch".into(),
            help: "The grid and the workgroup are in work-items. The occupancy is the greatest share of \
                   the GPU's wave slots that the dispatch can fill, and the limit is what sets it.",
            columns: vec![
                "grid",
                "workgroup",
                "VGPRs",
                "AGPRs",
                "SGPRs",
                "LDS",
                "scratch",
                "occupancy",
                "limit",
            ],
            lines: kernels.rows.iter().map(line).collect(),
            of: kernels.of,
            ..ReportTable::default()
        }
    }

    pub(super) fn graphs(self) -> ReportTable {
        let line = |graph: &Graph| {
            let each = |total: u64| total.checked_div(graph.launches?);
            let name =
                graph.graph.map_or("other graphs".to_owned(), |number| format!("graph {number}"));
            let longest =
                graph.longest_kernel.as_ref().map(|name| printable(name, self.layout.name_chars));
            TableRow {
                cells: vec![
                    graph.launches.map_or(Empty, Count),
                    each(sum([graph.kernels, graph.copies])).map_or(Empty, Count),
                    Time(graph.kernels_ns),
                    Time(graph.copies_ns),
                    Cell::time(each(sum([graph.kernels_ns, graph.copies_ns]))),
                ],
                name: self.gpu_name(graph.process, &name),
                detail: longest.map(|name| format!("longest kernel: {name}")),
                bar: vec![(BarColor::Kernel, graph.kernels_ns), (BarColor::Copy, graph.copies_ns)],
                ..TableRow::default()
            }
        };
        ReportTable {
            title: "graphs".into(),
            help: "Nodes are the kernels and copies of one launch. Work that overlaps is summed.",
            legend: &[(BarColor::Kernel, "kernels"), (BarColor::Copy, "copies")],
            columns: vec!["launches", "nodes", "kernels", "copies", "per launch"],
            lines: self.answers.graphs.rows.iter().map(line).collect(),
            of: self.answers.graphs.of,
            ..ReportTable::default()
        }
    }
}
