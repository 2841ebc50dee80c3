//! Hardware counters from the real aqlprofile's packets, against what the simulated GPU did.

mod avail;
mod machine;
mod passes;
mod plugins;
mod rocprof_compute;
mod selection;
mod serialization;
mod values;

use crate::harness::*;
use crate::launch::{exports_in, launch, script, text_of, words};
use std::collections::BTreeMap;
use std::path::Path;

const OMNITRACES: &str = "GRBM_COUNT GPUBusy SQ_WAVES SQ_INSTS_VALU VALUInsts TCC_HIT_sum \
    TA_TA_BUSY[0]:device=0 TA_TA_BUSY[11]:device=0";
/// TA has two counters, so these take two passes.
const TOO_MANY: &str = "SQ_WAVES TA_TA_BUSY TA_FLAT_READ_WAVEFRONTS TA_FLAT_WRITE_WAVEFRONTS";

/// Returns a counter's true value, by tests/simgpu/README.md and the events' numbers on gfx90a.
fn expected(name: &str, kernel: &Truth) -> f64 {
    let workgroups: u64 =
        (0..3).map(|axis| kernel.grid[axis].div_ceil(kernel.workgroup[axis])).product();
    let waves = (workgroups * kernel.workgroup.iter().product::<u64>().div_ceil(64)) as f64;
    let of_ta = |event: f64, instance: f64| (event + 1.0) * waves + 8.0 * instance;
    let of_every_ta = |event| (0..14).map(|instance| of_ta(event, instance.into())).sum();
    let of_tcc =
        |event: f64| (0..32).map(|channel| (event + 1.0) * waves + f64::from(channel)).sum();
    let of = |name| expected(name, kernel);
    match name {
        "GRBM_COUNT" => (kernel.end - kernel.start) as f64 * 1.7,
        "GPUBusy" => 100.0,
        "SQ_WAVES" => waves,
        "SQ_INSTS_VALU" => 27.0 * waves,
        "VALUInsts" => of("SQ_INSTS_VALU") / of("SQ_WAVES"),
        "TCC_HIT_sum" => of_tcc(17.0),
        "TCC_MISS_sum" => of_tcc(19.0),
        "L2CacheHit" => 100.0 * of("TCC_HIT_sum") / (of("TCC_HIT_sum") + of("TCC_MISS_sum")),
        "TA_TA_BUSY[0]" => of_ta(15.0, 0.0),
        "TA_TA_BUSY[11]" => of_ta(15.0, 11.0),
        "TA_TA_BUSY" => of_every_ta(15.0),
        "TA_FLAT_READ_WAVEFRONTS" => of_every_ta(101.0),
        "TA_FLAT_WRITE_WAVEFRONTS" => of_every_ta(102.0),
        "Doubled" => 2.0 * waves,
        _ => panic!("{name}"),
    }
}

/// A row of the wide table.
#[derive(Debug, PartialEq)]
struct Dispatch {
    gpu: u64,
    id: u64,
    kernel: String,
    start: u64,
    values: BTreeMap<String, f64>,
}

impl Dispatch {
    fn names(&self) -> String {
        self.values.keys().map(String::as_str).collect::<Vec<_>>().join(" ")
    }
}

fn cells(line: &str) -> Vec<String> {
    let mut is_quoted = false;
    let ends_cell = |c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    };
    line.split(ends_cell).map(|cell| cell.trim_matches('"').to_owned()).collect()
}

/// Parses the wide table, and sorts its rows by dispatch ID.
fn read_table(text: &str) -> Vec<Dispatch> {
    let header = cells(text.lines().next().unwrap());
    let column = |name: &str| header.iter().position(|own| own == name).unwrap();
    let dispatch = |row: Vec<String>| {
        let [gpu, id, start] =
            ["gpu", "dispatch_id", "start_ns"].map(|name| row[column(name)].parse().unwrap());
        let counters = header.iter().zip(&row).skip(column("duration_ns") + 1);
        let values = counters.filter(|(_, cell)| !cell.is_empty());
        let values = values.map(|(name, cell)| (name.clone(), cell.parse().unwrap())).collect();
        Dispatch { gpu, id, kernel: row[column("kernel")].clone(), start, values }
    };
    let mut rows: Vec<Dispatch> = text.lines().skip(1).map(cells).map(dispatch).collect();
    rows.sort_by_key(|row| row.id);
    rows
}

#[track_caller]
fn table_of(trace: &Path) -> Vec<Dispatch> {
    let (status, table, stderr) = tool(&[&"export", &trace, &"-f", &"counters", &"-o", &"-"]);
    assert!(status.success(), "{stderr}");
    read_table(&table)
}

fn counting(line: &str, counters: &str) -> Job {
    Job::new(line).rocm(7).env("ROCPROF_COUNTERS", counters)
}

fn kernels_of(run: &Run) -> Vec<Truth> {
    run.truth().into_iter().filter(Truth::is_programs_kernel).collect()
}

/// Requires each row to have the true values of the kernel that began at the row's start time.
#[track_caller]
fn assert_true(rows: &[Dispatch], run: &Run) {
    let kernels = kernels_of(run);
    for row in rows {
        let kernel = kernels.iter().min_by_key(|kernel| kernel.start.abs_diff(row.start)).unwrap();
        assert_same_times([row.start; 2], [kernel.start; 2]);
        for (name, value) in &row.values {
            // The log's times are on the GPU's ticks of 40 ns.
            let tolerance = if name == "GRBM_COUNT" { 80.0 * 1.7 } else { 1e-9 };
            let error = (value - expected(name, kernel)).abs();
            assert!(error <= tolerance, "{name} is not {}: {row:?}", expected(name, kernel));
        }
    }
}

/// Requires every kernel to have been counted with its true values, and returns the rows.
#[track_caller]
fn all_counted(run: &Run) -> Vec<Dispatch> {
    let rows = table_of(&run.path("."));
    assert_eq!(rows.len(), kernels_of(run).len());
    assert_true(&rows, run);
    rows
}
