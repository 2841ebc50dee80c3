//! Writes one Parquet table, with a row for each event.

use crate::syntax::json::{self, Members};
use crate::walk::cores::{Emit, batches};
use crate::walk::entry::{Argument, Entry, Visitor};
use crate::walk::plan::KnownField;
use crate::{Error, Export};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::{ColumnCloseResult, get_column_writer};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{
    SerializedColumnWriter, SerializedFileWriter, SerializedPageWriter, TrackedWrite,
};
use parquet::schema::types::{SchemaDescriptor, Type};
use rocprof_counter_values::{ByZero, Join};
use rocprof_trace::{Metadata, Process};
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::io::{self, Write};
use std::sync::Arc;

/// A row group ends when it reaches any of these three limits.
const GROUP_ROWS: usize = 1 << 17;
const GROUP_CELLS: usize = 1 << 22;
const GROUP_TEXT_BYTES: usize = 24 << 20;
/// The events at which a batch of processes ends, and with it a row group.
const BATCH_EVENTS: u64 = 4 * GROUP_ROWS as u64;
/// The most row groups of one batch that wait to be written. Each takes a few MiB at most.
const WAITING_GROUPS: usize = 16;

/// The way in which a column gets its value from an entry.
enum CellValue {
    Number(fn(&Metadata, &Entry) -> Option<u64>),
    KnownField(KnownField),
    Flag(fn(&Entry) -> bool),
    /// A column of the hardware counters.
    Counter(usize),
    /// A function that appends the text, or returns false if the cell is null.
    Text(fn(&Metadata, &Entry, &mut Vec<u8>) -> bool),
}

fn append(bytes: &mut Vec<u8>, text: &str) -> bool {
    bytes.extend_from_slice(text.as_bytes());
    true
}

const COLUMNS: [(&str, CellValue); 16] = [
    ("host", CellValue::Text(|process, _, out| append(out, &process.host))),
    ("rank", CellValue::Number(|process, _| process.rank.map(u64::from))),
    ("pid", CellValue::Number(|process, _| Some(process.pid.into()))),
    ("tid", CellValue::Number(|_, entry| Some(entry.tid()))),
    ("kind", CellValue::Text(|_, entry, out| append(out, entry.kind().name()))),
    ("operation", CellValue::Text(|_, entry, out| append(out, &entry.event.operation.name))),
    ("name", CellValue::Text(|_, entry, out| append(out, &entry.name()))),
    ("start_ns", CellValue::Number(|_, entry| Some(entry.start.0))),
    ("end_ns", CellValue::Number(|_, entry| Some(entry.end.0))),
    ("duration_ns", CellValue::Number(|_, entry| Some(entry.duration()))),
    ("launched_ns", CellValue::Number(|_, entry| entry.event.launched().map(|time| time.0))),
    ("correlation_id", CellValue::Number(|_, entry| Some(entry.id()))),
    ("ancestor_id", CellValue::Number(|_, entry| Some(entry.ancestor()).filter(|&id| id != 0))),
    ("unfinished", CellValue::Flag(|entry| entry.event.is_unfinished())),
    (
        "range",
        CellValue::Text(|_, entry, out| entry.range().is_some_and(|text| append(out, &text))),
    ),
    ("args", CellValue::Text(|_, entry, out| other_fields(entry, out))),
];

/// The fields that get a column of their own, named after the field.
#[rustfmt::skip]
const FIELD_COLUMNS: [KnownField; 14] = [
    KnownField::Agent, KnownField::Queue, KnownField::Stream, KnownField::GridX, KnownField::GridY, KnownField::GridZ,
    KnownField::WorkgroupX, KnownField::WorkgroupY, KnownField::WorkgroupZ, KnownField::LdsBytes, KnownField::ScratchBytes,
    KnownField::SrcAgent, KnownField::DstAgent, KnownField::Bytes,
];

/// The columns whose values rise by little from row to row, and so are stored as differences.
const RISING: [&str; 5] = ["start_ns", "end_ns", "launched_ns", "correlation_id", "ancestor_id"];

/// Appends the fields that have no column of their own as a JSON object, if the operation has fields.
fn other_fields(entry: &Entry, out: &mut Vec<u8>) -> bool {
    if entry.plan.fields.is_empty() {
        return false;
    }
    json::append(out, OtherFields(entry));
    true
}

struct OtherFields<'a>(&'a Entry<'a>);

impl Serialize for OtherFields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (entry, mut members) = (self.0, Members::new(serializer.serialize_map(None)?));
        let is_call = entry.kind().api().is_some();
        entry.visit_variant(&mut members);
        entry.for_each_field(|key, value| {
            let mut columns = FIELD_COLUMNS
                .iter()
                .chain([&KnownField::Range])
                .map(|known_field| known_field.name());
            let is_launch = matches!(value, Argument::Time(_));
            if is_call || !is_launch && !columns.any(|column| column == key.name) {
                members.visit(key, value);
            }
        });
        members.into_map()?.end()
    }
}

/// Holds one column of the row group that is being built.
struct Column {
    name: String,
    source: CellValue,
    /// Parquet's definition levels: 1 for a row with a value and 0 for null. Trailing nulls are
    /// left out.
    levels: Vec<i16>,
    /// The values. A text has the offset of its end in `bytes`, and a counter the bits of its
    /// `f64`.
    values: Vec<i64>,
    bytes: Vec<u8>,
}

impl Column {
    fn new(name: String, source: CellValue) -> Self {
        Self { name, source, levels: Vec::new(), values: Vec::new(), bytes: Vec::new() }
    }

    fn declaration(&self) -> Result<Arc<Type>, ParquetError> {
        let (physical, logical) = match self.source {
            CellValue::Number(_) | CellValue::KnownField(_) => (Physical::INT64, None),
            CellValue::Counter(_) => (Physical::DOUBLE, None),
            CellValue::Flag(_) => (Physical::BOOLEAN, None),
            CellValue::Text(_) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        let column = Type::primitive_type_builder(&self.name, physical).with_logical_type(logical);
        column.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    }

    #[inline(always)]
    fn add(&mut self, row: usize, process: &Metadata, entry: &Entry) {
        let value = match self.source {
            CellValue::Number(get) => get(process, entry),
            CellValue::KnownField(known_field) => entry.find(known_field),
            CellValue::Counter(column) => {
                entry.reading.and_then(|it| it.get(column)).map(f64::to_bits)
            }
            CellValue::Flag(get) => Some(get(entry).into()),
            CellValue::Text(put) => {
                put(process, entry, &mut self.bytes).then_some(self.bytes.len() as u64)
            }
        };
        let Some(value) = value else { return };
        if self.levels.len() < row {
            self.levels.resize(row, 0);
        }
        self.levels.push(1);
        self.values.push(value as i64);
    }

    fn write(
        &mut self,
        rows: usize,
        mut writer: SerializedColumnWriter,
    ) -> Result<(), ParquetError> {
        self.levels.resize(rows, 0);
        let levels = Some(&self.levels[..]);
        match self.source {
            CellValue::Number(_) | CellValue::KnownField(_) => {
                writer.typed::<Int64Type>().write_batch(&self.values, levels, None)
            }
            CellValue::Counter(_) => {
                let values =
                    Vec::from_iter(self.values.iter().map(|&it| f64::from_bits(it as u64)));
                writer.typed::<DoubleType>().write_batch(&values, levels, None)
            }
            CellValue::Flag(_) => {
                let flags: Vec<bool> = self.values.iter().map(|&value| value != 0).collect();
                writer.typed::<BoolType>().write_batch(&flags, levels, None)
            }
            CellValue::Text(_) => {
                let (all, mut start) = (ByteArray::from(std::mem::take(&mut self.bytes)), 0);
                let cut = |&end: &i64| {
                    let start = std::mem::replace(&mut start, end as usize);
                    all.slice(start, end as usize - start)
                };
                let texts: Vec<ByteArray> = self.values.iter().map(cut).collect();
                writer.typed::<ByteArrayType>().write_batch(&texts, levels, None)
            }
        }?;
        self.levels.clear();
        self.values.clear();
        writer.close()
    }
}

fn cause_of(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => match cause.downcast::<io::Error>() {
            Ok(cause) => *cause,
            Err(cause) => io::Error::other(cause),
        },
        error => io::Error::other(error),
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::Write(cause_of(error))
    }
}

/// Holds the pages and the description of each column of a row group.
type EncodedGroup = Vec<(Bytes, ColumnCloseResult)>;

/// Encodes row groups in memory, so that any thread can do it.
struct Encoder {
    schema: SchemaDescriptor,
    properties: Arc<WriterProperties>,
}

impl Encoder {
    fn encode(&self, columns: &mut [Column], rows: usize) -> Result<EncodedGroup, ParquetError> {
        let mut group = Vec::new();
        for (column, descriptor) in columns.iter_mut().zip(self.schema.columns()) {
            let (mut bytes, mut description) = (TrackedWrite::new(Vec::new()), None);
            let pages = Box::new(SerializedPageWriter::new(&mut bytes));
            let writer = get_column_writer(descriptor.clone(), self.properties.clone(), pages);
            let on_close = Box::new(|closed| {
                description = Some(closed);
                Ok(())
            });
            column.write(rows, SerializedColumnWriter::new(writer, Some(on_close)))?;
            group.push((bytes.into_inner()?.into(), description.expect("the column is closed")));
        }
        Ok(group)
    }

    fn convert(
        &self,
        export: &mut Export,
        processes: &[Process],
        emit: Emit<EncodedGroup>,
    ) -> Result<(), Error> {
        let (mut columns, mut rows) = (columns(&export.counters.names), 0);
        let group_rows = GROUP_ROWS.min(GROUP_CELLS.div_ceil(columns.len()));
        for process in processes {
            export.walk(process, |entry| {
                // The later columns are of GPU work and memory.
                let used = if entry.plan.has_known_fields { columns.len() } else { COLUMNS.len() };
                let mut text_bytes = 0;
                for column in &mut columns[..used] {
                    column.add(rows, &process.metadata, entry);
                    text_bytes += column.bytes.len();
                }
                rows += 1;
                if rows == group_rows || text_bytes >= GROUP_TEXT_BYTES {
                    emit(self.encode(&mut columns, std::mem::take(&mut rows))?)?;
                }
                Ok(())
            })?;
        }
        if rows > 0 {
            emit(self.encode(&mut columns, rows)?)?;
        }
        Ok(())
    }
}

fn write_group(
    writer: &mut SerializedFileWriter<impl Write + Send>,
    columns: EncodedGroup,
) -> Result<(), ParquetError> {
    let mut group = writer.next_row_group()?;
    for (pages, description) in columns {
        group.append_column(&pages, description)?;
    }
    group.close().map(drop)
}

fn columns(counters: &[String]) -> Vec<Column> {
    let sources = COLUMNS.into_iter().chain(
        FIELD_COLUMNS.map(|known_field| (known_field.name(), CellValue::KnownField(known_field))),
    );
    let mut columns: Vec<_> = sources.map(|(name, from)| Column::new(name.into(), from)).collect();
    for (index, mut name) in counters.iter().cloned().enumerate() {
        // A user may call a metric anything, and SQL knows no letter case.
        while columns.iter().any(|column| column.name.eq_ignore_ascii_case(&name)) {
            name.push('_');
        }
        columns.push(Column::new(name, CellValue::Counter(index)));
    }
    columns
}

/// Writes the whole trace to `output`.
pub fn write(export: &mut Export, output: &mut (dyn Write + Send)) -> Result<(), Error> {
    let columns = columns(&export.counters.names);
    let fields = columns.iter().map(Column::declaration).collect::<Result<_, _>>()?;
    let schema = Arc::new(Type::group_type_builder("event").with_fields(fields).build()?);
    // The writer keeps page statistics in memory until the end, so it gets only those of whole
    // groups.
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for name in RISING {
        properties = properties
            .set_column_dictionary_enabled(name.into(), false)
            .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
    }
    // The least and the greatest text cost much to find, and would let no reader skip a group.
    for (name, _) in COLUMNS.iter().filter(|column| matches!(column.1, CellValue::Text(_))) {
        properties =
            properties.set_column_statistics_enabled((*name).into(), EnabledStatistics::None);
    }
    let properties = Arc::new(properties.build());
    let mut writer = SerializedFileWriter::new(output, schema.clone(), properties.clone())?;

    let encoder = Encoder { schema: SchemaDescriptor::new(schema), properties };
    let processes = &export.trace.processes;
    export.counting = Some((ByZero::Empty, Join::Combined));
    export.on_all_cores(
        &batches(processes, BATCH_EVENTS),
        WAITING_GROUPS,
        |export, batch, emit| encoder.convert(export, &processes[batch.clone()], emit),
        |group| write_group(&mut writer, group).map_err(cause_of),
    )?;
    writer.close()?;
    Ok(())
}
