//! `rocprof-rs start`: begins a capture in a job on standby, or resumes any other job.

use super::{Addressee, conclude, moment, processes, realtime};
use crate::launch::request::CaptureFlags;
use clap::Args;
use rocprof_control::{Capture, RunningJob, Started};
use rocprof_trace::text::{date, time};
use std::time::Duration;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    addressee: Addressee,
    /// Stop again after this time, such as 10s; the command does not wait for that
    #[arg(long = "for", value_name = "TIME", value_parser = length)]
    length: Option<Duration>,
    /// Wait until this time, such as 14:05:30; all hosts that are given it make one run
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    at: Option<u64>,
    #[command(flatten)]
    choice: CaptureFlags,
}

fn length(text: &str) -> Result<Duration, &'static str> {
    Some(rocprof_settings::time(text)?).filter(|it| !it.is_zero()).ok_or("expected a time above 0")
}

/// Sleeps until a moment of the real-time clock, which may be set meanwhile.
fn sleep_until(moment: u64) {
    while let left @ 1.. = moment.saturating_sub(realtime()) {
        std::thread::sleep(Duration::from_nanos(left).min(Duration::from_secs(1)));
    }
}

/// Says how the processes have answered.
pub fn describe(Started { recording, idle, .. }: &Started) -> String {
    let answered = format!("{} answered", processes(recording + idle));
    match idle {
        0 => answered,
        _ if *recording == 0 => format!("{answered}; recording begins at the next traced call"),
        _ => format!("{answered}; for {idle} of them, recording begins at the next traced call"),
    }
}

pub fn run(Arguments { addressee, length, at, choice }: Arguments) -> crate::Outcome {
    let (capture, kinds) = choice.request()?.capture();
    let capture = Capture { id: at.unwrap_or_else(realtime), ..capture };
    let mut job = RunningJob::find(addressee.scope())?;
    job.check(&capture, &kinds)?;
    if let Some(at) = at {
        if let late @ 1.. = realtime().saturating_sub(at) {
            return Err(format!("--at: {} was {} ago", date(at), time(late)).into());
        }
        // The job is found just before, so that the start itself is quick.
        sleep_until(at.saturating_sub(100_000_000));
        job = RunningJob::find(addressee.scope())?;
        sleep_until(at);
    }
    let (job, started) = job.start(capture, length)?;
    println!("{}", describe(&started));
    Ok(conclude(&job, started.recording + started.idle, &started.silent))
}
