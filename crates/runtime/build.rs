fn main() {
    // ROCr and libomp `dlclose` their tools, while our threads and exit handler need the code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // The address of one of our own exports must be ours, whoever else defines the name.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
    // A program that links us under another name then shares the preloaded instance.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librocprof_rs.so");
}
