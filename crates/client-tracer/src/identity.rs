//! Collects the facts about this process that its trace file begins with.

use crate::Tracer;
use rocprof_core::clock;
use rocprof_record::Schema;
use rocprof_settings::{Job, Numbers, environment, host_name, vars};
use rocprof_trace::{Instance, Metadata, RunFacts, VERSION};
use std::ffi::{CStr, c_char};

/// The type and the owner of the note that holds a Go program's build ID.
const GO_BUILD_ID: &[u8] = b"\x04\0\0\0Go\0\0";

unsafe extern "C" {
    static program_invocation_short_name: *const c_char;
}

fn program() -> String {
    // SAFETY: glibc points it at a C string before any constructor runs.
    unsafe { CStr::from_ptr(program_invocation_short_name) }.to_string_lossy().into_owned()
}

/// Returns the process's metadata, without the names of other files.
pub(crate) fn metadata(tracer: &Tracer) -> Metadata {
    let (pid, now, job) = (std::process::id(), clock::realtime(), Job::find(&environment));
    let is_chosen_by_user = !vars::COUNTER_RUN.is_set(&environment);
    let run = RunFacts {
        lineage: tracer.settings.lineage.to_string(),
        began: Some(now),
        ranks: job.rank.and(job.size),
        traced_ranks: job.traced_ranks().map(Numbers::to_string),
        pass: vars::COUNTER_PASS.get(&environment).filter(|_| is_chosen_by_user).map(u32::from),
    };
    Metadata {
        producer: concat!("rocprof-rs ", env!("CARGO_PKG_VERSION")).to_owned(),
        program: program(),
        host: host_name(),
        pid,
        rank: job.rank,
        run,
        cores: Numbers::of(rocprof_os::allowed_cpus()).map(|cores| cores.to_string()),
        forked_from: None,
        clock: clock::name().to_owned(),
        kinds: tracer.settings.kinds.clone(),
        context: tracer.context.index() as u8,
        live_file: None,
        nonce: Metadata::nonce_of(now, pid),
        instance: Instance::current(),
        keeps: tracer.settings.retention.keeps(),
        earlier_events: 0,
        stream_offset: 0,
        reports_exit: tracer.settings.sees_immediate_exit && !is_go_program(),
        operations: Schema::default().into(),
        capture_since: None,
        snapshot_since: None,
        sampling: None,
        version: VERSION,
    }
}

/// Returns whether the executable has the note of Go's linker. Go's runtime exits by a system call
/// of its own, which we do not see.
fn is_go_program() -> bool {
    // SAFETY: the kernel's values describe the executable's program headers. Notes are loaded, and
    // lie at their address plus the offset by which the headers were moved.
    unsafe {
        let first = libc::getauxval(libc::AT_PHDR) as *const libc::Elf64_Phdr;
        let headers = std::slice::from_raw_parts(first, libc::getauxval(libc::AT_PHNUM) as usize);
        let of_type = |r#type| headers.iter().filter(move |header| header.p_type == r#type);
        let Some(own) = of_type(libc::PT_PHDR).next() else { return false };
        let is_loaded = |note: &&libc::Elf64_Phdr| {
            of_type(libc::PT_LOAD).any(|load| {
                load.p_vaddr <= note.p_vaddr
                    && note.p_vaddr + note.p_memsz <= load.p_vaddr + load.p_memsz
            })
        };
        of_type(libc::PT_NOTE).filter(is_loaded).any(|note| {
            let start = first.wrapping_byte_add(note.p_vaddr.wrapping_sub(own.p_vaddr) as usize);
            let notes = std::slice::from_raw_parts(start.cast::<u8>(), note.p_memsz as usize);
            notes.windows(GO_BUILD_ID.len()).any(|bytes| bytes == GO_BUILD_ID)
        })
    }
}
