//! Builds the table of one section, with a row for each name.

use super::{ReportTables, TIMES, cells_of};
use crate::table::Cell::{Bytes, BytesPerSecond, Empty, Share};
use crate::table::{BarColor, ReportTable, TableRow, namer};
use rocprof_analysis::Section;
use rocprof_analysis::answers::{Listing, Row};

impl ReportTables<'_> {
    pub(super) fn listing(self, section: Section, listing: &Listing) -> ReportTable {
        let (title, color, help) = match section {
            Section::Kernels => ("kernels", BarColor::Kernel, "Time on the GPU."),
            Section::Copies => {
                ("copies", BarColor::Copy, "The bandwidth is that while a copy ran.")
            }
            Section::Ranges => {
                ("ranges by name", BarColor::Range, "Host time from the push to the pop.")
            }
            Section::ProcessRanges => (section.heading(), BarColor::Range, ""),
            Section::Targets | Section::Regions | Section::Constructs => {
                (section.heading(), BarColor::Work, "")
            }
            _ => (section.heading(), BarColor::Call, ""),
        };
        let has_bytes = listing.top.rows.iter().any(|row| row.transfer.is_some());
        let mut columns = TIMES[..if section == Section::Marks { 1 } else { TIMES.len() }].to_vec();
        columns.extend(["bytes", "bandwidth"].into_iter().filter(|_| has_bytes));
        columns.extend((section == Section::Kernels).then_some("share"));
        let mut name = namer(self.layout.name_chars);
        let line = |row: &Row| {
            let mut cells = cells_of(&row.times);
            cells.extend(row.share.map(Share));
            cells.extend(row.transfer.map_or([Empty; 2], |transfer| {
                [Bytes(transfer.bytes), BytesPerSecond(transfer.bytes_per_second)]
            }));
            cells.truncate(columns.len());
            let bar = vec![(color, row.times.total_ns)];
            TableRow { cells, name: name(&row.name), bar, ..TableRow::default() }
        };
        let lines = listing.top.rows.iter().map(line).collect();
        ReportTable {
            title: title.into(),
            help,
            columns,
            lines,
            of: listing.top.of,
            ..ReportTable::default()
        }
    }
}
