//! Finds the kernel that a HIP call launched. The two are stored apart and in either order, so a
//! first pass puts the kernels in a temporary database, which goes to disk when it grows.

use crate::walk::dispatch::DispatchContext;
use crate::walk::entry::Entry;
use crate::walk::plan::KnownField;
use crate::{Error, Export};
use rocprof_record::Kind;
use rocprof_trace::Process;
use rusqlite::{Connection, OptionalExtension, Statement};
use rustc_hash::{FxHashMap, FxHashSet};

const SCHEMA: &str = "PRAGMA journal_mode = OFF; BEGIN; \
    CREATE TABLE launches (call INTEGER PRIMARY KEY, dispatch INTEGER, kernel INTEGER);";
/// HIP may run a kernel of its own in the same call, before the one that was asked for.
const INSERT: &str = "INSERT INTO launches VALUES (?, ?, ?) ON CONFLICT DO UPDATE \
    SET dispatch = excluded.dispatch, kernel = excluded.kernel WHERE excluded.dispatch > dispatch";
const SELECT: &str = "SELECT kernel FROM launches WHERE call = ?";

/// Returns the temporary database, which serves one process at a time.
pub(super) fn open() -> rusqlite::Result<Connection> {
    let connection = Connection::open("")?;
    connection.execute_batch(SCHEMA)?;
    Ok(connection)
}

pub(super) struct LaunchedKernels<'a> {
    select: Statement<'a>,
    /// The name of each kernel that ran, by its ID.
    names: FxHashMap<u64, String>,
}

impl<'a> LaunchedKernels<'a> {
    pub(super) fn of(
        export: &mut Export,
        process: &Process,
        context: &DispatchContext,
        launches: &'a Connection,
    ) -> Result<Self, Error> {
        launches.execute_batch("DELETE FROM launches")?;
        let (mut insert, mut kernels) = (launches.prepare(INSERT)?, FxHashSet::default());
        if process.metadata.kinds.contains(&Kind::Hip) && context.has_kernels() {
            export.pass(process, Some(Kind::Kernel), |entry| {
                let [dispatch, id] =
                    [KnownField::DispatchId, KnownField::KernelId].map(|it| entry.get(it));
                kernels.insert(id);
                insert.execute([entry.id(), dispatch, id].map(|number| number as i64))?;
                Ok(())
            })?;
        }
        let name = |id| Some((id, export.symbols.kernel(context.symbol(id)?)?.to_owned()));
        let names = kernels.into_iter().filter_map(name).collect();
        Ok(Self { select: launches.prepare(SELECT)?, names })
    }

    /// Returns the kernel's name, if the entry is a call that launched one kernel.
    pub(super) fn name(&mut self, entry: &Entry) -> rusqlite::Result<Option<&str>> {
        let function = &entry.event.operation.name;
        if entry.kind() != Kind::Hip || !function.contains("Launch") || function.contains("Graph") {
            return Ok(None);
        }
        let id = self.select.query_row([entry.id() as i64], |row| row.get::<_, i64>(0));
        Ok(id.optional()?.and_then(|id| self.names.get(&(id as u64))).map(String::as_str))
    }
}
