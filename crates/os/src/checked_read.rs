//! Reads memory that may not be mapped.

/// Copies from `address`, and returns whether all of it could be read. The kernel does the reading,
/// so a wrong address causes no fault.
pub fn copy_if_readable(address: usize, to: &mut [u8]) -> bool {
    let to = libc::iovec { iov_base: to.as_mut_ptr().cast(), iov_len: to.len() };
    let from = libc::iovec { iov_base: std::ptr::without_provenance_mut(address), ..to };
    // SAFETY: the destination has that much space.
    unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) == to.iov_len as isize }
}
