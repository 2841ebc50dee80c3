//! The process's side: it replaces its own [`Memory`] with pages that the command can map.

use crate::memory::{LAYOUT, Mailbox, Memory, NAME};
use crate::request::Identity;
use crate::standing::StandingRequest;
use rocprof_settings::Lineage;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};

const ACCESS: i32 = libc::PROT_READ | libc::PROT_WRITE;
pub(crate) const SEALS: i32 = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;

/// How many bytes of the memory are shared.
static SHARED_BYTES: AtomicUsize = AtomicUsize::new(0);

fn checked(result: i64) -> io::Result<i64> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Returns a file whose first `used` bytes have their pages, so that no access to them can fail.
fn sealed_file(used: usize) -> io::Result<File> {
    // SAFETY: the calls take a C string and plain data, and the new descriptor is ours alone.
    unsafe {
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        let low = checked(libc::syscall(libc::SYS_memfd_create, NAME.as_ptr(), flags))?;
        let file = rocprof_trace::out_of_the_programs_way(File::from_raw_fd(low as i32))?;
        // The program may have closed the descriptor, and used its number for a file of its own.
        if libc::fcntl(file.as_raw_fd(), libc::F_GET_SEALS) != 0 {
            let _ = file.into_raw_fd();
            return Err(io::ErrorKind::NotFound.into());
        }
        checked(libc::fchmod(file.as_raw_fd(), 0o600).into())?;
        file.set_len(size_of::<Memory>() as u64)?;
        checked(libc::fallocate(file.as_raw_fd(), 0, 0, used as libc::off_t).into())?;
        checked(libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, SEALS).into())?;
        Ok(file)
    }
}

impl Memory {
    /// Lets the command reach this process, and posts the job's standing request if it has one.
    ///
    /// What other threads store in the memory meanwhile may be lost, and none may sleep on it. Call
    /// it with signals blocked, since a limit on the size of files would raise `SIGXFSZ`.
    pub fn share(&'static self, identity: &Identity, directory: &Path) -> io::Result<()> {
        let bytes =
            if identity.standby.is_some() { size_of::<Self>() } else { size_of::<Mailbox>() };
        let file = sealed_file(bytes)?;
        let own = std::ptr::from_ref(self).cast_mut();
        // SAFETY: the memory is whole pages that nothing else lies in. The new pages get its content
        // and then take its place in one step, so other threads always find valid numbers there.
        unsafe {
            let descriptor = file.as_raw_fd();
            let new =
                libc::mmap(std::ptr::null_mut(), bytes, ACCESS, libc::MAP_SHARED, descriptor, 0);
            checked(new as i64)?;
            let [from, to] = [own.cast(), new]
                .map(|start| std::slice::from_raw_parts(start.cast::<AtomicU32>(), bytes / 4));
            from.iter().zip(to).for_each(|(from, to)| to.store(from.load(SeqCst), SeqCst));
            SHARED_BYTES.store(bytes, SeqCst);
            let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
            checked(libc::mremap(new, bytes, bytes, flags, own) as i64)
                .inspect_err(|_| _ = libc::munmap(new, bytes))?;
        }
        let mailbox = &self.mailbox;
        mailbox.identity.store(&serde_json::to_vec(identity)?);
        mailbox.directory.store(directory.as_os_str().as_bytes());
        // A command that finds us from now on waits for this lock, so its request comes last.
        let is_locked = file.try_lock().is_ok();
        mailbox.layout.store(LAYOUT, SeqCst);
        let lineage: Lineage = identity.lineage.parse().unwrap_or_default();
        if let Some(request) = StandingRequest::find(lineage.job_key(), directory) {
            mailbox.post(&request);
        }
        if is_locked {
            let _ = file.unlock();
        }
        // The command finds the memory by this descriptor, so it stays open.
        let _ = file.into_raw_fd();
        Ok(())
    }

    /// Gives a forked child zeroed memory in place of what its parent has shared. Returns whether
    /// that included the table of interest. It is safe in a fork handler.
    pub fn forked(&'static self) -> bool {
        let bytes = SHARED_BYTES.swap(0, SeqCst);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        if bytes > 0 {
            // SAFETY: the memory is whole pages that nothing else lies in, and zeros are valid there.
            unsafe {
                libc::mmap(std::ptr::from_ref(self).cast_mut().cast(), bytes, ACCESS, flags, -1, 0)
            };
        }
        bytes > size_of::<Mailbox>()
    }
}
