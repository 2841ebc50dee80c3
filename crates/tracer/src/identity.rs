//! Who this process is.

use crate::{Retention, Tracer};
use rocprof_core::clock;
use rocprof_record::{Kind, Schema};
use rocprof_settings::{Job, environment, host_name};
use rocprof_trace::{Instance, Keep, Metadata};
use std::ffi::{CStr, c_char};

unsafe extern "C" {
    static program_invocation_short_name: *const c_char;
}

fn program() -> String {
    // SAFETY: glibc points it at a C string before any constructor runs.
    unsafe { CStr::from_ptr(program_invocation_short_name) }.to_string_lossy().into_owned()
}

/// All but the names of files.
pub(crate) fn metadata(tracer: &Tracer) -> Metadata {
    let pid = std::process::id();
    Metadata {
        producer: concat!("rocprof-rs ", env!("CARGO_PKG_VERSION")).to_owned(),
        program: program(),
        host: host_name(),
        pid,
        rank: Job::find(&environment).rank,
        forked_from: None,
        clock: clock::name().to_owned(),
        kinds: tracer.settings.kinds.clone(),
        context: tracer.context.index() as u8,
        live_file: None,
        nonce: clock::realtime() ^ u64::from(pid) << 42,
        instance: Instance::current(),
        keeps: match tracer.settings.retention {
            Retention::First { .. } => Keep::All,
            Retention::Last { .. } => Keep::Last,
            Retention::Totals => Keep::Totals,
        },
        earlier_events: 0,
        operations: schema_but_for_hip(),
    }
}

/// HIP's functions are many, so each is described when it is first called.
fn schema_but_for_hip() -> Schema {
    let mut schema = Schema::current();
    schema.operations.retain(|operation| operation.kind != Kind::Hip);
    schema
}
