//! Inserts one process's rows.

use super::schema;
use crate::syntax::sqlite::{Batch, Cell};
use rocprof_record::TextId;
use rusqlite::Connection;
use rustc_hash::FxHashMap;

/// The most strings that are remembered, after which one may get a second row. A program may never
/// repeat a range's text.
const MAX_KNOWN_STRINGS: usize = 1 << 18;

struct Table<'a> {
    name: &'static str,
    last_id: u64,
    batch: Batch<'a>,
}

/// The `nid` and the `pid` of every row that has those columns.
pub(super) struct Owner {
    pub(super) node: u64,
    pub(super) pid: u64,
}

/// Inserts the rows of one process, in batches.
pub(super) struct Rows<'a> {
    connection: &'a Connection,
    suffix: &'a str,
    guid: String,
    owner: Owner,
    /// The tables, newest first, since those of events are added last and searched for most.
    tables: Vec<Table<'a>>,
    strings: FxHashMap<TextId, u64>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        connection: &'a Connection,
        suffix: &'a str,
        guid: String,
        owner: Owner,
    ) -> Self {
        let (tables, strings) = Default::default();
        Self { connection, suffix, guid, owner, tables, strings }
    }

    #[cold]
    fn add_table(&mut self, name: &'static str, cells: &[(&str, Cell)]) -> rusqlite::Result<()> {
        let (mut names, mut values) = ("guid".to_owned(), format!("'{}'", self.guid));
        if schema::has_owner(name) {
            names += ", nid, pid";
            values += &format!(", {}, {}", self.owner.node, self.owner.pid);
        }
        names.extend(cells.iter().map(|(name, _)| format!(r#", "{name}""#)));
        values += &", ?".repeat(cells.len());
        let real_name = format!("rocpd_{name}{}", self.suffix);
        let last = format!("SELECT coalesce(max(rowid), 0) FROM {real_name}");
        // A definition may be in the trace twice.
        let head = format!("INSERT OR IGNORE INTO {real_name} ({names}) VALUES");
        let table = Table {
            name,
            last_id: self.connection.query_row(&last, [], |row| row.get::<_, i64>(0))? as u64,
            batch: Batch::new(self.connection, head, format!("({values})"), cells.len()),
        };
        self.tables.insert(0, table);
        Ok(())
    }

    /// Adds a row, and returns its `id` if the table numbers its rows. Every call for one table
    /// must give the same columns.
    pub(super) fn insert(
        &mut self,
        name: &'static str,
        cells: &[(&str, Cell)],
    ) -> rusqlite::Result<u64> {
        let index = match self.tables.iter().position(|table| table.name == name) {
            Some(index) => index,
            None => self.add_table(name, cells).map(|()| 0)?,
        };
        let table = &mut self.tables[index];
        table.batch.push(cells.iter().map(|&(_, cell)| cell))?;
        table.last_id += 1;
        Ok(table.last_id)
    }

    pub(super) fn finish(mut self) -> rusqlite::Result<()> {
        self.tables.iter_mut().try_for_each(|table| table.batch.flush())
    }

    /// Returns the `id` of a text in `rocpd_string`, and inserts it if it is new.
    pub(super) fn string(&mut self, text: &str) -> rusqlite::Result<u64> {
        let key = TextId::of(text.as_bytes());
        if let Some(&id) = self.strings.get(&key) {
            return Ok(id);
        }
        if self.strings.len() == MAX_KNOWN_STRINGS {
            self.strings.clear();
        }
        let id = self.insert("string", &[("string", Cell::Text(text))])?;
        self.strings.insert(key, id);
        Ok(id)
    }
}
