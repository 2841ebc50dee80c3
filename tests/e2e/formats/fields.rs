//! The fields that our formats have and AMD's do not: those of a kernel that copies, and of a free.

use super::readers::{Exported, list};
use super::synthetic::{SECOND, SyntheticTrace};
use rocprof_record::definition::Agent;
use rocprof_record::{ContextSet, Header, Op, TextId};
use serde_json::{Value, json};

/// It has an ordinary kernel, a kernel that copies 4,096 bytes, an allocation and its free.
fn trace() -> tempfile::TempDir {
    let mut synthetic = SyntheticTrace::alone();
    let (name, product) = (TextId(0), TextId(0));
    synthetic.define(Agent {
        index: 1,
        handle: 9,
        is_gpu: true,
        node: 4,
        name,
        product,
        compute_units: 1,
    });
    for (variant, symbol, bytes) in [(0, "plain", 0), (2, "copyBuffer", 4096)] {
        let ((name, id), start) =
            (synthetic.symbol(symbol.as_bytes()), SECOND + u64::from(variant));
        let args = [name, id, start, 0, 0, id | 1 << 32, 0, 0, 0, 0, 0, bytes];
        let header = Header::new(Op::KERNEL, ContextSet::ALL, args.len()).with_variant(variant);
        synthetic.words(&[&[header.0, 7, 100 + id, 0, start, start + 1][..], &args].concat());
    }
    synthetic.event(Op::ALLOCATE, 0, [10, 20], &[1, 300, 0xa000]);
    synthetic.event(Op::FREE, 0, [30, 40], &[1, 300, 0xa000]);
    synthetic.stored()
}

#[test]
fn our_formats_have_them() {
    let trace = trace();
    let export = |format| Exported::new(trace.path(), format, &[]);
    let expected = json!([
        ["plain", null, null, 1],
        ["copyBuffer", "copy_host_to_device", 4096, 1],
        ["memory_allocate", null, 300, 1],
        ["memory_free", null, 300, 1]
    ]);
    let (perfetto, chrome) = (export("pftrace").perfetto(), export("chrome").json(""));
    let slices = list(&chrome["traceEvents"]).iter().filter(|it| it["ph"] == "X");
    let row = |it: &Value| {
        json!([it["name"], it["args"]["variant"], it["args"]["bytes"], it["args"]["agent"]])
    };
    assert_eq!(slices.map(row).collect::<Value>(), expected);
    let slices = list(&perfetto["slices"]).iter().filter(|it| it["kind"] != "launch");
    let row = |it: &Value| json!([row(it), it["args"]["on_agent"]]);
    let in_perfetto = json!([
        [["plain", null, null, "Agent-4"], null],
        [["copyBuffer", "copy_host_to_device", 4096, "Agent-4"], null],
        [["MEMORY_ALLOCATION_ALLOCATE", null, 300, null], "Agent-4"],
        [["MEMORY_ALLOCATION_FREE", null, 300, null], "Agent-4"]
    ]);
    assert_eq!(slices.map(row).collect::<Value>(), in_perfetto);
    let levels: Value = list(&perfetto["counters"]).iter().map(|it| it["value"].clone()).collect();
    assert_eq!(levels, json!([300.0, 0.0]));

    let query = "SELECT name, regexp_extract(args, 'copy_\\w+') AS variant, bytes, agent FROM read_parquet('out')";
    let row = |it: &Value| {
        json!([
            it["name"],
            it["variant"].as_str().filter(|it| !it.is_empty()),
            it["bytes"],
            it["agent"]
        ])
    };
    assert_eq!(list(&export("parquet").duckdb(query)).iter().map(row).collect::<Value>(), expected);
}

#[test]
fn amds_formats_show_the_kernel_and_a_free_with_no_agent_or_size() {
    let trace = trace();
    let export = |format| Exported::new(trace.path(), format, &[]);
    for format in ["csv", "json", "rocpd", "rocprof"] {
        let kernels = export(format).rows().into_iter().filter(|row| row.kind == "kernel");
        assert_eq!(kernels.map(|row| row.name).collect::<Vec<_>>(), ["plain", "copyBuffer"]);
    }
    let csv = export("csv").read("_memory_allocation_trace.csv");
    assert!(csv.contains("ALLOCATE\",\"Agent 4\",300,") && csv.contains("FREE\",\"\",0,"), "{csv}");
    let json = export("json").json("");
    let free = &json["rocprofiler-sdk-tool"][0]["buffer_records"]["memory_allocation"][1];
    assert_eq!([&free["agent_id"]["handle"], &free["allocation_size"]], [0, 0]);
    assert_eq!(
        export("rocpd").sqlite("SELECT agent_id, size FROM rocpd_memory_allocate ORDER BY start"),
        json!([{"agent_id": 4, "size": 300}, {"agent_id": null, "size": 0}])
    );
}
