//! Describes a process and its host. The JSON file and the database have the same facts.

use crate::ExportOptions;
use rocprof_record::TextId;
use rocprof_trace::{Metadata, Process};
use serde_json::{Value, json};

/// Returns the number that stands for a process's host.
pub(super) fn node_id(process: &Metadata) -> u64 {
    TextId::of(process.host.as_bytes()).0 >> 32
}

/// Returns a process's command line if the launch started that program, and else the program's
/// name, which is all that a trace has.
pub(super) fn command<'a>(process: &'a Metadata, options: &'a ExportOptions) -> &'a [String] {
    let program = options.command.first().and_then(|path| path.rsplit('/').next());
    if program == Some(&process.program) {
        &options.command
    } else {
        std::slice::from_ref(&process.program)
    }
}

pub(super) fn describe(process: &Process, options: &ExportOptions) -> Value {
    let (metadata, timeline) = (&process.metadata, &process.catalog.timeline);
    let [first, last] =
        [timeline.first(), timeline.last()].map(|anchor| anchor.unwrap_or_default().nanos.0);
    let mut object = json!({
        "node": {
            "id": node_id(metadata),
            "hash": node_id(metadata),
            "machine_id": metadata.host,
            "system_name": "Linux",
            "hostname": metadata.host,
            "release": "",
            "version": "",
            "hardware_name": "",
            "domain_name": "",
        },
        "pid": metadata.pid,
        "init_time": first,
        "fini_time": last,
        "command": command(metadata, options),
        "config": options.config.as_ref().unwrap_or(&json!({})),
    });
    if let Some(rank) = metadata.rank {
        object["rank"] = rank.into();
    }
    object
}
