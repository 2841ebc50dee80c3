//! Preserves what `hipGetLastError` will return, across the calls that we make.
//!
//! Before HIP 7 every call overwrites the last error, even with success, and no function can set
//! it. So we provoke errors to find its words in HIP's thread-local storage, and restore those.

use crate::timer::Status;
use std::ffi::c_void;
use std::ptr::NonNull;

/// The most words that we restore. HIP 7 has two: the last error and the last result.
const MAX_WORDS: usize = 4;

unsafe extern "C" {
    fn __tls_get_addr(module_and_offset: &[usize; 2]) -> *mut u32;
}

#[derive(Default)]
pub(crate) struct LastError {
    module: usize,
    /// Indices into the module's block.
    words: Vec<usize>,
}

impl LastError {
    /// Finds the words. Each of `failures` makes a HIP call fail with a different error, and the
    /// words that we want are those that take each of these values in turn.
    pub(crate) fn find(library: NonNull<c_void>, failures: [&dyn Fn() -> Status; 2]) -> Self {
        let Some((module, bytes)) = storage_of(library) else { return Self::default() };
        let mut found = Self { module, words: (0..bytes / 4).collect() };
        // SAFETY: each index is within this thread's block.
        unsafe {
            let block = found.block();
            let before = std::slice::from_raw_parts(block, bytes / 4).to_vec();
            for fail in failures {
                let Status(error) = fail();
                found.words.retain(|&word| error != 0 && *block.add(word) == error as u32);
            }
            found.words.truncate(MAX_WORDS);
            found.words.iter().for_each(|&word| *block.add(word) = before[word]);
        }
        found
    }

    /// # Safety
    /// There is a module.
    unsafe fn block(&self) -> *mut u32 {
        // SAFETY: the caller's promise, and its library stays loaded.
        unsafe { __tls_get_addr(&[self.module, 0]) }
    }

    /// Runs `work`, and then restores the last error.
    pub(crate) fn keep<R>(&self, work: impl FnOnce() -> R) -> R {
        if self.words.is_empty() {
            return work();
        }
        // SAFETY: there are words, so there is a module, and they are within this thread's block.
        unsafe {
            let (block, mut saved) = (self.block(), [0; MAX_WORDS]);
            self.words.iter().zip(&mut saved).for_each(|(&word, value)| *value = *block.add(word));
            let result = work();
            self.words.iter().zip(saved).for_each(|(&word, value)| *block.add(word) = value);
            result
        }
    }
}

/// Returns the module ID and the size of a library's thread-local storage.
fn storage_of(library: NonNull<c_void>) -> Option<(usize, usize)> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> i32 {
        // SAFETY: the loader passes a valid description, and `found` is the pair below.
        unsafe {
            let (info, [module, bytes]) = (&*info, &mut *found.cast::<[usize; 2]>());
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let storage = headers.iter().find(|header| header.p_type == libc::PT_TLS);
            if let Some(storage) = storage.filter(|_| info.dlpi_tls_modid == *module) {
                *bytes = storage.p_memsz as usize;
            }
        }
        0
    }

    let mut found = [0usize; 2];
    // SAFETY: the request writes one word, and the data is what `visit` expects.
    unsafe {
        libc::dlinfo(library.as_ptr(), libc::RTLD_DI_TLS_MODID, found.as_mut_ptr().cast());
        libc::dl_iterate_phdr(Some(visit), found.as_mut_ptr().cast());
    }
    (found[1] != 0).then_some(found.into())
}
