//! Writes one file of one table, a row group at a time.

use crate::Error;
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use rocprof_record::Nanos;
use rustc_hash::FxHashMap;
use std::fs::OpenOptions;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

/// A row group ends when it reaches either limit.
const GROUP_ROWS: usize = 1 << 16;
const GROUP_TEXT_BYTES: usize = 8 << 20;
const WRITE_BYTES: usize = 1 << 20;

/// The cell that stands for null.
const NULL: i64 = i64::MIN;
/// The columns with which every table begins.
const PROCESS_COLUMNS: [Column; 2] = [("rank", Sort::Number), ("process", Sort::Id)];

/// Says what a column holds, and so which function of [`TableWriter`] takes its values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sort {
    Number,
    /// A number that differs little from row to row, and so is stored as a difference.
    Serial,
    Signed,
    /// Any 64 bits, which read as a signed number. Zero is null.
    Id,
    /// A moment, which is stored on its host's own clock.
    Time,
    Float,
    Flag,
    Text,
}

pub(super) type Column = (&'static str, Sort);

/// Creates an empty file for the table of that name.
pub(super) type CreateTable<'a> = &'a dyn Fn(&str) -> io::Result<PathBuf>;

/// Describes the process whose rows are being added.
#[derive(Clone, Copy, Default)]
pub(super) struct RowOwner {
    pub(super) rank: Option<u32>,
    pub(super) process: u64,
    /// How far the clock of the events is ahead of the host's own.
    pub(super) clock_offset: u64,
}

/// Opens a file for each write, so that a thread with many tables has only one file open.
struct Appender(PathBuf);

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        OpenOptions::new().append(true).open(&self.0)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

type FileWriter = SerializedFileWriter<BufWriter<Appender>>;

/// Collects the rows of a table. Each is added by [`TableWriter::begin_row`], a value for each
/// column in order, and [`TableWriter::end_row`].
pub(super) struct TableWriter<'a> {
    name: &'static str,
    columns: Vec<Column>,
    create: CreateTable<'a>,
    file: Option<FileWriter>,
    pub(super) owner: RowOwner,
    /// The cells of the present row group, by column. That of a text is its index in `texts`.
    cells: Vec<Vec<i64>>,
    next_column: usize,
    texts: Vec<ByteArray>,
    text_indices: FxHashMap<Box<str>, i64>,
    text_bytes: usize,
}

impl<'a> TableWriter<'a> {
    pub(super) fn new(name: &'static str, columns: &[Column], create: CreateTable<'a>) -> Self {
        let columns = [&PROCESS_COLUMNS, columns].concat();
        let cells = vec![Vec::new(); columns.len()];
        let (file, owner, next_column, texts, text_indices, text_bytes) = Default::default();
        Self {
            name,
            columns,
            create,
            file,
            owner,
            cells,
            next_column,
            texts,
            text_indices,
            text_bytes,
        }
    }

    #[inline]
    pub(super) fn begin_row(&mut self) {
        self.next_column = 0;
        self.number(self.owner.rank.map(u64::from));
        self.id(self.owner.process);
    }

    #[inline]
    fn push(&mut self, cell: Option<i64>) {
        self.cells[self.next_column].push(cell.unwrap_or(NULL));
        self.next_column += 1;
    }

    #[inline]
    pub(super) fn number(&mut self, value: impl Into<Option<u64>>) {
        self.push(value.into().map(|value| value.try_into().unwrap_or(i64::MAX)));
    }

    #[inline]
    pub(super) fn signed(&mut self, value: impl Into<Option<i64>>) {
        self.push(value.into());
    }

    #[inline]
    pub(super) fn id(&mut self, value: u64) {
        self.push((value != 0).then_some(value as i64));
    }

    #[inline]
    pub(super) fn time(&mut self, value: impl Into<Option<Nanos>>) {
        self.number(value.into().map(|time| time.0.saturating_sub(self.owner.clock_offset)));
    }

    pub(super) fn float(&mut self, value: impl Into<Option<f64>>) {
        // Adding zero turns a negative zero, which has the bits of null, into a positive one.
        self.push(value.into().map(|value| (value + 0.0).to_bits() as i64));
    }

    #[inline]
    pub(super) fn flag(&mut self, value: bool) {
        self.push(Some(value.into()));
    }

    pub(super) fn text<'t>(&mut self, value: impl Into<Option<&'t str>>) {
        let index = value.into().map(|text| self.index_of(text));
        self.push(index);
    }

    fn index_of(&mut self, text: &str) -> i64 {
        self.text_indices.get(text).copied().unwrap_or_else(|| {
            let index = self.texts.len() as i64;
            self.text_indices.insert(text.into(), index);
            self.texts.push(text.into());
            self.text_bytes += text.len();
            index
        })
    }

    #[inline]
    pub(super) fn end_row(&mut self) -> Result<(), Error> {
        let is_full = self.cells[0].len() >= GROUP_ROWS || self.text_bytes >= GROUP_TEXT_BYTES;
        if is_full { self.write_group() } else { Ok(()) }
    }

    fn open(&self) -> Result<FileWriter, Error> {
        // The writer keeps page statistics in memory until the end, so it gets only those of whole
        // groups.
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let mut fields = Vec::new();
        for &(name, sort) in &self.columns {
            let (physical, logical) = match sort {
                Sort::Float => (Physical::DOUBLE, None),
                Sort::Flag => (Physical::BOOLEAN, None),
                Sort::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
                _ => (Physical::INT64, None),
            };
            let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
            fields.push(Arc::new(field.with_repetition(Repetition::OPTIONAL).build()?));
            properties = match sort {
                Sort::Time | Sort::Serial => properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED),
                // The least and the greatest text cost much to find, and let no reader skip a group.
                Sort::Text => {
                    properties.set_column_statistics_enabled(name.into(), EnabledStatistics::None)
                }
                _ => properties,
            };
        }
        let schema = Type::group_type_builder(self.name).with_fields(fields).build()?;
        let output = BufWriter::with_capacity(WRITE_BYTES, Appender((self.create)(self.name)?));
        Ok(SerializedFileWriter::new(output, Arc::new(schema), Arc::new(properties.build()))?)
    }

    /// Returns the rows of the group with those of each process in the order of their starts.
    fn order(&self) -> Vec<usize> {
        let (processes, mut rows) = (&self.cells[1], Vec::from_iter(0..self.cells[0].len()));
        if let Some(starts) = self.columns.iter().position(|column| column.0 == "start_ns") {
            for same in rows.chunk_by_mut(|&one, &next| processes[one] == processes[next]) {
                same.sort_by_key(|&row| self.cells[starts][row]);
            }
        }
        rows
    }

    #[inline(never)]
    fn write_group(&mut self) -> Result<(), Error> {
        let mut file = self.file.take().map_or_else(|| self.open(), Ok)?;
        let (order, mut group) = (self.order(), file.next_row_group()?);
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        for (&(_, sort), cells) in self.columns.iter().zip(&mut self.cells) {
            values.clear();
            values.extend(order.iter().map(|&row| cells[row]));
            levels.clear();
            levels.extend(values.iter().map(|&cell| i16::from(cell != NULL)));
            values.retain(|&cell| cell != NULL);
            let column = group.next_column()?.expect("the schema is made of these columns");
            write_column(column, sort, &values, &levels, &self.texts)?;
            cells.clear();
        }
        group.close()?;
        (self.texts, self.text_indices, self.text_bytes) = Default::default();
        self.file = Some(file);
        Ok(())
    }

    /// Completes the file. A table with no rows gets one only if it `needs_file`.
    pub(super) fn finish(mut self, needs_file: bool) -> Result<(), Error> {
        if !self.cells[0].is_empty() {
            self.write_group()?;
        }
        let file = match self.file.take() {
            Some(file) => file,
            None if needs_file => self.open()?,
            None => return Ok(()),
        };
        Ok(file.into_inner()?.flush()?)
    }
}

/// Writes one column of a row group. `levels` has 1 for each row with a value, and 0 for null.
fn write_column(
    mut column: SerializedColumnWriter,
    sort: Sort,
    values: &[i64],
    levels: &[i16],
    texts: &[ByteArray],
) -> Result<(), Error> {
    let (cells, levels) = (values.iter().copied(), Some(levels));
    match sort {
        Sort::Float => {
            let floats = Vec::from_iter(cells.map(|bits| f64::from_bits(bits as u64)));
            column.typed::<DoubleType>().write_batch(&floats, levels, None)
        }
        Sort::Flag => {
            let flags = Vec::from_iter(cells.map(|cell| cell != 0));
            column.typed::<BoolType>().write_batch(&flags, levels, None)
        }
        Sort::Text => {
            let texts = Vec::from_iter(cells.map(|index| texts[index as usize].clone()));
            column.typed::<ByteArrayType>().write_batch(&texts, levels, None)
        }
        _ => column.typed::<Int64Type>().write_batch(values, levels, None),
    }?;
    Ok(column.close()?)
}

/// Declares the type `Tables`, with a function for each table that adds a row to it. A table is
/// its name, that function's parameters, and for each column a name, a [`Sort`] and a value.
macro_rules! tables {
    ($($($table:ident),+ : $parameters:tt $columns:tt)*) => {
        $crate::dataset::writer::tables! { @each $($($table $parameters $columns)+)* }
    };
    (@each $(
        $table:ident($($parameter:ident: $type:ty),* $(,)?) {
            $($column:ident: $sort:ident = $value:expr,)*
        }
    )*) => {
        /// Holds a writer for each table of one part.
        pub(super) struct Tables<'a> {
            $($table: TableWriter<'a>,)*
        }

        impl<'a> Tables<'a> {
            pub(super) fn new(create: CreateTable<'a>) -> Self {
                Self {$(
                    $table: TableWriter::new(
                        stringify!($table),
                        &[$((stringify!($column), Sort::$sort)),*],
                        create,
                    ),
                )*}
            }

            /// Says which process the next rows are of.
            pub(super) fn begin_process(&mut self, owner: RowOwner) {
                $(self.$table.owner = owner;)*
            }

            /// Completes the files. A table with no rows gets one only with `needs_files`.
            pub(super) fn finish(self, needs_files: bool) -> Result<(), Error> {
                $(self.$table.finish(needs_files)?;)*
                Ok(())
            }

            $(pub(super) fn $table(&mut self, $($parameter: $type),*) -> Result<(), Error> {
                let table = &mut self.$table;
                table.begin_row();
                $($crate::dataset::writer::tables!(@cell table, $sort, $value);)*
                table.end_row()
            })*
        }
    };
    (@cell $table:ident, Number, $value:expr) => { $table.number($value) };
    (@cell $table:ident, Serial, $value:expr) => { $table.number($value) };
    (@cell $table:ident, Signed, $value:expr) => { $table.signed($value) };
    (@cell $table:ident, Id, $value:expr) => { $table.id($value) };
    (@cell $table:ident, Time, $value:expr) => { $table.time($value) };
    (@cell $table:ident, Float, $value:expr) => { $table.float($value) };
    (@cell $table:ident, Flag, $value:expr) => { $table.flag($value) };
    (@cell $table:ident, Text, $value:expr) => { $table.text($value) };
}
pub(super) use tables;
