//! Writes one CSV table, with a row for each counted dispatch and a column for each counter.

use crate::syntax::csv::Csv;
use crate::walk::dispatch::DispatchContext;
use crate::walk::plan::KnownField;
use crate::{Error, Export};
use rocprof_counter_values::{ByZero, Join};
use rocprof_record::Kind;
use std::io::Write;

const HEADER: &str = "host,rank,pid,gpu,queue,stream,dispatch_id,correlation_id,kernel,range,grid,\
    workgroup,lds_bytes,scratch_bytes,start_ns,duration_ns";

/// Writes the table to `output`. It fails if the trace has no counters.
pub fn write(export: &mut Export, output: &mut dyn Write) -> Result<(), Error> {
    let (trace, counters) = (export.trace, export.required_counters()?);
    let names = counters.names.iter().map(String::as_str);
    let mut csv = Csv::with_columns(output, HEADER.split(',').chain(names))?;
    export.counting = Some((ByZero::Empty, Join::All));
    for process in counters.first_passes() {
        let (context, metadata) = (DispatchContext::of(process, &trace.texts)?, &process.metadata);
        let outcome = export.pass(process, Some(Kind::Kernel), |entry| {
            let Some(reading) = entry.reading else { return Ok(()) };
            let (dispatch, get) = (context.dispatch(entry), |known_field| entry.get(known_field));
            csv.text(&metadata.host)
                .bare(metadata.rank)
                .numbers([metadata.pid.into(), dispatch.gpu]);
            csv.numbers([KnownField::Queue, KnownField::Stream, KnownField::DispatchId].map(get));
            csv.numbers([entry.id()]).text(&entry.name()).text(&entry.range().unwrap_or_default());
            csv.numbers([dispatch.grid, dispatch.workgroup]);
            csv.numbers([KnownField::LdsBytes, KnownField::ScratchBytes].map(get))
                .numbers([entry.start.0]);
            csv.bare(Some(entry.duration()).filter(|_| !entry.event.is_unfinished()));
            for column in 0..counters.names.len() {
                csv.bare(reading.get(column));
            }
            Ok(csv.end_row()?)
        })?;
        export.collect_warnings(process, &outcome);
    }
    Ok(csv.finish()?)
}
