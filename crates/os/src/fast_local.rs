//! Thread-local variables that cost no call, and that work in any constructor or destructor.

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("rocprof-rs runs where ROCm does: Linux on x86-64");

/// Defines `fn $name() -> &'static $type`, this thread's own value, which starts as all zeros.
///
/// `$type` must be valid when zeroed, and must not be `Sync`, so that the reference stays on its
/// thread. It is in the initial-exec segment, for which glibc spares a `dlopen`ed library little
/// space: keep it small. `$name` is also the symbol, so it must be unique in the library.
#[macro_export]
macro_rules! fast_local {
    ($(#[$doc:meta])* $visibility:vis fn $name:ident() -> &$type:ty) => {
        ::core::arch::global_asm!(
            ".pushsection .tbss,\"awT\",@nobits",
            ".balign {align}",
            concat!(".globl rocprof_rs_", stringify!($name)),
            concat!(".hidden rocprof_rs_", stringify!($name)),
            concat!(".type rocprof_rs_", stringify!($name), ",@object"),
            concat!("rocprof_rs_", stringify!($name), ":"),
            ".zero {size}",
            ".popsection",
            align = const align_of::<$type>(),
            size = const size_of::<$type>(),
        );

        $(#[$doc])*
        #[inline(always)]
        $visibility fn $name() -> &'static $type {
            let address: *const $type;
            // SAFETY: this is the x86-64 initial-exec sequence for the symbol above, which has
            // the type's size and alignment and lives as long as the thread.
            unsafe {
                ::core::arch::asm!(
                    "mov {address}, fs:[0]",
                    concat!("add {address}, [rip + rocprof_rs_", stringify!($name), "@GOTTPOFF]"),
                    address = out(reg) address,
                    options(pure, nomem, nostack),
                );
                &*address
            }
        }
    };
}
