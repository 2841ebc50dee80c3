//! Reads the registers and the stack of a blocked thread, without stopping or waking it.
//!
//! This needs the right to trace the process, which Yama's usual setting gives to an ancestor such
//! as the launcher. The thread may wake meanwhile, and the caller then discards the result.

use crate::unwind::Registers;
use std::fs::File;
use std::io::{self, Read};

const PAGE_BYTES: usize = 4096;

/// Returns the registers that the kernel shows of a thread, or `None` if it is running.
pub(crate) fn registers(pid: u32, tid: u32) -> io::Result<Option<Registers>> {
    let mut line = [0; 256];
    let length = File::open(format!("/proc/{pid}/task/{tid}/syscall"))?.read(&mut line)?;
    let line = String::from_utf8_lossy(&line[..length]);
    let number = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let mut last_numbers = line.split_whitespace().rev().map_while(number);
    Ok(last_numbers.next().zip(last_numbers.next()).map(|(pc, sp)| Registers::at(sp, pc)))
}

/// Reads another process's stack a page at a time, so that it touches no memory beyond the stack.
pub(crate) struct RemoteStack {
    tid: u32,
    /// The address of the page that was read last.
    start: Option<u64>,
    page: [u8; PAGE_BYTES],
}

impl RemoteStack {
    pub(crate) fn of(tid: u32) -> Self {
        Self { tid, start: None, page: [0; PAGE_BYTES] }
    }

    pub(crate) fn word(&mut self, address: u64) -> Option<u64> {
        let within = address as usize % PAGE_BYTES;
        let start = address - within as u64;
        if self.start != Some(start) {
            let span = |iov_base| libc::iovec { iov_base, iov_len: PAGE_BYTES };
            let (ours, theirs) = (span(self.page.as_mut_ptr().cast()), span(start as _));
            // SAFETY: our page has that size, and the kernel checks the other.
            let read = unsafe { libc::process_vm_readv(self.tid as i32, &ours, 1, &theirs, 1, 0) };
            self.start = (read == PAGE_BYTES as isize).then_some(start);
        }
        self.start.and(self.page[within..].first_chunk().copied()).map(u64::from_ne_bytes)
    }
}
