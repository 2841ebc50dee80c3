//! Inserts one process's rows. Every value is bound, so none is ever read as SQL.

use super::schema;
use crate::Error;
use rocprof_record::TextId;
use rusqlite::types::Assign;
use rusqlite::{Connection, Statement, ToSql, ffi};
use rustc_hash::FxHashMap;
use std::io;

/// The most strings that are remembered, after which one may get a second row. A program may never
/// repeat a range's text.
const MAX_KNOWN_STRINGS: usize = 1 << 18;
/// Rows are inserted in batches, since starting and ending a statement costs SQLite more than a row
/// does.
const ROWS_PER_STATEMENT: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Null,
    Number(u64),
    Real(f64),
    Text(&'a str),
}

impl From<Option<u64>> for Cell<'_> {
    fn from(number: Option<u64>) -> Self {
        number.map_or(Self::Null, Self::Number)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Write(io::Error::other(error))
    }
}

/// A cell that waits for its statement, with its text in [`TableBatch::texts`].
#[derive(Clone, Copy)]
enum Held {
    Null,
    Number(u64),
    Real(f64),
    Text { start: usize, end: usize },
}

/// Holds the rows that wait to be inserted into one table.
struct TableBatch<'a> {
    name: &'static str,
    /// The SQL before the rows, and the SQL of one row.
    sql: [String; 2],
    width: usize,
    last_id: u64,
    cells: Vec<Held>,
    texts: String,
    /// The prepared statement, with the number of rows that it inserts.
    statement: Option<(usize, Statement<'a>)>,
}

impl<'a> TableBatch<'a> {
    fn hold(&mut self, cell: Cell) {
        self.cells.push(match cell {
            Cell::Null => Held::Null,
            Cell::Number(number) => Held::Number(number),
            Cell::Real(number) => Held::Real(number),
            Cell::Text(text) => {
                let start = self.texts.len();
                self.texts += text;
                Held::Text { start, end: self.texts.len() }
            }
        });
    }

    fn flush(&mut self, connection: &'a Connection) -> rusqlite::Result<()> {
        let rows @ 1.. = self.cells.len() / self.width else { return Ok(()) };
        let statement = match &mut self.statement {
            Some((count, statement)) if *count == rows => statement,
            other => {
                let [head, row] = &self.sql;
                let sql = format!("{head} {}", vec![&**row; rows].join(", "));
                &mut other.insert((rows, connection.prepare(&sql)?)).1
            }
        };
        for (index, cell) in (1usize..).zip(self.cells.drain(..)) {
            statement.raw_bind_parameter(index, Bound(cell, &self.texts))?;
        }
        statement.raw_execute()?;
        self.texts.clear();
        Ok(())
    }
}

/// A cell with its table's texts, which SQLite then need not copy.
struct Bound<'a>(Held, &'a str);

impl ToSql for Bound<'_> {
    #[inline]
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        match self.0 {
            Held::Null => place.assign_null(),
            Held::Number(number) => place.assign_int(number as i64),
            Held::Real(number) => place.assign_real(number),
            // SAFETY: `TableBatch::flush` keeps the texts until the statement has run, and binds all
            // its parameters anew before it runs again.
            Held::Text { start, end } => unsafe {
                place.assign_text(&self.1[start..end], ffi::SQLITE_STATIC())
            },
        }
    }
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
    tables: Vec<TableBatch<'a>>,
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
        let table = TableBatch {
            name,
            // A definition may be in the trace twice.
            sql: [
                format!("INSERT OR IGNORE INTO {real_name} ({names}) VALUES"),
                format!("({values})"),
            ],
            width: cells.len(),
            last_id: self.connection.query_row(&last, [], |row| row.get::<_, i64>(0))? as u64,
            cells: Vec::new(),
            texts: String::new(),
            statement: None,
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
        for &(_, cell) in cells.iter() {
            table.hold(cell);
        }
        if table.cells.len() == ROWS_PER_STATEMENT * table.width {
            table.flush(self.connection)?;
        }
        table.last_id += 1;
        Ok(table.last_id)
    }

    pub(super) fn finish(mut self) -> rusqlite::Result<()> {
        self.tables.iter_mut().try_for_each(|table| table.flush(self.connection))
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
