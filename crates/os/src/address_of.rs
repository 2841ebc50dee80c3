//! Addresses of functions that need no relocation when the library is loaded.

/// Returns the address of a function, computed by an instruction of its own.
///
/// The compiler turns a `match` of plain addresses into a table, which the loader would have to
/// relocate.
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
