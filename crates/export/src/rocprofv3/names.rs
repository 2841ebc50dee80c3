//! What rocprofiler-sdk calls our kinds and operations.

use crate::walk::entry::Entry;
use rocprof_record::{Kind, Operation, Shape};
use std::borrow::Cow;

/// For each kind of buffer that we have records of, the family of its operations.
const FAMILIES: [(&str, &str); 11] = [
    ("HSA_CORE_API", "hsa_core_api_id"),
    ("HSA_AMD_EXT_API", "hsa_amd_ext_api_id"),
    ("HSA_IMAGE_EXT_API", "hsa_image_ext_api_id"),
    ("HSA_FINALIZE_EXT_API", "hsa_finalize_ext_api_id"),
    ("HIP_RUNTIME_API_EXT", "hip_runtime_api_id"),
    ("HIP_COMPILER_API_EXT", "hip_compiler_api_id"),
    ("MARKER_CORE_RANGE_API", "marker_core_range_api_id"),
    ("KERNEL_DISPATCH", "kernel_dispatch_operation"),
    ("MEMORY_COPY", "memory_copy_operation"),
    ("MEMORY_ALLOCATION", "memory_allocation_operation"),
    ("OMPT", "ompt_operation"),
];

pub(crate) struct SdkName {
    /// The kind of buffer.
    pub(super) domain: &'static str,
    pub(super) operation: String,
}

impl SdkName {
    pub(crate) fn of(operation: &Operation) -> Self {
        let name = &*operation.name;
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let domain = match operation.kind {
            Kind::Hsa if starts(&["hsa_amd_"]) => "HSA_AMD_EXT_API",
            Kind::Hsa if starts(&["hsa_ext_image", "hsa_ext_sampler"]) => "HSA_IMAGE_EXT_API",
            Kind::Hsa if starts(&["hsa_ext_program"]) => "HSA_FINALIZE_EXT_API",
            Kind::Hsa => "HSA_CORE_API",
            Kind::Hip if starts(&["__hip"]) => "HIP_COMPILER_API_EXT",
            Kind::Hip => "HIP_RUNTIME_API_EXT",
            Kind::Marker => "MARKER_CORE_RANGE_API",
            kind => statistics_name(kind),
        };
        let operation = match (operation.kind, operation.shape) {
            (Kind::Marker, Shape::Instant) => "roctxMarkA".to_owned(),
            (Kind::Marker, Shape::Span) => "roctxThreadRangeA".to_owned(),
            (Kind::Marker, _) => "roctxProcessRangeA".to_owned(),
            (Kind::Kernel, _) => "KERNEL_DISPATCH_COMPLETE".to_owned(),
            (Kind::Copy, _) => format!("MEMORY_{}", name.to_uppercase()),
            (Kind::Memory, _) => name.to_uppercase().replacen("MEMORY", domain, 1),
            (Kind::Hsa | Kind::Hip | Kind::Ompt, _) => name.to_owned(),
        };
        Self { domain, operation }
    }
}

/// What a row of a trace or of statistics is called.
pub(super) fn row_name<'a>(entry: &Entry<'a>) -> Cow<'a, str> {
    match entry.kind() {
        Kind::Copy | Kind::Memory => entry.plan.sdk.operation.as_str().into(),
        _ => entry.name(),
    }
}

pub(super) fn statistics_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Hsa => "HSA_API",
        Kind::Hip => "HIP_API",
        Kind::Kernel => "KERNEL_DISPATCH",
        Kind::Copy => "MEMORY_COPY",
        Kind::Memory => "MEMORY_ALLOCATION",
        Kind::Ompt => "OMPT",
        Kind::Marker => "MARKER_API",
    }
}

/// The kinds of buffer and their operations, each at the index that is its number.
#[derive(Clone)]
pub(super) struct Numbering(pub(super) Vec<(String, Vec<String>)>);

fn family(wanted: &str) -> Vec<String> {
    let mut names = Vec::new();
    for mut row in rocprof_sdk_sys::OPERATIONS.lines().map(|line| line.split('\t')) {
        if row.next() == Some(wanted)
            && let Some((Ok(number), name)) = row.next().map(str::parse::<usize>).zip(row.next())
        {
            names.resize(names.len().max(number + 1), String::new());
            names[number] = name.to_owned();
        }
    }
    names
}

impl Numbering {
    pub(super) fn of_sdk() -> Self {
        let with_operations = |kind: String| {
            let known = FAMILIES.iter().find(|(name, _)| *name == kind);
            (kind, known.map(|(_, name)| family(name)).unwrap_or_default())
        };
        Self(family("buffer_tracing_kind").into_iter().map(with_operations).collect())
    }

    /// The kind's number and the operation's. One that the SDK lacks is added.
    pub(super) fn number(&mut self, name: &SdkName) -> [u64; 2] {
        let kind = self.0.iter().position(|(kind, _)| kind == name.domain).unwrap_or(0);
        let operations = &mut self.0[kind].1;
        let known = operations.iter().position(|operation| *operation == name.operation);
        let operation = known.unwrap_or_else(|| {
            operations.push(name.operation.clone());
            operations.len() - 1
        });
        [kind as u64, operation as u64]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocprof_record::Schema;

    #[test]
    fn our_operations_get_the_numbers_of_the_sdk() {
        let (mut numbering, schema) = (Numbering::of_sdk(), Schema::current());
        let mut number = |name: &str| {
            let operation = schema.operations.iter().find(|operation| operation.name == name);
            numbering.number(&SdkName::of(operation.unwrap()))
        };
        assert_eq!(number("hsa_memory_free"), [1, 34]);
        assert_eq!(number("hsa_amd_memory_fill"), [2, 24]);
        assert_eq!(number("copy_device_to_host"), [10, 3]);
        assert_eq!(number("kernel_dispatch"), [11, 2]);
        assert_eq!(number("memory_vmem_free"), [16, 4]);
        assert_eq!(number("roctx_process_range"), [32, 2]);
    }
}
