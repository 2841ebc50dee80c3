//! Addresses of functions that need no relocation when the library is loaded.

/// The address of a function, by an instruction of its own. Of a `match` of plain addresses the
/// compiler makes a table, which the loader would have to relocate.
#[macro_export]
macro_rules! address_of {
    ($function:path) => {{
        let address: *mut ();
        // SAFETY: the instruction only computes an address.
        unsafe {
            ::core::arch::asm!(
                "lea {address}, [rip + {function}]",
                address = out(reg) address,
                function = sym $function,
                options(pure, nomem, nostack, preserves_flags),
            )
        };
        address
    }};
}
