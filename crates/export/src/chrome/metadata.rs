//! What is known of a process besides its events: names, agents, code objects and kernels.

use crate::Error;
use crate::syntax::json::{Array, Hex, Object};
use crate::walk::tracks::{Group, Tracks};
use rocprof_symbols::Symbols;
use rocprof_trace::{Kernel, Outcome, Process, Texts};
use std::io::Write;

pub(super) fn write(
    array: &mut Array<impl Write>,
    process: &Process,
    texts: &Texts,
    symbols: &mut Symbols,
    pid: u64,
    tracks: &Tracks,
    outcome: &Outcome,
) -> Result<(), Error> {
    let (metadata, catalog) = (&process.metadata, &process.catalog);
    let text = |id| texts.get(id).unwrap_or_default();
    let mut describe = |what: &str, tid: u64, fill: &dyn Fn(&mut Object)| {
        array.push(|object| {
            object
                .set("ph", "M")
                .set("name", what)
                .set("pid", pid)
                .set("tid", tid)
                .nest("args", fill);
        })
    };

    let name = metadata.rank.map_or_else(
        || metadata.program.clone(),
        |rank| format!("{} rank {rank}", metadata.program),
    );
    describe("process_name", pid, &|args| _ = args.set("name", name.as_str()))?;
    describe("process_facts", pid, &|args| {
        args.set("host", metadata.host.as_str())
            .set("dropped", outcome.losses.total())
            .set("exited", catalog.end.is_some());
    })?;
    let threads =
        catalog.threads.values().map(|thread| (thread.tid.0.into(), text(thread.name).to_owned()));
    let lanes = tracks.all.iter().enumerate().filter_map(|(index, track)| match track.group {
        Group::Thread(_) => None,
        _ => Some((tracks.tid(index), track.name(catalog, texts)?)),
    });
    for (tid, name) in threads.chain(lanes) {
        describe("thread_name", tid, &|args| _ = args.set("name", name.as_str()))?;
    }
    for agent in catalog.agents.values() {
        describe("agent", pid, &|args| {
            args.set("agent", agent.index)
                .set("type", if agent.is_gpu { "GPU" } else { "CPU" })
                .set("node", agent.node);
            args.set("name", text(agent.name))
                .set("product", text(agent.product))
                .set("compute_units", agent.compute_units);
        })?;
    }
    for object in &catalog.code_objects {
        describe("code_object", pid, &|args| {
            args.set("code_object_id", object.id)
                .set("agent", object.agent)
                .set("uri", text(object.uri));
            args.set("load_base", Hex(object.load_base)).set("load_size", object.load_size);
            args.set("loaded", catalog.timeline.nanos(object.loaded));
            if let Some(&unloaded) = catalog.unloads.get(&object.id) {
                args.set("unloaded", catalog.timeline.nanos(unloaded));
            }
        })?;
    }
    for Kernel { symbol: kernel, .. } in process.kernels()?.into_values() {
        let name = symbols.kernel(kernel.name).unwrap_or_default();
        describe("kernel_symbol", pid, &|args| {
            args.set("kernel_id", kernel.id)
                .set("code_object_id", kernel.code_object)
                .set("name", name)
                .set("symbol", text(kernel.name));
            args.set("kernel_object", Hex(kernel.kernel_object))
                .set("kernarg_bytes", kernel.kernarg_bytes);
            args.set("lds_bytes", kernel.lds_bytes).set("scratch_bytes", kernel.scratch_bytes);
        })?;
    }
    Ok(())
}
