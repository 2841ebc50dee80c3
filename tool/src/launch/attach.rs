//! `rocprof-rs --attach PID`: captures a process that is on standby, and writes the results as the
//! launcher does for a program of its own.

use super::request::{Attach, Request};
use super::results::Results;
use super::store::Store;
use crate::control::{conclude, realtime, start, stop};
use crate::warn;
use rocprof_control::{Capture, Error, RunningJob};
use rocprof_settings::{Job, ProcessInfo, vars};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::ffi::OsString;
use std::io::{self, BufRead};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

const POLLING_INTERVAL: Duration = Duration::from_millis(10);

fn command_of(pid: u32) -> Vec<OsString> {
    let words = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let words = words.strip_suffix(b"\0").unwrap_or(&words).split(|&byte| byte == 0);
    words.map(|word| OsString::from_vec(word.to_vec())).collect()
}

/// Returns a flag that is set by a signal which asks us to end, and if `at_enter`, by a line of input.
fn watch_the_user(at_enter: bool) -> io::Result<Arc<AtomicBool>> {
    let wants_end = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        // A second signal ends us, even while the results are being written.
        signal_hook::flag::register_conditional_default(signal, wants_end.clone())?;
        signal_hook::flag::register(signal, wants_end.clone())?;
    }
    if at_enter {
        let wants_end = wants_end.clone();
        // A script's background command has no input, and is ended by a signal.
        let read = || io::stdin().lock().skip_until(b'\n').is_ok_and(|bytes| bytes > 0);
        std::thread::spawn(move || wants_end.fetch_or(read(), Relaxed));
    }
    Ok(wants_end)
}

pub fn run(mut request: Request, attach: &Attach) -> crate::Outcome {
    let job = RunningJob::find(attach.scope())?;
    if let Some(target) = job.targets.iter().find(|target| target.identity.standby.is_none()) {
        return Err(Error::NotOnStandby(target.identity.pid).into());
    }
    let (capture, kinds) = request.capture();
    job.check(&capture, &kinds)?;
    request.command = command_of(attach.pid);
    request.notes.iter().for_each(warn);

    let (began, wants_end) = (SystemTime::now(), watch_the_user(attach.length.is_none())?);
    let (job, started) = job.start(Capture { id: realtime(), ..capture }, attach.length)?;
    let advice = if attach.length.is_none() { "; press Enter or Ctrl-C to detach" } else { "" };
    warn(format_args!("{}{advice}", start::describe(&started)));
    let since = Instant::now();
    while !wants_end.load(Relaxed)
        && attach.length.is_none_or(|length| since.elapsed() < length)
        && job.targets.iter().any(|target| target.is_alive())
    {
        std::thread::sleep(POLLING_INTERVAL);
    }
    wants_end.store(true, Relaxed);

    let (job, stopped) = job.stop()?;
    stopped.captures.iter().for_each(|capture| rocprof_trace::fold_dead(capture, None));
    let Some((trace, directory)) = stop::complete(&job, &stopped).zip(stopped.captures.first())
    else {
        return Err("nothing was recorded: the process made no traced call meanwhile".into());
    };
    let results =
        Results::new(&request, ProcessInfo::new(request.command.clone(), Job::find(&request)));
    let is_whole = results.finish_capture(&trace, &Store::of_capture(directory, began));
    if !is_whole && vars::STRICT.is_on(&request) {
        return Err("--strict: the results are incomplete".into());
    }
    Ok(if stopped.silent.is_empty() {
        ExitCode::SUCCESS
    } else {
        conclude(&job, 0, &stopped.silent)
    })
}
