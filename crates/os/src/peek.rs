//! Reads memory that may not be there.

/// The kernel does the reading, so a wrong address only makes this fail.
pub fn copy_if_readable(address: usize, to: &mut [u8]) -> bool {
    let to = libc::iovec { iov_base: to.as_mut_ptr().cast(), iov_len: to.len() };
    let from = libc::iovec { iov_base: std::ptr::without_provenance_mut(address), ..to };
    // SAFETY: the destination has that much room.
    unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) == to.iov_len as isize }
}
