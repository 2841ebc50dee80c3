//! Inserts one process's rows. Every value is bound, so none is ever read as SQL.

use super::schema;
use crate::Error;
use rocprof_record::TextId;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::io;

/// A program may never repeat a range's text. After this many, a string may get a second row.
const MAX_KNOWN_STRINGS: usize = 1 << 18;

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

pub(super) struct Rows<'a> {
    connection: &'a Connection,
    suffix: &'a str,
    guid: String,
    /// The `nid` and the `pid`.
    owner: [u64; 2],
    /// By table.
    statements: FxHashMap<&'static str, Statement<'a>>,
    strings: FxHashMap<TextId, u64>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        connection: &'a Connection,
        suffix: &'a str,
        guid: String,
        owner: [u64; 2],
    ) -> Self {
        let (statements, strings) = Default::default();
        Self { connection, suffix, guid, owner, statements, strings }
    }

    /// Returns the row's `id`, if the table numbers them. A table always gets the same columns.
    pub(super) fn insert(
        &mut self,
        table: &'static str,
        cells: &[(&str, Cell)],
    ) -> rusqlite::Result<u64> {
        let statement = match self.statements.entry(table) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let (mut names, mut values) = ("guid".to_owned(), format!("'{}'", self.guid));
                if schema::has_owner(table) {
                    names += ", nid, pid";
                    values += &format!(", {}, {}", self.owner[0], self.owner[1]);
                }
                names.extend(cells.iter().map(|(name, _)| format!(r#", "{name}""#)));
                values += &", ?".repeat(cells.len());
                // A definition may be in the trace twice.
                let sql = format!(
                    "INSERT OR IGNORE INTO rocpd_{table}{} ({names}) VALUES ({values})",
                    self.suffix
                );
                unknown.insert(self.connection.prepare(&sql)?)
            }
        };
        for (index, &(_, cell)) in (1usize..).zip(cells) {
            let value = match cell {
                Cell::Null => ValueRef::Null,
                Cell::Number(number) => ValueRef::Integer(number as i64),
                Cell::Real(number) => ValueRef::Real(number),
                Cell::Text(text) => ValueRef::Text(text.as_bytes()),
            };
            statement.raw_bind_parameter(index, value)?;
        }
        statement.raw_execute()?;
        Ok(self.connection.last_insert_rowid() as u64)
    }

    /// Its `id` in `rocpd_string`.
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
