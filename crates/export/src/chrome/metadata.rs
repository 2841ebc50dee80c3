//! Describes a process apart from its events: its names, agents, code objects and kernels.

use super::event::{Event, TrackId};
use crate::Error;
use crate::syntax::json::{Document, Hex, Micros};
use crate::walk::tracks::{Group, Tracks};
use rocprof_symbols::Symbols;
use rocprof_trace::{Kernel, Outcome, Process, Texts};
use serde::Serialize;
use serde_json::{Value, json};
use std::io::Write;

#[derive(Serialize)]
struct CodeObject<'a> {
    code_object_id: u64,
    agent: u64,
    uri: &'a str,
    load_base: Hex,
    load_size: u64,
    loaded: Micros,
    #[serde(skip_serializing_if = "Option::is_none")]
    unloaded: Option<Micros>,
}

pub(super) fn write(
    events: &mut Document<impl Write>,
    process: &Process,
    texts: &Texts,
    symbols: &mut Symbols,
    pid: u64,
    tracks: &Tracks,
    outcome: &Outcome,
) -> Result<(), Error> {
    let (metadata, catalog) = (&process.metadata, &process.catalog);
    let text = |id| texts.get(id).unwrap_or_default();
    let describe = |what, tid, args: Value| Event::metadata(what, TrackId { pid, tid }, args);

    let name = metadata.rank.map_or_else(
        || metadata.program.clone(),
        |rank| format!("{} rank {rank}", metadata.program),
    );
    events.push(describe("process_name", pid, json!({ "name": name })))?;
    let args = json!({
        "host": metadata.host, "dropped": outcome.losses.total(), "exited": catalog.end.is_some(),
    });
    events.push(describe("process_facts", pid, args))?;
    let threads =
        catalog.threads.values().map(|thread| (thread.tid.0.into(), text(thread.name).to_owned()));
    let lanes = tracks.all.iter().enumerate().filter_map(|(index, track)| match track.group {
        Group::Thread(_) => None,
        _ => Some((tracks.tid(index), track.name(catalog, texts)?)),
    });
    for (tid, name) in threads.chain(lanes) {
        events.push(describe("thread_name", tid, json!({ "name": name })))?;
    }
    for agent in catalog.agents.values() {
        let args = json!({
            "agent": agent.index,
            "type": if agent.is_gpu { "GPU" } else { "CPU" },
            "node": agent.node,
            "name": text(agent.name),
            "product": text(agent.product),
            "compute_units": agent.compute_units,
        });
        events.push(describe("agent", pid, args))?;
    }
    for object in &catalog.code_objects {
        let time = |ticks| Micros(catalog.timeline.nanos(ticks));
        let args = CodeObject {
            code_object_id: object.id,
            agent: object.agent,
            uri: text(object.uri),
            load_base: Hex(object.load_base),
            load_size: object.load_size,
            loaded: time(object.loaded),
            unloaded: catalog.unloads.get(&object.id).copied().map(time),
        };
        events.push(Event::metadata("code_object", TrackId { pid, tid: pid }, args))?;
    }
    for Kernel { symbol: kernel, .. } in process.kernels()?.into_values() {
        let args = json!({
            "kernel_id": kernel.id,
            "code_object_id": kernel.code_object,
            "name": symbols.kernel(kernel.name).unwrap_or_default(),
            "symbol": text(kernel.name),
            "kernel_object": Hex(kernel.kernel_object),
            "kernarg_bytes": kernel.kernarg_bytes,
            "lds_bytes": kernel.lds_bytes,
            "scratch_bytes": kernel.scratch_bytes,
        });
        events.push(describe("kernel_symbol", pid, args))?;
    }
    Ok(())
}
