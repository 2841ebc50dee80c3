//! Writes the table of dispatches, both as `results.csv` and as the database's `KERN`.

use super::database::create_table;
use crate::Error;
use crate::syntax::csv::Csv;
use crate::syntax::sqlite::Cell::{self, Number, Real, Text};
use crate::syntax::sqlite::{Batch, MAX_COLUMNS};
use crate::walk::dispatch::DispatchContext;
use crate::walk::entry::Entry;
use crate::walk::plan::KnownField;
use rusqlite::Connection;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::fs::File;

const HEADER: &str = "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,lds,scr,\
    arch_vgpr,accum_vgpr,sgpr,wave_size,sig,obj";
/// The last columns, which follow those of the counters.
const TIMES_HEADER: &str = "DispatchNs,BeginNs,EndNs,CompleteNs,DurationNs";
/// Kernels are stored in the order in which they end. Rows of this size in all are held back, to
/// put them in the order of their launches.
const MAX_WAITING_BYTES: usize = 8 << 20;

struct DispatchRow {
    name: String,
    /// The cells from `gpu-id` to `sgpr`.
    numbers: [u64; 12],
    wave_size: Option<u64>,
    kernel_object: u64,
    counters: Vec<Option<f64>>,
    times: [u64; 5],
}

impl DispatchRow {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.name.len() + size_of_val(&self.counters[..])
    }
}

pub(super) struct Dispatches<'a> {
    csv: Csv,
    table: Batch<'a>,
    counters: &'a [String],
    /// The counters that the database has a column for, by their index.
    in_table: Vec<usize>,
    /// The rows by their `Index`, and by their order of arrival, since damage can repeat an index.
    waiting: BTreeMap<(u64, u64), DispatchRow>,
    waiting_bytes: usize,
    arrivals: u64,
    dispatches_by_queue: FxHashMap<u64, u64>,
}

impl<'a> Dispatches<'a> {
    pub(super) fn new(
        file: File,
        connection: &'a Connection,
        counters: &'a [String],
    ) -> Result<Self, Error> {
        let header = |columns: &[usize]| {
            let names: Vec<&str> = columns.iter().map(|&column| &*counters[column]).collect();
            HEADER.split(',').chain(names).chain(TIMES_HEADER.split(','))
        };
        let all: Vec<usize> = (0..counters.len()).collect();
        // SQL ignores case in the names of columns.
        let mut taken: FxHashSet<String> = header(&[]).map(str::to_lowercase).collect();
        let room = MAX_COLUMNS - taken.len();
        let is_new = |column: &usize| taken.insert(counters[*column].to_lowercase());
        let in_table: Vec<usize> = all.iter().copied().filter(is_new).take(room).collect();
        let csv = Csv::with_columns(file, header(&all))?;
        let table = create_table(connection, "KERN", header(&in_table))?;
        let (waiting, waiting_bytes, arrivals, dispatches_by_queue) = Default::default();
        Ok(Self {
            csv,
            table,
            counters,
            in_table,
            waiting,
            waiting_bytes,
            arrivals,
            dispatches_by_queue,
        })
    }

    pub(super) fn add(
        &mut self,
        entry: &Entry,
        context: &DispatchContext,
        pid: u32,
    ) -> Result<(), Error> {
        let (dispatch, get) = (context.dispatch(entry), |known_field| entry.get(known_field));
        let (registers, queue) = (dispatch.registers, get(KnownField::Queue));
        let in_queue = self.dispatches_by_queue.entry(queue).or_default();
        let launched = entry.event.launched().unwrap_or(entry.start);
        let value = |column| entry.reading.and_then(|reading| reading.get(column));
        #[rustfmt::skip]
        let numbers = [
            dispatch.gpu, queue, *in_queue, pid.into(), entry.tid(),
            dispatch.grid, dispatch.workgroup, get(KnownField::LdsBytes), get(KnownField::ScratchBytes),
            registers.vector, registers.accumulation, registers.scalar,
        ];
        let row = DispatchRow {
            name: entry.name().into_owned(),
            numbers,
            wave_size: dispatch.agent.and_then(|agent| agent.property("wave_front_size")),
            kernel_object: dispatch.kernel_object,
            counters: (0..self.counters.len()).map(value).collect(),
            times: [launched.0, entry.start.0, entry.end.0, entry.end.0, entry.duration()],
        };
        *in_queue += 1;
        self.arrivals += 1;
        self.waiting_bytes += row.bytes();
        // `Index` counts all the dispatches of the process, from 0.
        self.waiting.insert((get(KnownField::DispatchId).saturating_sub(1), self.arrivals), row);
        self.write_down_to(MAX_WAITING_BYTES)
    }

    /// Writes the first rows, until those that wait have no more than that many bytes.
    fn write_down_to(&mut self, bytes: usize) -> Result<(), Error> {
        while self.waiting_bytes > bytes
            && let Some(((index, _), row)) = self.waiting.pop_first()
        {
            self.waiting_bytes -= row.bytes();
            let (signal, object) = ("0x0", format!("{:#x}", row.kernel_object));
            self.csv.numbers([index]).text(&row.name).numbers(row.numbers).bare(row.wave_size);
            self.csv.text(signal).text(&object);
            for value in &row.counters {
                match value {
                    Some(value) => self.csv.bare(Some(value)),
                    None => self.csv.bare(Some("None")),
                };
            }
            self.csv.numbers(row.times).end_row()?;

            let value = |&column: &usize| row.counters[column].map_or(Cell::Null, Real);
            let cells = [Number(index), Text(&row.name)].into_iter().chain(row.numbers.map(Number));
            let cells = cells.chain([row.wave_size.into(), Text(signal), Text(&object)]);
            let cells = cells.chain(self.in_table.iter().map(value));
            self.table.push(cells.chain(row.times.map(Number)))?;
        }
        Ok(())
    }

    pub(super) fn end_process(&mut self) -> Result<(), Error> {
        self.dispatches_by_queue.clear();
        self.write_down_to(0)
    }

    /// Completes the table. Returns a warning if the database lacks some of its columns.
    pub(super) fn finish(mut self) -> Result<Option<String>, Error> {
        self.table.flush()?;
        self.csv.finish()?;
        let missing = self.counters.len() - self.in_table.len();
        Ok((missing > 0).then(|| {
            format!(
                "the table KERN lacks {missing} of the CSV file's counters, as SQLite allows \
                {MAX_COLUMNS} columns, and no two whose names differ only in case"
            )
        }))
    }
}
