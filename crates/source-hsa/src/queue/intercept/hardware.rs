//! Finds the ring that the GPU reads, behind an intercept queue.

use crate::packet::Packet;
use crate::ring::Ring;
use hsa_sys::*;

impl Ring {
    /// Returns the GPU's ring behind an intercept queue, from ROCm 6.0 on. `write` is the runtime's
    /// packet writer, which it passes to the queue's handler.
    pub(super) fn ask_for_hardware(write: impl FnOnce(&[Packet])) -> Option<Self> {
        unsafe extern "C" fn reveal(
            marker: *const amd_aql_intercept_marker_t,
            queue: *mut hsa_queue_t,
            _: u64,
        ) {
            // SAFETY: the marker's data is the address of `found`, whose owner is still in `write`.
            unsafe {
                *std::ptr::with_exposed_provenance_mut((*marker).user_data[0] as usize) = queue
            };
        }

        let mut found: *mut hsa_queue_t = std::ptr::null_mut();
        write(&[Packet::marker(Some(reveal), (&raw mut found).expose_provenance() as u64)]);
        // SAFETY: it lives as long as the intercept queue.
        unsafe { Self::new(found) }
    }

    /// Returns the GPU's ring behind an intercept queue of ROCm 5, which cannot be asked. Its queue
    /// objects have one layout in every release, and a check word by which we recognize them.
    pub(super) fn find_hardware_of_rocm5(self) -> Option<Self> {
        const CHECK_CODE: usize = 0xFA39_06A6_79F9_DB49;

        #[repr(C)]
        struct Object {
            virtual_functions: usize,
            check: usize,
            shared: *mut hsa_queue_t,
            descriptor: *mut hsa_queue_t,
            public_handle: *mut hsa_queue_t,
        }

        // SAFETY: the runtime keeps the object's address right after the descriptor. An intercept
        // queue's object has the wrapped one's address next, which we follow only if all fits.
        unsafe {
            let is_queue = |object: *const Object| {
                (*object).check == (&raw const (*object).check).addr() ^ CHECK_CODE
            };
            let proxy = *self.handle().cast::<amd_queue_t>().add(1).cast::<*const Object>();
            let fields = [(*proxy).shared, (*proxy).descriptor, (*proxy).public_handle];
            if !is_queue(proxy) || fields != [self.handle(); 3] {
                return None;
            }
            let wrapped = *proxy.add(1).cast::<*const Object>();
            let hardware = Self::new((*wrapped).descriptor).filter(|_| is_queue(wrapped));
            hardware.filter(|hardware| hardware.facts().id == self.facts().id)
        }
    }
}
