//! Writes rocprofv3's CSV files: a trace and statistics for each kind, and a file of the agents.

use super::Agents;
use super::agents::NUMBERS;
use super::names::row_name;
use crate::syntax::csv::Csv;
use crate::walk::dispatch::{Dispatch, DispatchContext};
use crate::walk::entry::Entry;
use crate::walk::plan::KnownField;
use crate::walk::stats::{Moments, Stats};
use crate::{Create, Error, Export};
use rocprof_counter_values::{ByZero, Join, Reading};
use rocprof_record::Kind;
use rocprof_trace::{Metadata, Texts};
use std::cmp::Reverse;
use std::io;

const AGENTS: &str = "_agent_info.csv";
const DOMAINS: &str = "_domain_stats.csv";
const STATS_HEADER: &str = "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev";
const CALL_HEADER: &str =
    "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp";
const COUNTERS: &str = "_counter_collection.csv";
const COUNTERS_HEADER: &str = "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,\
    Grid_Size,Kernel_Id,Kernel_Name,Workgroup_Size,LDS_Block_Size,Scratch_Size,VGPR_Count,\
    Accum_VGPR_Count,SGPR_Count,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp";

/// Returns the suffixes that the files' names can have. The first file is always written.
pub fn suffixes() -> Vec<String> {
    let of_kinds =
        Kind::ALL.into_iter().flat_map(|kind| [suffix(kind, "trace"), suffix(kind, "stats")]);
    [AGENTS, DOMAINS, COUNTERS].map(String::from).into_iter().chain(of_kinds).collect()
}

fn suffix(kind: Kind, content: &str) -> String {
    format!("_{}_{content}.csv", kind.info().csv_stem)
}

fn header(kind: Kind) -> String {
    match kind {
        Kind::Ompt => format!("{CALL_HEADER},Arguments"),
        Kind::Kernel => "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,\
            Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,\
            VGPR_Count,Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,Workgroup_Size_Y,\
            Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z"
            .into(),
        Kind::Copy => "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,\
            Correlation_Id,Start_Timestamp,End_Timestamp"
            .into(),
        Kind::Memory => "Kind,Operation,Agent_Id,Allocation_Size,Address,Correlation_Id,\
            Start_Timestamp,End_Timestamp"
            .into(),
        Kind::Scratch => "Kind,Operation,Agent_Id,Queue_Id,Thread_Id,Alloc_Flags,Start_Timestamp,\
            End_Timestamp,Allocation_Size"
            .into(),
        Kind::Graph => {
            "Kind,Correlation_Id,Thread_Id,Agent_Id,Graph_Exec_Id,Kernel_Dispatch_Count,\
            Start_Timestamp,End_Timestamp"
                .into()
        }
        _ => CALL_HEADER.into(),
    }
}

/// One CSV file. If it merges several processes, further columns name the process of each row.
struct Rows {
    csv: Csv,
    adds_pid: bool,
    adds_rank: bool,
}

impl Rows {
    fn new(create: Create, suffix: &str, mut header: String, is_merged: bool) -> io::Result<Self> {
        let adds_pid = is_merged && !header.contains("Process_Id");
        header += if adds_pid { ",Process_Id" } else { "" };
        header += if is_merged { ",Rank,Host" } else { "" };
        Ok(Self { csv: Csv::new(create(suffix)?, &header)?, adds_pid, adds_rank: is_merged })
    }

    fn end_row(&mut self, process: &Metadata) -> io::Result<()> {
        if self.adds_pid {
            self.csv.numbers([process.pid.into()]);
        }
        if self.adds_rank {
            self.csv.bare(process.rank).text(&process.host);
        }
        self.csv.end_row()
    }
}

/// Writes all the files that have rows.
pub fn write(export: &mut Export, create: Create) -> Result<(), Error> {
    let trace = export.trace;
    // A shell that starts the program is a process too, and has nothing to show.
    let is_merged =
        trace.processes.iter().filter(|process| process.finished_events() > 0).count() > 1;
    let header_of_agents = format!(
        "Node_Id,Logical_Node_Id,Agent_Type,{NUMBERS},Workgroup_Max_Dim_X,Workgroup_Max_Dim_Y,\
        Workgroup_Max_Dim_Z,Grid_Max_Dim_X,Grid_Max_Dim_Y,Grid_Max_Dim_Z,Name,Vendor_Name,\
        Product_Name,Model_Name"
    );
    let mut agent_rows = Rows::new(create, AGENTS, header_of_agents, is_merged)?;
    let (mut files, mut stats) = (Kind::ALL.map(|_| None), Stats::default());
    let (counters, mut counter_rows) = (export.counters.clone(), None);
    if !counters.is_empty() {
        counter_rows = Some(Rows::new(create, COUNTERS, COUNTERS_HEADER.into(), is_merged)?);
    }
    export.counting = Some((ByZero::Zero, Join::Combined));
    export.follows_rocprofv3 = true;
    for process in &trace.processes {
        let host = export.options.host.clone();
        let mut context = DispatchContext::of(process, &trace.texts)?;
        context.agents = context.agents.or_of_host(&host, process);
        if export.options.numbers_agents_by_type {
            context.agents.number_by_type();
        }
        write_agents(&mut agent_rows, &context.agents, &process.metadata)?;
        export.walk(process, |entry| {
            let kind = entry.kind();
            let rows = match &mut files[kind as usize] {
                Some(rows) => rows,
                none => {
                    none.insert(Rows::new(create, &suffix(kind, "trace"), header(kind), is_merged)?)
                }
            };
            stats.add(entry, || row_name(entry).into_owned());
            write_cells(&mut rows.csv, entry, process.metadata.pid.into(), &context);
            if let Some((rows, reading)) = counter_rows.as_mut().zip(entry.reading) {
                write_counters(
                    rows,
                    entry,
                    (reading, &counters.names),
                    &process.metadata,
                    &context,
                )?;
            }
            Ok(rows.end_row(&process.metadata)?)
        })?;
    }
    let all = files.into_iter().chain([counter_rows, Some(agent_rows)]);
    all.flatten().try_for_each(|rows| rows.csv.finish())?;
    Ok(write_stats(stats, &trace.texts, create)?)
}

fn write_agents(rows: &mut Rows, agents: &Agents, process: &Metadata) -> io::Result<()> {
    for agent in agents.all() {
        let row = rows.csv.numbers([agent.node(), agent.logical_node]).text(agent.type_name());
        for name in NUMBERS.split(',') {
            row.bare(agent.property(&name.to_lowercase()));
        }
        let [workgroup, grid] = agent.limits();
        row.numbers(workgroup).numbers(grid);
        row.text(agent.name).text(agent.vendor()).text(agent.product).text(agent.model());
        rows.end_row(process)?;
    }
    Ok(())
}

fn write_counters(
    rows: &mut Rows,
    entry: &Entry,
    (reading, names): (&Reading, &[String]),
    process: &Metadata,
    context: &DispatchContext,
) -> io::Result<()> {
    let (dispatch, get) = (context.dispatch(entry), |known_field| entry.get(known_field));
    let (agent, registers) = (dispatch.agent.map_or("", |agent| &agent.label), dispatch.registers);
    for (column, total) in reading.totals() {
        let row = rows.csv.numbers([entry.id(), get(KnownField::DispatchId)]).text(agent);
        row.numbers([get(KnownField::Queue), process.pid.into(), entry.tid(), dispatch.grid]);
        row.numbers([get(KnownField::KernelId)]).text(&entry.name());
        row.numbers([dispatch.workgroup, dispatch.static_lds_bytes, get(KnownField::ScratchBytes)]);
        row.numbers([registers.vector, registers.accumulation, registers.scalar]);
        let value = if total >= 1.0 { format!("{total:.6}") } else { scientific(total, 8) };
        row.text(&names[column]).bare(Some(value)).numbers([entry.start.0, entry.end.0]);
        rows.end_row(process)?;
    }
    Ok(())
}

fn write_cells(row: &mut Csv, entry: &Entry, pid: u64, context: &DispatchContext) {
    let agents = &context.agents;
    let agent = |known_field| {
        entry
            .find_unless_free(known_field)
            .and_then(|index| agents.get(index))
            .map_or("", |agent| &agent.label)
    };
    let (name, span) = (row_name(entry), [entry.id(), entry.start.0, entry.end.0]);
    let get = |known_field| entry.get(known_field);
    row.text(entry.plan.sdk.domain);
    match entry.kind() {
        Kind::Ompt => {
            row.text(&name).numbers([pid, entry.tid()]).numbers(span).text(&entry.fields_as_text())
        }
        Kind::Kernel => {
            let Dispatch { registers, static_lds_bytes, .. } = context.dispatch(entry);
            row.text(agent(KnownField::Agent)).numbers([
                get(KnownField::Queue),
                get(KnownField::Stream),
                entry.tid(),
            ]);
            row.numbers([KnownField::DispatchId, KnownField::KernelId].map(get))
                .text(&name)
                .numbers(span);
            row.numbers([static_lds_bytes, get(KnownField::ScratchBytes)]);
            row.numbers([registers.vector, registers.accumulation, registers.scalar]);
            row.numbers(KnownField::WORKGROUP.map(get)).numbers(KnownField::GRID.map(get))
        }
        Kind::Copy => {
            row.text(&name).numbers([get(KnownField::Stream)]);
            row.text(agent(KnownField::SrcAgent)).text(agent(KnownField::DstAgent)).numbers(span)
        }
        Kind::Memory => {
            let size = entry.find_unless_free(KnownField::Bytes).unwrap_or(0);
            row.text(&name).text(agent(KnownField::Agent)).numbers([size]);
            row.text(&format!("{:#018x}", get(KnownField::Address))).numbers(span)
        }
        Kind::Scratch => {
            row.text(&name).text(agent(KnownField::Agent));
            row.numbers([get(KnownField::Queue), entry.tid(), get(KnownField::Flags)]);
            row.numbers([entry.start.0, entry.end.0, get(KnownField::Bytes)])
        }
        Kind::Graph => {
            row.numbers([entry.id(), entry.tid()]).text(agent(KnownField::Agent));
            row.numbers([KnownField::Graph, KnownField::Kernels].map(get));
            row.numbers([entry.start.0, entry.end.0])
        }
        _ => row.text(&name).numbers([pid, entry.tid()]).numbers(span),
    };
}

fn write_stats(stats: Stats, texts: &Texts, create: Create) -> io::Result<()> {
    let mut domains = Vec::new();
    for (kind, table) in stats.tables() {
        let (mut csv, total) =
            (Csv::new(create(&suffix(kind, "stats"))?, STATS_HEADER)?, table.total);
        table
            .rows(texts)
            .try_for_each(|(name, row)| write_moments(&mut csv, &name, row, total.totals.sum))?;
        csv.finish()?;
        domains.push((kind.info().sdk_domain, total));
    }
    if domains.is_empty() {
        return Ok(());
    }
    domains.sort_by_key(|(_, row)| Reverse(row.totals.sum));
    let total = domains.iter().map(|(_, row)| row.totals.sum).fold(0, u64::saturating_add);
    let mut csv = Csv::new(create(DOMAINS)?, STATS_HEADER)?;
    domains.into_iter().try_for_each(|(name, row)| write_moments(&mut csv, name, row, total))?;
    csv.finish()
}

fn write_moments(csv: &mut Csv, name: &str, row: Moments, total: u64) -> io::Result<()> {
    let nanos =
        |value: f64| if value > 0.01 { format!("{value:.6}") } else { scientific(value, 8) };
    let percent = match row.percent_of(total) {
        percent if percent >= 1.0 => format!("{percent:.2}"),
        percent if percent > 0.01 => format!("{percent:.4}"),
        percent => scientific(percent, 3),
    };
    csv.text(name)
        .numbers([row.totals.count, row.totals.sum])
        .bare(Some(nanos(row.mean())))
        .bare(Some(percent));
    csv.numbers([row.min, row.totals.max]).bare(Some(nanos(row.variance().sqrt()))).end_row()
}

/// Formats a number as C's `%e` does, with a sign and two digits in the exponent.
fn scientific(value: f64, digits: usize) -> String {
    let text = format!("{value:.digits$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}
