//! The CPUs on which our threads run: all that the job was given.
//!
//! A new thread inherits the CPUs of the one that starts it, which an OpenMP runtime may have pinned
//! to one core. libgomp pins the primary thread in its constructor, and that runs before ours.

use crate::directory::thread_ids;
use std::cell::UnsafeCell;

const WORDS: usize = size_of::<libc::cpu_set_t>() / 8;

struct Cpus(UnsafeCell<[u64; WORDS]>);

// SAFETY: it is written only while the library is relocated, before any of its other code runs.
unsafe impl Sync for Cpus {}

static AT_LOAD: Cpus = Cpus(UnsafeCell::new([0; WORDS]));

// The loader calls the resolver of an indirect function as it relocates the library, which is before
// any library's constructor. libc is not ready then, so the resolver makes the system call itself.
std::arch::global_asm!(
    ".pushsection .text.rocprof_rs_read_affinity,\"ax\",@progbits",
    ".type rocprof_rs_read_affinity,@gnu_indirect_function",
    "rocprof_rs_read_affinity:",
    "mov eax, {call}",
    "xor edi, edi",
    "mov esi, {bytes}",
    "lea rdx, [rip + {cpus}]",
    "syscall",
    "ret",
    ".popsection",
    ".pushsection .data.rel.ro.rocprof_rs_read_affinity,\"awR\",@progbits",
    ".balign 8",
    ".quad rocprof_rs_read_affinity",
    ".popsection",
    call = const libc::SYS_sched_getaffinity,
    bytes = const WORDS * 8,
    cpus = sym AT_LOAD,
);

/// Returns the CPUs on which the process could run when the library was loaded, and those on which
/// any of its threads can now. The second part is for a library that a pinned thread has opened.
pub(super) fn cpus_of_the_job() -> libc::cpu_set_t {
    // SAFETY: nothing writes to `AT_LOAD` any more, and a `cpu_set_t` is just that many words.
    unsafe {
        let mut all = *AT_LOAD.0.get();
        for thread in thread_ids() {
            let mut cpus = [0u64; WORDS];
            libc::sched_getaffinity(thread, size_of_val(&cpus), cpus.as_mut_ptr().cast());
            for (all, cpus) in all.iter_mut().zip(cpus) {
                *all |= cpus;
            }
        }
        std::mem::transmute::<[u64; WORDS], libc::cpu_set_t>(all)
    }
}

/// Returns the numbers of the CPUs that the process was given.
pub fn allowed_cpus() -> impl Iterator<Item = u32> {
    let cpus = cpus_of_the_job();
    // SAFETY: each number is within the set.
    (0..64 * WORDS as u32).filter(move |&cpu| unsafe { libc::CPU_ISSET(cpu as usize, &cpus) })
}
