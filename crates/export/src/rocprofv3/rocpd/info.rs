//! Inserts the rows that describe a process and its machine.

use super::rows::Rows;
use crate::ExportOptions;
use crate::rocprofv3::metadata::{command, node_id};
use crate::rocprofv3::{Agents, code};
use crate::syntax::sqlite::Cell::{Number, Text};
use rocprof_counter_values::ColumnInfo;
use rocprof_symbols::Symbols;
use rocprof_trace::{Kernel, Process, Texts};
use rusqlite::Result;
use serde_json::json;

pub(super) fn process(rows: &mut Rows, process: &Process, options: &ExportOptions) -> Result<()> {
    let (metadata, timeline) = (&process.metadata, &process.catalog.timeline);
    let (node, host) = (Number(node_id(metadata)), Text(&metadata.host));
    rows.insert(
        "info_node",
        &[
            ("id", node),
            ("hash", node),
            ("machine_id", host),
            ("system_name", Text("Linux")),
            ("hostname", host),
        ],
    )?;
    let [start, end] = [timeline.first(), timeline.last()]
        .map(|anchor| anchor.map(|anchor| anchor.nanos.0).into());
    let extdata = metadata.rank.map_or(json!({}), |rank| json!({ "rank": rank })).to_string();
    rows.insert(
        "info_process",
        &[
            ("id", Number(metadata.pid.into())),
            ("init", start),
            ("fini", end),
            ("start", start),
            ("end", end),
            ("command", Text(&command(metadata, options).join(" "))),
            ("extdata", Text(&extdata)),
        ],
    )
    .map(drop)
}

pub(super) fn agents(rows: &mut Rows, agents: &Agents) -> Result<()> {
    for agent in agents.all() {
        rows.insert(
            "info_agent",
            &[
                ("id", Number(agent.node())),
                ("type", Text(agent.type_name())),
                ("absolute_index", Number(agent.node())),
                ("logical_index", Number(agent.logical_node)),
                ("type_index", Number(agent.type_index)),
                ("uuid", agent.property("device_id").into()),
                ("name", Text(agent.name)),
                ("model_name", Text(agent.model())),
                ("vendor_name", Text(agent.vendor())),
                ("product_name", Text(agent.product)),
                ("user_name", Text(agent.product)),
                ("extdata", Text(&agent.to_json().to_string())),
            ],
        )?;
    }
    Ok(())
}

pub(super) fn code_objects(
    rows: &mut Rows,
    process: &Process,
    agents: &Agents,
    texts: &Texts,
) -> Result<()> {
    for object in &process.catalog.code_objects {
        let uri = texts.get(object.uri).unwrap_or_default();
        let extdata = code::describe_object(object, agents, texts).to_string();
        rows.insert(
            "info_code_object",
            &[
                ("id", Number(object.id)),
                ("agent_id", agents.get(object.agent).map(|agent| agent.node()).into()),
                ("uri", Text(uri)),
                ("load_base", Number(object.load_base)),
                ("load_size", Number(object.load_size)),
                ("load_delta", Number(object.load_base)),
                ("storage_type", Text(if code::is_in_memory(uri) { "MEMORY" } else { "FILE" })),
                ("extdata", Text(&extdata)),
            ],
        )?;
    }
    Ok(())
}

pub(super) fn kernel(
    rows: &mut Rows,
    kernel: &Kernel,
    symbols: &mut Symbols,
    texts: &Texts,
) -> Result<()> {
    let Kernel { symbol, registers } = kernel;
    let extdata = code::describe_kernel(kernel, symbols, texts).to_string();
    rows.insert(
        "info_kernel_symbol",
        &[
            ("id", Number(symbol.id)),
            ("code_object_id", Number(symbol.code_object)),
            (
                "kernel_name",
                Text(&code::descriptor_name(texts.get(symbol.name).unwrap_or_default())),
            ),
            ("display_name", Text(&code::formatted_name(symbol, symbols))),
            ("kernel_object", Number(symbol.kernel_object)),
            ("kernarg_segment_size", Number(symbol.kernarg_bytes)),
            ("kernarg_segment_alignment", Number(symbol.kernarg_alignment)),
            ("group_segment_size", Number(symbol.lds_bytes)),
            ("private_segment_size", Number(symbol.scratch_bytes)),
            ("sgpr_count", Number(registers.scalar)),
            ("arch_vgpr_count", Number(registers.vector)),
            ("accum_vgpr_count", Number(registers.accumulation)),
            ("extdata", Text(&extdata)),
        ],
    )
    .map(drop)
}

/// Returns the ID of a counter's row, of which it has one for each GPU.
pub(super) fn counter_id(agent: u64, column: usize) -> u64 {
    (column as u64 + 1) << u8::BITS | agent & u64::from(u8::MAX)
}

pub(super) fn counter(rows: &mut Rows, info: &ColumnInfo, agents: &Agents) -> Result<()> {
    let (block, event) = info.event.map(|(block, event)| (block, u64::from(event))).unzip();
    rows.insert(
        "info_pmc",
        &[
            ("id", Number(counter_id(info.agent, info.column))),
            ("agent_id", agents.get(info.agent).map(|agent| agent.node()).into()),
            ("target_arch", Text("GPU")),
            ("event_code", event.into()),
            ("name", Text(info.name)),
            ("symbol", Text(info.name)),
            ("description", Text(info.description)),
            ("component", Text("rocm")),
            ("value_type", Text("ABS")),
            ("block", Text(block.unwrap_or_default())),
            ("expression", Text(info.expression.unwrap_or_default())),
            ("is_constant", Number(0)),
            ("is_derived", Number(info.expression.is_some().into())),
        ],
    )
    .map(drop)
}
