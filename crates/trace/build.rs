//! Compresses the descriptions of this release's operations, which every trace file begins with.
//! They are most of a short trace, and doing it here costs the watched program nothing.

use rocprof_record::{Kind, Schema};
use std::path::Path;

fn main() {
    let directory = std::env::var("OUT_DIR").unwrap();
    // HIP's functions are many, so each is described when it is first called.
    let files: [(&str, &[Kind]); 2] =
        [("operations", &[Kind::Hip, Kind::Hsa]), ("operations_with_hsa", &[Kind::Hip])];
    for (name, left_out) in files {
        let mut schema = Schema::current();
        schema.operations.retain(|operation| !left_out.contains(&operation.kind));
        let json = serde_json::to_vec(&schema).unwrap();
        let compressed = miniz_oxide::deflate::compress_to_vec(&json, 9);
        std::fs::write(Path::new(&directory).join(name), compressed).unwrap();
    }
    println!("cargo::rerun-if-changed=build.rs");
}
