//! Fills a new SQLite database. Every value is bound, so none is ever read as SQL.

use crate::Error;
use rusqlite::types::Assign;
use rusqlite::{Connection, OpenFlags, Result, Statement, ToSql, ffi};
use std::io;
use std::path::Path;

/// The file is not the user's until it is complete, so it needs no journal, and no locks, which a
/// shared file system may lack.
const SETTINGS: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; \
    PRAGMA page_size = 16384; PRAGMA cache_size = -16384; BEGIN;";
const WITHOUT_LOCKS: &str = "unix-none";

/// Rows are inserted in batches, since starting and ending a statement costs SQLite more than a row
/// does.
const ROWS_PER_STATEMENT: usize = 64;
/// SQLite's limit on the parameters of one statement.
const MAX_PARAMETERS: usize = 32_766;
/// SQLite's limit on the columns of one table.
pub(crate) const MAX_COLUMNS: usize = 2000;

/// Opens an empty file as a database, and begins the transaction that [`commit`] ends.
pub(crate) fn begin(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags_and_vfs(path, flags, WITHOUT_LOCKS)?;
    connection.execute_batch(SETTINGS)?;
    Ok(connection)
}

/// Completes the file, and closes it.
pub(crate) fn commit(connection: Connection) -> Result<()> {
    connection.execute_batch("COMMIT")?;
    connection.close().map_err(|(_, error)| error)
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Write(io::Error::other(error))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Cell<'a> {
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

/// A cell that waits for its statement, with its text in [`Batch::texts`].
#[derive(Clone, Copy)]
enum Held {
    Null,
    Number(u64),
    Real(f64),
    Text { start: usize, end: usize },
}

/// Holds the rows that wait to be inserted into one table.
pub(crate) struct Batch<'a> {
    connection: &'a Connection,
    /// The SQL before the rows, and the SQL of one row.
    sql: [String; 2],
    width: usize,
    /// The number of cells at which the rows are inserted.
    capacity: usize,
    cells: Vec<Held>,
    texts: String,
    /// The prepared statement, with the number of rows that it inserts.
    statement: Option<(usize, Statement<'a>)>,
}

impl<'a> Batch<'a> {
    /// Prepares for a statement that begins with `head`. `row` has `width` parameters.
    pub(crate) fn new(connection: &'a Connection, head: String, row: String, width: usize) -> Self {
        let capacity = width * ROWS_PER_STATEMENT.min(MAX_PARAMETERS / width);
        let (cells, texts, statement) = Default::default();
        Self { connection, sql: [head, row], width, capacity, cells, texts, statement }
    }

    /// Adds one row.
    pub(crate) fn push<'c>(&mut self, cells: impl IntoIterator<Item = Cell<'c>>) -> Result<()> {
        self.cells.extend(cells.into_iter().map(|cell| match cell {
            Cell::Null => Held::Null,
            Cell::Number(number) => Held::Number(number),
            Cell::Real(number) => Held::Real(number),
            Cell::Text(text) => {
                let start = self.texts.len();
                self.texts += text;
                Held::Text { start, end: self.texts.len() }
            }
        }));
        if self.cells.len() == self.capacity { self.flush() } else { Ok(()) }
    }

    /// Inserts the rows that wait.
    pub(crate) fn flush(&mut self) -> Result<()> {
        let rows @ 1.. = self.cells.len() / self.width else { return Ok(()) };
        let statement = match &mut self.statement {
            Some((count, statement)) if *count == rows => statement,
            other => {
                let [head, row] = &self.sql;
                let sql = format!("{head} {}", vec![&**row; rows].join(", "));
                &mut other.insert((rows, self.connection.prepare(&sql)?)).1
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

/// A cell with its batch's texts, which SQLite then need not copy.
struct Bound<'a>(Held, &'a str);

impl ToSql for Bound<'_> {
    #[inline]
    fn to_sql(&self, place: Assign) -> Result<()> {
        match self.0 {
            Held::Null => place.assign_null(),
            Held::Number(number) => place.assign_int(number as i64),
            Held::Real(number) => place.assign_real(number),
            // SAFETY: `Batch::flush` keeps the texts until the statement has run, and binds all its
            // parameters anew before it runs again.
            Held::Text { start, end } => unsafe {
                place.assign_text(&self.1[start..end], ffi::SQLITE_STATIC())
            },
        }
    }
}
