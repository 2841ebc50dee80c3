//! An estimate of what tracing cost the program. Timing each record would double that cost.

use rocprof_record::{Kind, Operation, Shape};

pub(crate) const METHOD: &str =
    "the stored records, times the cost of each kind in our benchmark on an AMD EPYC";

/// The nanoseconds that a record adds to its thread, from `docs/performance.md`.
pub(crate) fn cost(operation: &Operation) -> u32 {
    match (operation.kind, operation.shape, &*operation.name) {
        (_, Shape::Gpu, _) => 150,
        (.., "omp_parallel" | "omp_implicit_task") => 93,
        (.., "omp_mutex_acquire" | "omp_mutex_released") => 28,
        (Kind::Ompt, ..) => 40,
        (Kind::Hip, ..) => 43,
        (Kind::Marker, ..) => 31,
        _ => 28,
    }
}
