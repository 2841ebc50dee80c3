//! Explains why the kernel gives no samples, and what to change.

use std::fmt::{self, Display, Formatter};
use std::io;

/// Says why sampling cannot start.
#[derive(Debug)]
pub enum Refusal {
    /// `perf_event_open` failed.
    Open(io::Error),
    /// Not even the smallest rings could be mapped.
    Map(io::Error),
    Other(io::Error),
}

/// Holds the facts about this process and machine that decide the cure.
struct Policy {
    paranoid: Option<i32>,
    has_seccomp_filter: bool,
}

impl Policy {
    fn read() -> Self {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let is_filter = |line: &str| line.split_whitespace().eq(["Seccomp:", "2"]);
        Self {
            paranoid: read("/proc/sys/kernel/perf_event_paranoid").trim().parse().ok(),
            has_seccomp_filter: read("/proc/self/status").lines().any(is_filter),
        }
    }

    fn cures(&self, errno: i32) -> Vec<String> {
        let is_denied = matches!(errno, libc::EACCES | libc::EPERM);
        let mut cures = Vec::new();
        if let Some(level @ 3..) = self.paranoid.filter(|_| is_denied) {
            cures.push(format!(
                "kernel.perf_event_paranoid is {level}, and an administrator can allow sampling \
                 with: sysctl kernel.perf_event_paranoid=2"
            ));
        }
        if self.has_seccomp_filter && (is_denied || errno == libc::ENOSYS) {
            cures.push(
                "a seccomp filter is on, as in most containers, and has to allow perf_event_open, \
                 which Docker's does with --cap-add PERFMON"
                    .into(),
            );
        }
        let last_resort = match errno {
            libc::EMFILE => "it needs a descriptor for each CPU, so raise ulimit -n",
            _ if is_denied => "SELinux or AppArmor has to allow perf events for this user",
            _ => "sampling needs Linux 4.17 or later, built with CONFIG_PERF_EVENTS",
        };
        if cures.is_empty() { vec![last_resort.into()] } else { cures }
    }
}

impl Display for Refusal {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Open(error) => {
                let cures = Policy::read().cures(error.raw_os_error().unwrap_or(0));
                write!(out, "the kernel refuses perf events: {error}; {}", cures.join("; "))
            }
            Self::Map(error) => write!(
                out,
                "the kernel gives no memory for the samples: {error}; raise ulimit -l, or have an \
                 administrator raise kernel.perf_event_mlock_kb"
            ),
            Self::Other(error) => write!(out, "the sampler cannot start: {error}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cure_names_each_thing_that_forbids_perf_events() {
        let named = |level, has_seccomp_filter, errno| {
            let cures = Policy { paranoid: Some(level), has_seccomp_filter }.cures(errno).concat();
            let words = ["paranoid=2", "seccomp", "SELinux", "CONFIG_PERF_EVENTS"];
            Vec::from_iter(words.into_iter().filter(|word| cures.contains(word)))
        };
        assert_eq!(named(4, false, libc::EACCES), ["paranoid=2"]);
        assert_eq!(named(3, true, libc::EPERM), ["paranoid=2", "seccomp"]);
        assert_eq!(named(2, false, libc::EACCES), ["SELinux"]);
        assert_eq!(named(3, false, libc::ENOSYS), ["CONFIG_PERF_EVENTS"]);
    }
}
