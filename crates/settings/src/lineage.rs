//! Passes on, from parent to child, what a reader needs in order to tell runs apart.
//!
//! The ranks of a job do not communicate, so they cannot agree on an ID for their run. Instead each
//! trace names the processes above it at which a run or a rank began. Traces that name the same one
//! are related, and so are the ranks that name the same job.

use crate::Job;
use std::fmt::{self, Display, Formatter};
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

/// Launchers of ranks seldom nest more than two deep, but a program may start itself for ever.
const MAX_ORIGINS: usize = 8;

/// Says which rank of which job a process is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Membership {
    /// A hash that is equal in all the ranks of a job. Some launchers give two jobs the same one.
    pub job: u64,
    /// The process's rank.
    pub rank: u32,
    /// The number of ranks, or zero if it is not known.
    pub size: u32,
}

/// Identifies the outermost traced process of a command or of a rank. Origins sort by their time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// When the process started, in nanoseconds of `CLOCK_REALTIME`.
    pub time: u64,
    pid: u32,
    /// Whether the process is our launcher.
    pub is_launcher: bool,
    /// Its part in a job, if it is a rank.
    pub membership: Option<Membership>,
}

/// Lists a process's origins, from the outermost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lineage(pub Vec<Origin>);

impl Origin {
    fn here(job: &Job, is_launcher: bool) -> Self {
        let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let (pid, membership) = (std::process::id(), job.membership());
        Self { time: time as u64, pid, is_launcher, membership }
    }

    /// Returns the origin of a process that has turned out to be a rank only after its start.
    pub fn of_rank(time: u64, pid: u32, membership: Membership) -> Self {
        Self { time, pid, is_launcher: false, membership: Some(membership) }
    }

    fn parse(text: &str) -> Option<Self> {
        let numbers: Vec<u64> = text.split('-').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let (&[time, pid, is_launcher], rest) = numbers.split_first_chunk()?;
        let membership = rest.first_chunk().map(|&[job, rank, size]| Membership {
            job,
            rank: rank as u32,
            size: size as u32,
        });
        Some(Self { time, pid: pid as u32, is_launcher: is_launcher != 0, membership })
    }
}

impl Lineage {
    /// Returns the lineage of a launch that this process begins.
    pub fn of_launch(job: &Job) -> Self {
        Self(vec![Origin::here(job, true)])
    }

    /// Returns a number that all the processes of a job have, on all its hosts.
    pub fn job_key(&self) -> u64 {
        let own_key = |root: &Origin| root.time ^ u64::from(root.pid) << 42;
        self.0.first().map_or(0, |root| root.membership.map_or(own_key(root), |it| it.job))
    }

    /// Returns the ID of the outermost process, which may be on another host.
    pub fn root_pid(&self) -> Option<u32> {
        self.0.first().map(|root| root.pid)
    }

    /// Returns the lineage of a part of this job that is a run of its own, such as a capture. The
    /// parts that have the same `number` are one run.
    pub fn of_part(&self, number: u64) -> Self {
        let key = self.job_key();
        let pid = (key ^ key >> 32) as u32;
        Self(vec![Origin { time: number, pid, is_launcher: true, membership: None }])
    }

    /// Adds this process, if it has inherited no origin or is a new rank. Returns whether it did.
    pub fn add_this_process(&mut self, job: &Job) -> bool {
        let is_inherited = self.0.last().is_some_and(|last| {
            job.membership().is_none_or(|membership| last.membership == Some(membership))
        });
        let is_new = !is_inherited && self.0.len() < MAX_ORIGINS;
        self.0.extend(is_new.then(|| Origin::here(job, false)));
        is_new
    }
}

impl Display for Lineage {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        for (index, Origin { time, pid, is_launcher, membership }) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(out, "{separator}{time}-{pid}-{}", u8::from(*is_launcher))?;
            if let Some(Membership { job, rank, size }) = membership {
                write!(out, "-{job}-{rank}-{size}")?;
            }
        }
        Ok(())
    }
}

impl FromStr for Lineage {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let origins: Option<_> = text.split(',').take(MAX_ORIGINS).map(Origin::parse).collect();
        origins.map(Self).ok_or("only rocprof-rs itself sets this variable")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::variables;

    #[test]
    fn a_process_adds_itself_only_as_the_first_or_as_a_new_rank() {
        let mut lineage = Lineage::default();
        let steps = ["", "", "SLURM_PROCID=3", "SLURM_PROCID=3", "", "RANK=7,WORLD_SIZE=8"];
        let added = steps.map(|words| lineage.add_this_process(&Job::find(&variables(words))));
        assert_eq!(added, [true, false, true, false, false, true]);
        assert_eq!(lineage.to_string().parse(), Ok(lineage));
    }
}
