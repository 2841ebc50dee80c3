//! Distinguishes a process from every other that has had its pid, so that a reader can tell whether
//! it still runs.

use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

/// Identifies one process, together with its pid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    boot: String,
    pid_namespace: u64,
    /// When the process started, in the kernel's clock ticks since the boot.
    started: u64,
}

/// Holds two facts from `/proc/PID/stat`.
struct Stat {
    has_ended: bool,
    started: u64,
}

impl Stat {
    fn read(process: &str) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&std::fs::read(format!("/proc/{process}/stat")).ok()?))
    }

    fn parse(line: &str) -> Option<Self> {
        // The name, which is field 2, may have any character.
        let fields: Vec<&str> = line.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3).copied();
        // A main thread that has left before the others is a zombie too.
        let has_ended = matches!((field(3)?, field(20)?), ("Z" | "X", "0" | "1"));
        Some(Self { has_ended, started: field(22)?.parse().ok()? })
    }
}

impl Instance {
    /// Returns the instance of this process, or `None` without `/proc`.
    pub fn current() -> Option<Self> {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        Some(Self {
            boot: boot.trim_end().to_owned(),
            pid_namespace: std::fs::metadata("/proc/self/ns/pid").ok()?.ino(),
            started: Stat::read("self")?.started,
        })
    }

    /// Returns the instance of another process of our pid namespace, if that is still there.
    pub fn of(pid: u32) -> Option<Self> {
        Some(Self { started: Stat::read(&pid.to_string())?.started, ..Self::current()? })
    }

    /// Returns whether the process is of this boot of this host, and of our pid namespace.
    fn is_local(&self) -> bool {
        let is_here =
            |here: Self| (&here.boot, here.pid_namespace) == (&self.boot, self.pid_namespace);
        Self::current().is_some_and(is_here)
    }

    /// Returns whether the process has ended, for a caller that will then write to its files. Its pid
    /// must be free or a zombie's. A different start time is not enough, since `/proc` may belong to
    /// another namespace.
    pub(crate) fn is_surely_gone(&self, pid: u32) -> bool {
        // SAFETY: the call takes a plain number.
        let is_free = unsafe { libc::getpgid(pid as libc::pid_t) } < 0
            && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH);
        let is_its_zombie = |stat: Stat| stat.has_ended && stat.started == self.started;
        (is_free || Stat::read(&pid.to_string()).is_some_and(is_its_zombie)) && self.is_local()
    }

    /// Returns whether the process still runs, or `None` if it is on another host, in another
    /// container, or of an earlier boot. A process that no longer maps its `live_file` has called
    /// `exec`.
    pub fn is_running(&self, pid: u32, live_file: Option<&OsStr>) -> Option<bool> {
        if !self.is_local() {
            return None;
        }
        let Some(stat) = Stat::read(&pid.to_string()) else {
            // SAFETY: the call takes a plain number. It finds a process that `hidepid` hides.
            return (unsafe { libc::getpgid(pid as libc::pid_t) } < 0).then_some(false);
        };
        let is_same = !stat.has_ended && stat.started == self.started;
        Some(is_same && live_file.and_then(|name| maps(pid, name)) != Some(false))
    }
}

/// Returns whether a process maps a file of that name, or `None` if we may not look.
fn maps(pid: u32, file_name: &OsStr) -> Option<bool> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let mut lists = threads.filter_map(|thread| std::fs::read(thread.path().join("maps")).ok());
    let list = lists.find(|list| !list.is_empty())?;
    Some(memchr::memmem::find(&list, file_name.as_bytes()).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_process_with_the_same_pid_is_not_taken_for_it() {
        let (own, pid) = (Instance::current().unwrap(), std::process::id());
        assert_eq!(own.is_running(pid, None), Some(true));
        assert_eq!(own.is_running(pid, Some("unmapped.rplive".as_ref())), Some(false));
        let earlier = Instance { started: own.started - 1, ..own.clone() };
        assert_eq!(earlier.is_running(pid, None), Some(false));
        assert_eq!(Instance { boot: "other".into(), ..own }.is_running(pid, None), None);
    }

    #[test]
    fn a_process_lives_while_any_of_its_threads_does() {
        let stat = |threads| {
            let line = format!("7 (a) b) Z 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 555 0");
            Stat::parse(&line).map(|stat| (stat.has_ended, stat.started))
        };
        assert_eq!([1, 2].map(stat), [Some((true, 555)), Some((false, 555))]);
    }
}
