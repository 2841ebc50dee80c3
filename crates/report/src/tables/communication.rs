//! Builds the tables of MPI's and RCCL's communication.

use super::{ReportTables, qualified};
use crate::table::Cell::{self, Bytes, BytesPerSecond, Count, Empty, Time};
use crate::table::{BarColor, ReportTable, TableRow};
use rocprof_analysis::answers::{
    CollectiveRow, Communication, ExtraWork, LateRank, Library, MessageRow, SampledTime,
};
use rocprof_trace::text::{bytes, counted, printable, time};

const LEGEND: &[(BarColor, &str)] =
    &[(BarColor::Copy, "transfer"), (BarColor::Wait, "waiting for other ranks")];

/// Names a row, with its smallest size if its sizes differ. The largest has a column.
fn row_name(library: Library, operation: &str, [min_bytes, max_bytes]: [u64; 2]) -> String {
    let name = format!("{} {operation}", library.label());
    if min_bytes == max_bytes {
        name
    } else {
        format!("{name}, from {}", bytes(min_bytes as f64, 2))
    }
}

fn bar(time_ns: u64, waiting_ns: Option<u64>) -> Vec<(BarColor, u64)> {
    match waiting_ns {
        Some(waiting) => {
            vec![(BarColor::Copy, time_ns.saturating_sub(waiting)), (BarColor::Wait, waiting)]
        }
        None => vec![(BarColor::Idle, time_ns)],
    }
}

impl ReportTables<'_> {
    pub(super) fn communication(self, communication: &Communication) -> [ReportTable; 4] {
        let late_ranks = self.late_ranks(communication);
        [self.split(communication), late_ranks, collectives(communication), messages(communication)]
    }

    fn split(self, communication: &Communication) -> ReportTable {
        let Communication { ranks, times, exposed_ns, .. } = *communication;
        let exposed_ns = exposed_ns.filter(|_| !self.answers.gpus.is_empty());
        let parts = [
            ("all", 0, BarColor::Call, Some(times.time_ns)),
            ("transfer", 1, BarColor::Copy, Some(times.transfer_ns)),
            ("waiting for other ranks", 1, BarColor::Wait, Some(times.waiting_ns)),
            (
                "unfinished, or not traced on all ranks",
                1,
                BarColor::Idle,
                Some(times.unsplit_ns).filter(|&it| it > 0),
            ),
            ("that no kernel overlaps", 0, BarColor::Starved, exposed_ns),
        ];
        let line = |(name, depth, color, nanos): (&str, _, _, Option<u64>)| {
            Some(TableRow {
                cells: vec![Time(nanos? / ranks.max(1)), Cell::share(nanos?, times.time_ns)],
                name: name.to_owned(),
                depth,
                bar: vec![(color, nanos?)],
                ..TableRow::default()
            })
        };
        ReportTable {
            title: format!("communication, as the mean of {}", counted(ranks, "rank")),
            help: "The time in MPI's calls and RCCL's kernels, whether other work overlaps it or not.",
            columns: vec!["time", "share"],
            lines: parts.into_iter().filter_map(line).collect(),
            is_tree: true,
            ..ReportTable::default()
        }
    }

    fn late_ranks(self, Communication { late_ranks, .. }: &Communication) -> ReportTable {
        let cut = |text: &str| printable(text, self.layout.name_chars);
        let extra = |work: &ExtraWork| {
            format!("{} more in {}", time(work.time_ns), cut(&qualified(work.section, &work.name)))
        };
        let line = |late: &LateRank| {
            let host = &self.answers.processes[late.process].host;
            let gpu = late.gpu.as_ref().map_or(String::new(), |gpu| format!("{gpu} of "));
            let sampled =
                |it: &SampledTime| format!("{} more {}", time(it.time_ns), it.describe(cut));
            let recorded = late.meanwhile.iter().flatten().map(extra);
            let meanwhile = Vec::from_iter(recorded.chain(late.sampled.iter().map(sampled)));
            TableRow {
                cells: vec![Time(late.delay_ns), Time(late.lost_ns), Count(late.last_in)],
                name: cut(&format!("rank {} on {gpu}{host}", late.rank)),
                detail: (!meanwhile.is_empty()).then(|| meanwhile.join("; ")),
                bar: vec![(BarColor::Wait, late.lost_ns)],
                ..TableRow::default()
            }
        };
        ReportTable {
            title: "late ranks".into(),
            help: "How long others waited for each rank: each of them on average, and all together. \
                   The last column counts the collectives to which it came last.",
            columns: vec!["late by", "all lost", "last in"],
            lines: late_ranks.rows.iter().map(line).collect(),
            of: late_ranks.of,
            ..ReportTable::default()
        }
    }
}

fn collectives(Communication { collectives, .. }: &Communication) -> ReportTable {
    let line = |row: &CollectiveRow| {
        let name = row_name(row.library, row.operation, [row.min_bytes, row.max_bytes]);
        TableRow {
            cells: vec![
                Count(row.count),
                Count(row.ranks),
                Bytes(row.max_bytes),
                Time(row.time_ns),
                Cell::time(row.waiting_ns),
                Time(row.shortest_ns / row.count.max(1)),
                row.bus_bytes_per_second.map_or(Empty, BytesPerSecond),
            ],
            name: if row.is_complete { name } else { format!("{name}, not traced on all ranks") },
            bar: bar(row.time_ns, row.waiting_ns),
            ..TableRow::default()
        }
    };
    ReportTable {
        title: "collectives".into(),
        help: "The total and the waiting are summed over the ranks. The time of each, and the bus \
               bandwidth, are those of the rank that came last and so did not wait.",
        legend: LEGEND,
        columns: vec!["count", "ranks", "size", "total", "waiting", "each", "bus bw"],
        lines: collectives.rows.iter().map(line).collect(),
        of: collectives.of,
        ..ReportTable::default()
    }
}

fn messages(Communication { messages, .. }: &Communication) -> ReportTable {
    let line = |row: &MessageRow| TableRow {
        cells: vec![
            Count(row.count),
            Bytes(row.max_bytes),
            Time(row.time_ns),
            Time(row.waiting_ns),
        ],
        name: row_name(row.library, row.operation, [row.min_bytes, row.max_bytes]),
        bar: bar(row.time_ns, Some(row.waiting_ns)),
        ..TableRow::default()
    };
    ReportTable {
        title: "messages".into(),
        help: "Summed over the ranks. Waiting is the time beyond that of the quickest message of the size.",
        legend: LEGEND,
        columns: vec!["count", "size", "total", "waiting"],
        lines: messages.rows.iter().map(line).collect(),
        of: messages.of,
        ..ReportTable::default()
    }
}
