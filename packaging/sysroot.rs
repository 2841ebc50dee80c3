//! The command's build script, and a part of the library's: links against the glibc in
//! `ROCPROF_SYSROOT`. A file runs on no glibc older than the one that it was linked against.
//!
//! `RUSTFLAGS` would do the same, and rebuild every dependency.

pub fn main() {
    println!("cargo::rerun-if-env-changed=ROCPROF_SYSROOT");
    let sysroot = std::env::var("ROCPROF_SYSROOT").unwrap_or_default();
    if !sysroot.is_empty() {
        println!("cargo::rustc-link-arg=--sysroot={sysroot}");
        // Debian's compiler looks in its own directories first, whatever the sysroot.
        println!("cargo::rustc-link-arg=-B{sysroot}/usr/lib64");
        // A function that this glibc lacks then fails the link, and not the user's program.
        // The libgcc_s here may need such a function, but the user has another.
        println!("cargo::rustc-link-arg=-Wl,-z,defs,--allow-shlib-undefined");
    }
}
