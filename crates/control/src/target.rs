//! The command's side: it finds a process's memory through `/proc`, and posts requests there.

use crate::memory::{LAYOUT, Mailbox, Memory, NAME, State};
use crate::request::{Identity, Request};
use crate::sharing::SEALS;
use rocprof_trace::Instance;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::SeqCst;

/// Holds the way to one process of this user's that has the library.
pub struct Target {
    /// What the process says of itself.
    pub identity: Identity,
    /// The directory of its trace, or the one above those of its captures.
    pub directory: PathBuf,
    pub(crate) instance: Instance,
    file: File,
    mapping: Mapping,
}

struct Mapping(NonNull<Memory>);

/// Says what a process has, for the command to reach it by.
pub(crate) enum Found {
    Nothing,
    /// It has memory that is damaged, or that another release has laid out.
    Unknown,
    Target(Box<Target>),
}

impl Mapping {
    /// Maps a file that has the right size and cannot shrink.
    fn of(file: &File) -> Option<Self> {
        let (bytes, access) = (size_of::<Memory>(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the calls take plain numbers, and a new mapping overlaps nothing.
        unsafe {
            let is_sealed = libc::fcntl(file.as_raw_fd(), libc::F_GET_SEALS) & SEALS == SEALS;
            (is_sealed && file.metadata().ok()?.len() == bytes as u64).then_some(())?;
            let descriptor = file.as_raw_fd();
            match libc::mmap(std::ptr::null_mut(), bytes, access, libc::MAP_SHARED, descriptor, 0) {
                libc::MAP_FAILED => None,
                pages => NonNull::new(pages.cast()).map(Self),
            }
        }
    }

    fn memory(&self) -> &Memory {
        // SAFETY: the pages stay mapped for as long as this value, and any content is valid.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this value owns the mapping, and nothing borrows it any more.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<Memory>()) };
    }
}

/// Returns the IDs of all the processes that can be seen.
pub(crate) fn all_pids() -> impl Iterator<Item = u32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Returns whether a process is this user's, or `None` if there is no such process.
pub(crate) fn is_own(pid: u32) -> Option<bool> {
    // SAFETY: the call has no arguments and cannot fail.
    Some(std::fs::metadata(format!("/proc/{pid}")).ok()?.uid() == unsafe { libc::geteuid() })
}

impl Target {
    /// Looks among the descriptors of one of this user's processes.
    pub(crate) fn find(pid: u32) -> Found {
        let link = PathBuf::from(format!("/memfd:{} (deleted)", NAME.to_string_lossy()));
        let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd"));
        let paths = descriptors.into_iter().flatten().flatten().map(|entry| entry.path());
        let mut found = Found::Nothing;
        for path in paths.filter(|path| path.read_link().is_ok_and(|it| it == link)) {
            let Ok(file) = File::options().read(true).write(true).open(path) else { continue };
            let mut first = [0; 8];
            // A process that has only just made its memory has not written this word yet.
            if file.read_exact_at(&mut first, 0).is_err() || first == [0; 8] {
                continue;
            }
            match Self::open(file, pid).filter(|_| u64::from_ne_bytes(first) == LAYOUT) {
                Some(target) if target.identity.pid == pid => return Found::Target(target.into()),
                Some(_) => {}
                None => found = Found::Unknown,
            }
        }
        found
    }

    fn open(file: File, pid: u32) -> Option<Self> {
        let mapping = Mapping::of(&file)?;
        let mailbox = &mapping.memory().mailbox;
        let identity = serde_json::from_slice(&mailbox.identity.load()).ok()?;
        let directory = OsString::from_vec(mailbox.directory.load()).into();
        Some(Self { identity, directory, instance: Instance::of(pid)?, file, mapping })
    }

    /// Returns the process's mailbox.
    pub fn mailbox(&self) -> &Mailbox {
        &self.mapping.memory().mailbox
    }

    /// Returns whether the process still runs.
    pub fn is_alive(&self) -> bool {
        self.instance.is_running(self.identity.pid, None) == Some(true)
    }

    /// Returns the ID of the capture that the process has open, or will begin at its next call.
    pub fn capture(&self) -> Option<u64> {
        let mailbox = self.mailbox();
        match (mailbox.has_request(), mailbox.request().1, mailbox.state()) {
            _ if self.identity.standby.is_none() => None,
            (true, Some(Request::Start(it)), _) => (!it.has_expired()).then_some(it.id),
            (true, ..) | (.., Some(State::Idle | State::Stopping)) => None,
            _ => Some(mailbox.outcome().id),
        }
    }

    /// Takes the lock that keeps other commands out. Dropping this value releases it too.
    pub(crate) fn try_lock(&self) -> bool {
        self.file.try_lock().is_ok()
    }

    pub(crate) fn unlock(&self) {
        let _ = self.file.unlock();
    }

    /// Posts a request. A process on standby obeys a start from its very next call.
    pub(crate) fn post(&self, request: &Request) {
        let Memory { mailbox, interest } = self.mapping.memory();
        if let (Some(standby), Request::Start(capture)) = (&self.identity.standby, request) {
            let ops = standby.ops_of(capture);
            mailbox.choose(&ops);
            mailbox.post(request);
            ops.iter()
                .for_each(|op| _ = interest[usize::from(op.0)].fetch_or(standby.context, SeqCst));
        } else {
            mailbox.post(request);
        }
        mailbox.wakeup.store(Mailbox::NOTIFIED, SeqCst);
        // SAFETY: the word is mapped, and the call only wakes those that wait on it.
        unsafe { libc::syscall(libc::SYS_futex, mailbox.wakeup.as_ptr(), libc::FUTEX_WAKE, 1) };
    }
}
