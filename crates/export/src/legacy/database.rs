//! Writes the tables of `results.db` that have the events of the timeline.

use super::sections::{Place, Row};
use crate::syntax::sqlite::Batch;
use crate::syntax::sqlite::Cell::{Number, Text};
use rocprof_record::Kind;
use rusqlite::{Connection, Result};

const MARKER_COLUMNS: &str = "BeginNs,EndNs,pid,tid,Name,Index,__section,__lane";
const CALL_COLUMNS: &str = "BeginNs,EndNs,pid,tid,Name,args,Index,Data,__section,__lane,DurationNs";
const GPU_COLUMNS: &str = "BeginNs,EndNs,dev-id,queue-id,Name,pid,tid,roctx-range,stream-id,Index,\
    Data,__section,__lane,DurationNs";
const TEXT_COLUMNS: [&str; 5] = ["Name", "KernelName", "args", "Data", "roctx-range"];

const TABLES: [(Kind, &str, &str); 5] = [
    (Kind::Marker, "rocTX", MARKER_COLUMNS),
    (Kind::Hsa, "HSA", CALL_COLUMNS),
    (Kind::Hip, "HIP", CALL_COLUMNS),
    (Kind::Copy, "COPY", GPU_COLUMNS),
    (Kind::Kernel, "OPS", GPU_COLUMNS),
];

/// Creates a table. SQLite keeps a fraction as it is, even in a column of integers.
pub(super) fn create_table<'a, 'n>(
    connection: &'a Connection,
    name: &str,
    columns: impl Iterator<Item = &'n str>,
) -> Result<Batch<'a>> {
    let declare = |column: &str| {
        let r#type = if TEXT_COLUMNS.contains(&column) { "TEXT" } else { "INTEGER" };
        format!(r#""{}" {type}"#, column.replace('"', r#""""#))
    };
    let columns: Vec<String> = columns.map(declare).collect();
    connection.execute_batch(&format!("CREATE TABLE {name} ({})", columns.join(", ")))?;
    let row = format!("({})", vec!["?"; columns.len()].join(", "));
    Ok(Batch::new(connection, format!("INSERT INTO {name} VALUES"), row, columns.len()))
}

pub(super) struct Database<'a>(Vec<(Kind, Batch<'a>)>);

impl<'a> Database<'a> {
    pub(super) fn new(connection: &'a Connection) -> Result<Self> {
        let create = |&(kind, name, columns): &(Kind, &str, &str)| {
            Ok((kind, create_table(connection, name, columns.split(','))?))
        };
        TABLES.iter().map(create).collect::<Result<_>>().map(Self)
    }

    /// Adds an event, unless it is of a kind that legacy rocprof does not have.
    pub(super) fn add(&mut self, row: &Row) -> Result<()> {
        let entry = row.entry;
        let Some((kind, table)) = self.0.iter_mut().find(|table| table.0 == entry.kind()) else {
            return Ok(());
        };
        let [begin, end, duration] = [entry.start.0, entry.end.0, entry.duration()].map(Number);
        let [pid, tid, index, section] =
            [row.pid, entry.tid(), entry.id(), row.section].map(Number);
        let (name, data) = (Text(row.name), Text(""));
        match row.place {
            Some(Place { gpu, queue, stream }) => {
                let (range, [gpu, queue, stream]) =
                    (entry.range(), [gpu, queue, stream].map(Number));
                // Work that is in no range has its own name in that column.
                let range = range.as_deref().map_or(name, Text);
                let first = [begin, end, gpu, queue, name, pid, tid, range, stream];
                table.push(first.into_iter().chain([index, data, section, stream, duration]))
            }
            None if *kind == Kind::Marker => {
                table.push([begin, end, pid, tid, name, index, section, tid])
            }
            None => {
                let arguments = Text(row.arguments);
                table.push([
                    begin, end, pid, tid, name, arguments, index, data, section, tid, duration,
                ])
            }
        }
    }

    pub(super) fn finish(self) -> Result<()> {
        self.0.into_iter().try_for_each(|(_, mut table)| table.flush())
    }
}
