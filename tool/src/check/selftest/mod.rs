//! `rocprof-rs selftest`: traces work on each GPU, and checks the trace against the runtime.
//!
//! Each workload runs twice, first without the library. So the report can show whether the machine
//! is at fault, or the tracer.

mod code_object;
mod compare;
mod elf;
mod hip_workload;
mod hsa_workload;
mod log;
mod queue_workload;
mod recorded;
mod rocr;
mod system;

use super::finding::Report;
use super::loaded::Loaded;
use super::program::Needs;
use super::trial::{Running, TimeLimit, Tracing, Trial};
use super::{Finding, Level, machine, runtimes};
use clap::{Args, ValueEnum};
use compare::{ClockError, Verdict};
use log::{Entry, Gpu};
use recorded::Recorded;
use rocprof_record::Kind;
use rocprof_settings::environment;
use rocprof_settings::vars::INTERCEPT_QUEUES;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const REPORT_IT: &str = "please report it, with this text";
const LINES_OF_STDERR: usize = 8;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    timeout: TimeLimit,
}

#[derive(Clone, Copy, ValueEnum)]
enum Runtime {
    Hsa,
    Queues,
    Churn,
    Hip,
}

#[derive(Args)]
pub struct Workload {
    runtime: Runtime,
    library: PathBuf,
}

/// Runs as the child.
pub fn serve(Workload { runtime, library }: Workload) -> crate::Outcome {
    let library = Loaded::open(&library).ok_or("the runtime's library does not load")?;
    match runtime {
        Runtime::Hsa => hsa_workload::run(library)?,
        Runtime::Queues => queue_workload::run(library)?,
        Runtime::Churn => queue_workload::churn(library)?,
        Runtime::Hip => hip_workload::run(library)?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn run(Arguments { timeout }: Arguments) -> crate::Outcome {
    let mut report = Report::default();
    report.add(system::describe())?;
    let library = runtimes::library(timeout);
    let has_library = library[0].level == Level::Fine;
    report.add(library)?;
    report.add(machine::permissions(timeout))?;
    report.add([machine::clock()])?;
    let (findings, rocm) =
        if has_library { runtimes::rocm(&Needs::default(), timeout) } else { (vec![], None) };
    report.add(findings)?;

    let mut test = Selftest { report, timeout, clock_error: 0 };
    match rocm {
        Some(rocm) => {
            test.hsa(&rocm.rocr)?;
            rocm.hip.map_or(Ok(()), |hip| test.hip(&hip))?;
        }
        None => test.report.add([Finding::info("workload", "not run, for the reasons above")])?,
    }
    test.report.end()
}

struct Selftest {
    report: Report,
    timeout: TimeLimit,
    /// The largest error of the runtime's clock, as measured with no tracer.
    clock_error: u64,
}

impl Selftest {
    fn hsa(&mut self, rocr: &Path) -> Result<(), Box<dyn Error>> {
        let (trial, log) = self.start("hsa", rocr, Tracing::Off)?;
        let gpus = log.iter().filter_map(|entry| match entry {
            Entry::Gpu(gpu) => Some(gpu),
            _ => None,
        });
        let gpus = gpus.enumerate();
        let describe = |(index, gpu): (usize, &Gpu)| {
            Finding::info("GPU", format!("{index}: {}", gpu.description))
        };
        self.report.add(gpus.clone().map(describe))?;
        if !self.has_run_untraced(&trial, &log)? {
            return Ok(());
        }
        let error = ClockError::of(&log);
        self.clock_error = error.most;
        self.report.add([clock_finding(&error)])?;

        let clock_error = self.clock_error;
        self.trace("hsa", rocr, "kernel,copy", |log, trace| {
            let judge = |(index, gpu)| judge_gpu(index, gpu, log, trace, clock_error);
            gpus.clone().flat_map(judge).collect()
        })?;
        let with_kernel: Vec<_> = gpus.filter(|(_, gpu)| gpu.has_kernel).collect();
        if with_kernel.is_empty() { Ok(()) } else { self.queues(rocr, &with_kernel) }
    }

    /// Checks the tracing of queues, while a second process makes and destroys queues.
    fn queues(&mut self, rocr: &Path, gpus: &[(usize, &Gpu)]) -> Result<(), Box<dyn Error>> {
        let mut churn = Running::start(words_for("churn", rocr), Tracing::Off)?;
        churn.wait_for_output(queue_workload::IS_CHURNING, self.timeout)?;
        let (trial, log) = self.start("queues", rocr, Tracing::Off)?;
        if self.has_run_untraced(&trial, &log)? {
            let clock_error = self.clock_error;
            self.trace("queues", rocr, "kernel", |log, trace| {
                let judge = |(index, gpu): &(usize, &Gpu)| {
                    let verdict = compare::work(log, trace, (Kind::Kernel, gpu.node), clock_error);
                    finding("queues", &format!("GPU {index}: "), verdict, &queue_advice())
                };
                gpus.iter().map(judge).collect()
            })?;
        }
        let churn = churn.finish(self.timeout)?;
        let failure = self.failure(&churn, &Entry::all_in(&churn.stdout));
        let advice =
            "the GPU may allow only one process; the check of queues proves less without it";
        let note = |fact| Finding::note("queues", format!("in a second process, {fact}"), advice);
        Ok(self.report.add(failure.map(note))?)
    }

    fn hip(&mut self, hip: &Path) -> Result<(), Box<dyn Error>> {
        let (trial, log) = self.start("hip", hip, Tracing::Off)?;
        if !self.has_run_untraced(&trial, &log)? {
            return Ok(());
        }
        let clock_error = self.clock_error;
        self.trace("hip", hip, "hip,kernel,copy", |log, trace| {
            vec![finding(
                "HIP work",
                "",
                compare::hip_calls(log, trace, clock_error),
                &queue_advice(),
            )]
        })
    }

    fn start(
        &self,
        runtime: &str,
        library: &Path,
        tracing: Tracing,
    ) -> Result<(Trial, Vec<Entry>), Box<dyn Error>> {
        let trial = Trial::run(words_for(runtime, library), tracing, self.timeout)?;
        let log = Entry::all_in(&trial.stdout);
        Ok((trial, log))
    }

    fn has_run_untraced(&mut self, trial: &Trial, log: &[Entry]) -> std::io::Result<bool> {
        let advice = "no tracer was loaded: if other programs do run here, please report it";
        let failure = self.failure(trial, log);
        self.report.add(failure.iter().map(|fact| Finding::problem("untraced", fact, advice)))?;
        Ok(failure.is_none())
    }

    fn trace(
        &mut self,
        runtime: &str,
        library: &Path,
        kinds: &str,
        judge: impl FnOnce(&[Entry], &Recorded) -> Vec<Finding>,
    ) -> Result<(), Box<dyn Error>> {
        let (trial, log) = self.start(runtime, library, Tracing::Of(kinds))?;
        let problem = |fact: String| Finding::problem("traced", fact, REPORT_IT);
        let mut findings =
            match (self.failure(&trial, &log), Recorded::read(trial.directory.path())) {
                (Some(failure), _) => vec![Finding::problem("traced", failure, queue_advice())],
                (None, Err(error)) => vec![problem(error.to_string())],
                (None, Ok(trace)) => {
                    let dropped = trace.dropped;
                    let losses =
                        (dropped > 0).then(|| problem(format!("{dropped} records were dropped")));
                    judge(&log, &trace).into_iter().chain(losses).collect()
                }
            };
        if findings.iter().any(|finding| finding.level == Level::Problem) {
            let kept = trial.directory.keep();
            findings.push(Finding::info("files", format!("{} has that run", kept.display())));
        }
        Ok(self.report.add(findings)?)
    }

    fn failure(&self, trial: &Trial, log: &[Entry]) -> Option<String> {
        let how = match trial.ending {
            Some(ending) if ending.success() => return None,
            Some(ending) => format!("ends ({ending})"),
            None => format!("hangs for {} s", self.timeout.seconds),
        };
        let step = log.iter().rev().find_map(|entry| match entry {
            Entry::Step(step) => Some(&step[..]),
            _ => None,
        });
        let printed: Vec<&str> = trial.stderr.lines().collect();
        let printed = printed[printed.len().saturating_sub(LINES_OF_STDERR)..].join("\n");
        Some(format!("the workload {how} while {}\n{printed}", step.unwrap_or("loading")))
    }
}

fn words_for(workload: &str, library: &Path) -> [OsString; 3] {
    ["selftest-workload".into(), workload.into(), library.into()]
}

/// Returns the advice for a failure that may come from tracing the program's own queues.
fn queue_advice() -> String {
    if INTERCEPT_QUEUES.is_on(&environment) {
        return REPORT_IT.to_owned();
    }
    format!("trace with {INTERCEPT_QUEUES}=1 if the selftest passes with that set, and {REPORT_IT}")
}

fn judge_gpu(
    index: usize,
    gpu: &Gpu,
    log: &[Entry],
    trace: &Recorded,
    clock_error: u64,
) -> [Finding; 2] {
    let place = format!("GPU {index}: ");
    let judge = |kind| compare::work(log, trace, (kind, gpu.node), clock_error);
    let kernels = if gpu.has_kernel {
        finding("kernels", &place, judge(Kind::Kernel), &queue_advice())
    } else {
        Finding::note(
            "kernels",
            format!("{place}not checked, since this release has no kernel for it"),
            "the check of HIP, if there is one below, runs a kernel of HIP's",
        )
    };
    [kernels, finding("copies", &place, judge(Kind::Copy), REPORT_IT)]
}

fn finding(subject: &'static str, place: &str, verdict: Verdict, advice: &str) -> Finding {
    match verdict {
        Ok(fact) => Finding::fine(subject, format!("{place}{fact}")),
        Err(fact) => Finding::problem(subject, format!("{place}{fact}"), advice),
    }
}

fn clock_finding(error: &ClockError) -> Finding {
    let [least, most] = [error.least, error.most].map(compare::micros);
    if !error.is_large() {
        let fact = format!("ROCr's times agree with the host's clock within {most}");
        return Finding::fine("untraced", fact);
    }
    Finding::note(
        "untraced",
        format!("ROCr's times are off the host's clock by {least} to {most}"),
        "a trace can place GPU work only that well, and the checks below allow for it",
    )
}
