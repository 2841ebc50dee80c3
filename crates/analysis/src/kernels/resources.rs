//! Keeps the shape of each kernel's longest dispatch, and finds what that took of its GPU.

use super::{GpuModel, occupancy};
use crate::answers::{KernelResources, Top};
use crate::rows::{ByRow, RowId, RowIds, Rows};
use rocprof_record::{Field, Operation, Record};
use rocprof_trace::{Error, Process, Texts};
use std::cmp::Reverse;

const SHAPE: [&str; 8] = [
    "grid_x",
    "grid_y",
    "grid_z",
    "workgroup_x",
    "workgroup_y",
    "workgroup_z",
    "lds_bytes",
    "scratch_bytes",
];

/// Locates the shape of a dispatch in one process's kernel records.
pub(crate) struct ShapeFields<'a> {
    shape: Vec<&'a Field>,
    /// Each argument that has a part of the shape, with a mask for that part.
    masks: Vec<(usize, u64)>,
    kernel_id: &'a Field,
    agent: &'a Field,
}

impl<'a> ShapeFields<'a> {
    pub(crate) fn of(kernel: &'a Operation) -> Option<Self> {
        let shape: Vec<_> = SHAPE.iter().map(|name| kernel.field(name)).collect::<Option<_>>()?;
        let mask = |field: &&Field| {
            let bits = u64::MAX.unbounded_shr(64 - u32::from(field.bits.min(64)));
            bits.unbounded_shl(field.shift.into())
        };
        let of_argument = |fields: &[&Field]| {
            (fields[0].arg.into(), fields.iter().map(mask).fold(0, |all, mask| all | mask))
        };
        let mut by_argument = shape.clone();
        by_argument.sort_by_key(|field| field.arg);
        let masks =
            by_argument.chunk_by(|one, next| one.arg == next.arg).map(of_argument).collect();
        Some(Self {
            shape,
            masks,
            kernel_id: kernel.field("kernel_id")?,
            agent: kernel.field("agent")?,
        })
    }

    /// Returns a hash of the shape, which costs less than reading its fields.
    #[inline(always)]
    fn hash(&self, record: &Record) -> u64 {
        let mix = |hash: u64, &(arg, mask): &(usize, u64)| {
            (hash.rotate_left(26) ^ record.arg(arg) & mask).wrapping_mul(0xf135_7aea_2e62_a9c5)
        };
        self.masks.iter().fold(0, mix)
    }
}

#[derive(Default)]
struct Longest {
    nanos: Option<u64>,
    process: usize,
    kernel_id: u64,
    agent: u64,
    shape: [u64; SHAPE.len()],
    hash: u64,
    varies: bool,
}

/// Holds the longest dispatch of each kernel's row, over all processes.
#[derive(Default)]
pub(crate) struct LongestDispatches(ByRow<Longest>);

impl LongestDispatches {
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        fields: &ShapeFields,
        record: &Record,
        process: usize,
        row: RowId,
        nanos: u64,
    ) {
        let (longest, hash) = (self.0.at(row), fields.hash(record));
        longest.varies |= longest.hash != hash && longest.nanos.is_some();
        if Some(nanos) > longest.nanos {
            *longest = Longest {
                nanos: Some(nanos),
                process,
                kernel_id: fields.kernel_id.value(record),
                agent: fields.agent.value(record),
                shape: std::array::from_fn(|index| fields.shape[index].value(record)),
                hash,
                varies: longest.varies,
            };
        }
    }

    pub(crate) fn merge(&mut self, own: Self, ids: &RowIds) {
        self.0.merge(own.0, ids, |all, own| {
            let varies = all.varies || own.varies || all.hash != own.hash && all.nanos.is_some();
            if own.nanos > all.nanos {
                *all = own;
            }
            all.varies = varies;
        });
    }

    /// Describes the kernels with the most time. It reads the symbols of only their processes.
    pub(crate) fn answers(
        &self,
        rows: &Rows,
        processes: &[&Process],
        texts: &Texts,
        top: usize,
    ) -> Result<Top<KernelResources>, Error> {
        let weight =
            |&(row, _): &(RowId, &Longest)| (rows[row].durations.sum(), Reverse(rows[row].name()));
        let listed = Top::by(self.0.iter().collect(), top, weight, |row| row);
        let mut by_process: Vec<_> = listed.rows.into_iter().enumerate().collect();
        by_process.sort_by_key(|(_, (_, longest))| longest.process);
        let mut described = Vec::new();
        for same in by_process.chunk_by(|(_, (_, one)), (_, (_, next))| one.process == next.process)
        {
            let process = processes[same[0].1.1.process];
            let kernels = process.kernels()?;
            for &(place, (row, longest)) in same {
                let [grid_x, grid_y, grid_z, x, y, z, lds_bytes, scratch_bytes] = longest.shape;
                let registers = kernels
                    .get(&longest.kernel_id)
                    .map(|kernel| kernel.registers)
                    .filter(|it| it.vector > 0);
                let mut kernel = KernelResources {
                    name: rows[row].name().to_owned(),
                    grid: [grid_x, grid_y, grid_z],
                    workgroup: [x, y, z],
                    vgprs: registers.map(|it| it.vector),
                    agprs: registers.map(|it| it.accumulation),
                    sgprs: registers.map(|it| it.scalar),
                    lds_bytes,
                    scratch_bytes,
                    varies: longest.varies,
                    occupancy: None,
                };
                let gpu = GpuModel::of(&process.catalog, texts, longest.agent);
                kernel.occupancy = gpu.and_then(|gpu| occupancy::of(&kernel, &gpu));
                described.push((place, kernel));
            }
        }
        described.sort_by_key(|&(place, _)| place);
        Ok(Top { of: listed.of, rows: described.into_iter().map(|(_, kernel)| kernel).collect() })
    }
}
