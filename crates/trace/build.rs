//! Compresses the descriptions of this release's operations, which every trace file begins with.
//! They are most of a short trace, and doing it here costs the watched program nothing.

use rocprof_record::{Kind, Schema};
use std::path::Path;

fn main() {
    let directory = std::env::var("OUT_DIR").unwrap();
    for (name, has_hsa) in [("operations", false), ("operations_with_hsa", true)] {
        let mut schema = Schema::current();
        schema.operations.retain(|operation| !operation.is_described_at_first_call());
        schema.operations.retain(|operation| has_hsa || operation.kind != Kind::Hsa);
        let json = serde_json::to_vec(&schema).unwrap();
        let compressed = miniz_oxide::deflate::compress_to_vec(&json, 9);
        std::fs::write(Path::new(&directory).join(name), compressed).unwrap();
    }
    println!("cargo::rerun-if-changed=build.rs");
}
