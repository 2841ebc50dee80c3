//! Who this process is.

use crate::{Retention, Tracer};
use rocprof_core::clock;
use rocprof_record::{Kind, Schema};
use rocprof_trace::{Instance, Keep, Metadata};
use std::ffi::{CStr, c_char};

/// Each launcher's variable for the rank, with one that it sets only for its own ranks:
/// a Slurm batch script has a `SLURM_PROCID` too.
const RANK_VARIABLES: [(&str, Option<&str>); 5] = [
    ("OMPI_COMM_WORLD_RANK", None),
    ("MV2_COMM_WORLD_RANK", None),
    ("PMIX_RANK", None),
    ("PMI_RANK", None),
    ("SLURM_PROCID", Some("SLURM_STEP_ID")),
];

unsafe extern "C" {
    static program_invocation_short_name: *const c_char;
}

fn rank() -> Option<u32> {
    let is_set = |name| std::env::var_os(name).is_some();
    let mut variables = RANK_VARIABLES.into_iter().filter(|(_, proof)| proof.is_none_or(is_set));
    variables.find_map(|(name, _)| std::env::var(name).ok()?.parse().ok())
}

fn host() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the buffer has room for the length given, and a terminator after it.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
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
        host: host(),
        pid,
        rank: rank(),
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
