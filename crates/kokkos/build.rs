#[path = "../../packaging/sysroot.rs"]
mod sysroot;

fn main() {
    sysroot::main();
}
