//! One CSV table with a row for each counted dispatch and a column for each counter.

use crate::syntax::csv::Csv;
use crate::walk::dispatch::Setting;
use crate::walk::plan::Fact;
use crate::{Error, Export};
use rocprof_counter_values::{ByZero, Join};
use rocprof_record::Kind;
use std::io::Write;

const HEADER: &str = "host,rank,pid,gpu,queue,stream,dispatch_id,correlation_id,kernel,range,grid,\
    workgroup,lds_bytes,scratch_bytes,start_ns,duration_ns";

pub fn write(export: &mut Export, output: &mut dyn Write) -> Result<(), Error> {
    let (trace, counters) = (export.trace, export.required_counters()?);
    let names = counters.names.iter().map(String::as_str);
    let mut csv = Csv::with_columns(output, HEADER.split(',').chain(names))?;
    export.counting = Some((ByZero::Empty, Join::All));
    for process in counters.first_passes() {
        let (setting, metadata) = (Setting::of(process, &trace.texts)?, &process.metadata);
        let outcome = export.pass(process, Some(Kind::Kernel), |entry| {
            let Some(reading) = entry.reading else { return Ok(()) };
            let (dispatch, get) = (setting.dispatch(entry), |fact| entry.get(fact));
            csv.text(&metadata.host)
                .bare(metadata.rank)
                .numbers([metadata.pid.into(), dispatch.gpu]);
            csv.numbers([Fact::Queue, Fact::Stream, Fact::DispatchId].map(get));
            csv.numbers([entry.id()]).text(&entry.name()).text(&entry.range().unwrap_or_default());
            csv.numbers([dispatch.grid, dispatch.workgroup]);
            csv.numbers([Fact::LdsBytes, Fact::ScratchBytes].map(get)).numbers([entry.start.0]);
            csv.bare(Some(entry.duration()).filter(|_| !entry.event.is_unfinished()));
            (0..counters.names.len()).for_each(|column| _ = csv.bare(reading.get(column)));
            Ok(csv.end_row()?)
        })?;
        export.conclude(process, &outcome);
    }
    Ok(csv.finish()?)
}
