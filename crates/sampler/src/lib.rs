//! Samples the threads of a program and of all that it starts, from a thread of the launcher.
//!
//! Nothing runs in the program's process, and it gets no signal. The kernel writes a record for
//! each sample, context switch, mapping and thread to a ring for each CPU. Our thread merges the
//! rings by time, unwinds each sample's copy of the stack, and writes a sample file for each
//! process. If it falls behind, the kernel drops records and counts them, and the program goes on.
//!
//! Perf events see only running threads. So our thread also reads the stack of a thread that it
//! finds blocked, as a debugger would but without stopping it.

mod address_space;
mod binary;
mod blocked;
mod clock;
mod collector;
mod events;
mod output;
mod process;
mod prologue;
mod refusal;
mod ring;
mod thread;
mod unwind;

pub use refusal::Refusal;

use collector::Collector;
use events::Events;
use rocprof_settings::{Job, Lineage};
use std::fs::File;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

/// Says how to sample, and where to store the samples.
pub struct Settings {
    /// The number of samples for each second that a thread runs.
    pub rate: NonZero<u32>,
    pub directory: PathBuf,
    /// The most bytes that are kept for one process. The oldest samples go first.
    pub max_bytes: u64,
    /// The lineage of the launch.
    pub lineage: Lineage,
    /// The launcher's own part in a job.
    pub job: Job,
}

impl Settings {
    fn period(&self) -> u64 {
        1_000_000_000 / u64::from(self.rate.get())
    }
}

/// Says what went wrong while sampling.
#[derive(Default)]
pub struct Faults {
    /// The number of samples and context switches for which the kernel had no room.
    pub lost: u64,
    /// The first failure to store samples.
    pub error: Option<io::Error>,
}

/// Holds the thread that takes the samples.
pub struct Sampler {
    thread: JoinHandle<Faults>,
    program: Sender<Option<u32>>,
    wakeup: File,
}

impl Sampler {
    /// Samples each program that the calling thread starts from now on, from its `exec`.
    pub fn start(settings: Settings) -> Result<Self, Refusal> {
        let events = Events::open(&settings)?;
        let wakeup = events.wakeup().map_err(Refusal::Other)?;
        let (program, ended) = channel();
        let work = move || Collector::new(settings, events.has_kernel_time).run(events, &ended);
        let builder = std::thread::Builder::new().name("sampler".into());
        let thread = without_signals(|| builder.spawn(work)).map_err(Refusal::Other)?;
        Ok(Self { thread, program, wakeup })
    }

    /// Stops sampling, and closes the sample files. `program` is the pid of the process that was
    /// started, whose samples are kept if no other's are.
    pub fn finish(mut self, program: Option<u32>) -> Faults {
        // After a failure of either, the thread has ended or sees the message at its next turn.
        let _ = self.program.send(program);
        let _ = self.wakeup.write_all(&1u64.to_ne_bytes());
        let failure = || Some(io::Error::other("the sampler has failed"));
        self.thread.join().unwrap_or_else(|_| Faults { lost: 0, error: failure() })
    }
}

/// Runs `work` with all signals blocked. A thread that it starts takes none of the launcher's.
fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are plain data, and valid for the calls.
    unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}
