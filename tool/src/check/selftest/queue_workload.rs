//! Checks the assumptions about the GPU on which tracing a program's own queues rests.
//!
//! The tracer writes its signal into a packet whose header is already valid. That is safe only if
//! the GPU fetches no packet beyond the write index and the last doorbell, both of which the tracer
//! holds back. HSA does not promise that. If a GPU does fetch further, these kernels run without
//! the signal, and the trace has no times for them.

use super::hsa_workload::{Launcher, barrier, grid_of};
use super::log::{Entry, Times, step, timed};
use super::rocr::{Result, Rocr};
use crate::check::loaded::Loaded;
use hsa_sys::hsa_signal_t;
use std::io::Read;
use std::time::Duration;

const ROUNDS: u64 = 50;
const REUSES: u64 = 200;
/// Long enough for the other process to make the driver map the queues again.
const PAUSE: Duration = Duration::from_millis(2);
const NO_SIGNAL: hsa_signal_t = hsa_signal_t { handle: 0 };

/// What [`churn`] prints once it has made a queue on every GPU.
pub(super) const IS_CHURNING: &str = "making and destroying queues";

pub(super) fn run(library: Loaded) -> Result<()> {
    step("starting ROCr");
    let rocr = Rocr::start(library)?;
    let agents = rocr.agents()?;
    for (index, gpu) in agents.iter().filter(|agent| agent.is_gpu).enumerate() {
        let step = |what: &str| step(format!("{what} on GPU {index}"));
        step("loading a kernel");
        let Some(launcher) = Launcher::new(rocr, &agents, gpu)? else { continue };
        step("pausing between a packet's header and its doorbell");
        (0..ROUNDS).try_for_each(|round| pause_before_doorbell(&launcher, round))?;
        step("ringing for the later of two slots first");
        (0..ROUNDS).try_for_each(|round| reverse_slots(&launcher, 2 * round))?;
        step("using a signal again at once");
        reuse_signal(&launcher)?;
        rocr.destroy(launcher.queue)?;
    }
    step("shutting ROCr down");
    rocr.shut_down()
}

/// Pauses between writing a packet and ringing its doorbell. The packet ahead is rung meanwhile, so
/// the GPU has reason to read the ring.
fn pause_before_doorbell(launcher: &Launcher, number: u64) -> Result<()> {
    let Launcher { rocr, ref queue, .. } = *launcher;
    let host = until_idle(launcher, || {
        let first = rocr.reserve(queue, 2)?;
        rocr.write(queue, first + 1, launcher.dispatch(grid_of(number), NO_SIGNAL))?;
        rocr.write(queue, first, barrier(NO_SIGNAL, NO_SIGNAL))?;
        rocr.ring(queue, first)?;
        std::thread::sleep(PAUSE);
        rocr.ring(queue, first + 1)
    })?;
    Entry::Work(launcher.work(grid_of(number), None, None, host)).print();
    Ok(())
}

/// Rings for the later of two slots first, as when two threads share a queue and the first is slow.
fn reverse_slots(launcher: &Launcher, number: u64) -> Result<()> {
    let Launcher { rocr, ref queue, .. } = *launcher;
    let grids = [number, number + 1].map(grid_of);
    let host = until_idle(launcher, || {
        let [earlier, later] = [rocr.reserve(queue, 1)?, rocr.reserve(queue, 1)?];
        rocr.write(queue, later, launcher.dispatch(grids[1], NO_SIGNAL))?;
        rocr.ring(queue, later)?;
        rocr.write(queue, earlier, launcher.dispatch(grids[0], NO_SIGNAL))?;
        std::thread::sleep(PAUSE);
        rocr.ring(queue, earlier)
    })?;
    grids.into_iter().for_each(|grid| Entry::Work(launcher.work(grid, None, None, host)).print());
    Ok(())
}

/// Uses one signal again at once. The tracer reads a kernel's times from the program's signal at
/// that moment, so they must be there by the time that its value falls.
fn reuse_signal(launcher: &Launcher) -> Result<()> {
    let Launcher { rocr, gpu, ref queue, .. } = *launcher;
    let (done, mut work) = (rocr.signal()?, Vec::new());
    for grid in (0..REUSES).map(grid_of) {
        let (result, host) = timed(|| {
            rocr.submit(queue, launcher.dispatch(grid, done))?;
            rocr.spin(done)
        });
        result?;
        work.push(launcher.work(grid, Some(rocr.packet_times(gpu, done)?), None, host));
        rocr.reset(done)?;
    }
    work.into_iter().for_each(|work| Entry::Work(work).print());
    Ok(())
}

/// Returns the host's times from before `submit` to the end of all that it submits.
fn until_idle(launcher: &Launcher, submit: impl FnOnce() -> Result<()>) -> Result<Times> {
    let Launcher { rocr, ref queue, .. } = *launcher;
    let done = rocr.signal()?;
    let (result, host) = timed(|| {
        submit()?;
        rocr.submit(queue, barrier(NO_SIGNAL, done))?;
        rocr.wait(done)
    });
    result.map(|()| host)
}

/// Makes and destroys queues until its standard input ends. The driver then maps every process's
/// queues again, and the GPU reads their write indices with no doorbell.
pub(super) fn churn(library: Loaded) -> Result<()> {
    let rocr = Rocr::start(library)?;
    let agents = rocr.agents()?;
    let go_round = || {
        agents.iter().filter(|agent| agent.is_gpu).try_for_each(|gpu| {
            let queue = rocr.queue(gpu, 64)?;
            // ROCr 5.2 can hang if a queue is destroyed before its event thread has picked it up.
            std::thread::sleep(PAUSE / 4);
            rocr.destroy(queue)
        })
    };
    go_round()?;
    step(IS_CHURNING);
    let input = std::thread::spawn(|| std::io::stdin().read(&mut [0]));
    while !input.is_finished() {
        go_round()?;
        std::thread::sleep(PAUSE / 8);
    }
    rocr.shut_down()
}
