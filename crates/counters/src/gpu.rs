//! What a GPU can count: its blocks, their registers, and where their samples come from.

use crate::text::named;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A dimension over which a counter has several values. Values are laid out in this order, and the
/// first dimension varies slowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    Xcc,
    Aid,
    ShaderEngine,
    /// A formula may name this dimension, but it never has several values, since a group is of one
    /// GPU.
    Agent,
    ShaderArray,
    Wgp,
    Instance,
}

impl Dimension {
    const NAMES: [(&str, Self); 7] = [
        ("DIMENSION_XCC", Self::Xcc),
        ("DIMENSION_AID", Self::Aid),
        ("DIMENSION_SHADER_ENGINE", Self::ShaderEngine),
        ("DIMENSION_AGENT", Self::Agent),
        ("DIMENSION_SHADER_ARRAY", Self::ShaderArray),
        ("DIMENSION_WGP", Self::Wgp),
        ("DIMENSION_INSTANCE", Self::Instance),
    ];

    /// Returns the name that AMD's formulas and its ABI use.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        named(&Self::NAMES, name)
    }
}

/// Locates one value: an index for each [`Dimension`], which is zero where the value lacks that
/// dimension.
pub type Coordinates = [u8; Dimension::NAMES.len()];

/// One dimension of a [`Shape`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    pub dimension: Dimension,
    /// The indices that have values, in rising order.
    pub indices: Vec<u8>,
}

/// Gives the coordinates of a run of values. With no axes, there is one value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Shape(pub Vec<Axis>);

impl Shape {
    /// Makes a shape with all the indices below each extent, which is at most 256.
    pub fn of_extents(extents: impl IntoIterator<Item = (Dimension, usize)>) -> Self {
        let axis =
            |(dimension, extent)| Axis { dimension, indices: (0..=255).take(extent).collect() };
        Self(extents.into_iter().collect::<BTreeMap<_, _>>().into_iter().map(axis).collect())
    }

    pub fn value_count(&self) -> usize {
        self.0.iter().fold(1, |count, axis| count.saturating_mul(axis.indices.len()))
    }

    /// Returns the coordinates of each value, in the order of the values.
    pub fn places(&self) -> impl Iterator<Item = Coordinates> {
        (0..self.value_count()).map(|mut position| {
            let mut place = Coordinates::default();
            for Axis { dimension, indices } in self.0.iter().rev() {
                place[*dimension as usize] = indices[position % indices.len()];
                position /= indices.len();
            }
            place
        })
    }

    /// Returns the position of the value at those coordinates. Dimensions that the shape lacks are
    /// ignored.
    pub fn position(&self, place: Coordinates) -> Option<usize> {
        self.0.iter().try_fold(0, |position, Axis { dimension, indices }| {
            let index = indices.binary_search(&place[*dimension as usize]).ok()?;
            Some(position * indices.len() + index)
        })
    }

    /// Returns the indices of the instances. A block without that dimension has one instance.
    pub fn instances(&self) -> &[u8] {
        let axis = self.0.iter().find(|axis| axis.dimension == Dimension::Instance);
        axis.map_or(&[0], |axis| &axis.indices)
    }

    /// Returns the shape with only the `wanted` indices of that dimension.
    pub(crate) fn narrowed(mut self, dimension: Dimension, wanted: impl Fn(u8) -> bool) -> Self {
        for axis in self.0.iter_mut().filter(|axis| axis.dimension == dimension) {
            axis.indices.retain(|&index| wanted(index));
        }
        self
    }
}

/// A hardware block with counter registers, such as SQ or TCC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// How many events each instance can count at once.
    pub registers: usize,
    /// The shape of one event's samples.
    pub shape: Shape,
}

/// Describes one GPU, as far as counting needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpu {
    /// The architecture, such as `gfx90a`.
    pub architecture: String,
    /// The kernel driver's properties, which formulas may name.
    pub properties: BTreeMap<String, u64>,
    /// The blocks by name. There are none if the architecture is unknown.
    pub blocks: BTreeMap<String, Block>,
}

/// Lists the compute units, shader engines and XCCs of MI100, MI210 and MI300X.
const TYPICAL: [(&str, [u64; 3]); 3] =
    [("gfx908", [120, 8, 1]), ("gfx90a", [104, 8, 1]), ("gfx942", [304, 32, 8])];

impl Gpu {
    /// Makes a GPU with the blocks that we know without aqlprofile, which are those of CDNA 1 to 3.
    pub fn new(architecture: &str, properties: BTreeMap<String, u64>) -> Self {
        let architecture = architecture.split(':').next().unwrap_or_default().to_lowercase();
        let mut gpu = Self { architecture, properties, blocks: BTreeMap::new() };
        let channels = match &*gpu.architecture {
            "gfx908" | "gfx90a" => 32,
            "gfx940" | "gfx941" | "gfx942" => 16,
            _ => return gpu,
        };
        let [xccs, engines, units] = [gpu.xccs(), gpu.shader_engines(), gpu.compute_units()];
        let per_unit = (units.div_ceil(engines.max(1)) + 1).min(16);
        let in_each_engine = Some((Dimension::ShaderEngine, (engines / xccs).max(1) as usize));
        for (name, registers, instances, engines) in [
            ("CPC", 2, 1, None),
            ("CPF", 2, 1, None),
            ("GRBM", 2, 1, None),
            ("SPI", 6, 1, in_each_engine),
            ("SQ", 8, 1, in_each_engine),
            ("TA", 2, per_unit, in_each_engine),
            ("TD", 2, per_unit, in_each_engine),
            ("TCP", 4, per_unit, in_each_engine),
            ("TCA", 4, 32, None),
            ("TCC", 4, channels, None),
        ] {
            let dies = (xccs > 1).then_some((Dimension::Xcc, xccs as usize));
            let extents = [dies, engines, Some((Dimension::Instance, instances as usize))];
            let shape = Shape::of_extents(extents.into_iter().flatten());
            gpu.blocks.insert(name.to_owned(), Block { registers, shape });
        }
        gpu
    }

    /// Makes a typical GPU of an architecture, for a machine that has none. It has no blocks if the
    /// architecture is unknown.
    pub fn typical(architecture: &str) -> Self {
        let [units, engines, xccs] = named(&TYPICAL, architecture).unwrap_or_default();
        let properties = [
            ("simd_count", 4 * units),
            ("simd_per_cu", 4),
            ("array_count", engines),
            ("simd_arrays_per_engine", 1),
            ("num_xcc", xccs),
            ("wave_front_size", 64),
        ];
        let gpu = Self::new(architecture, properties.map(|(name, n)| (name.to_owned(), n)).into());
        if units == 0 { Self { blocks: BTreeMap::new(), ..gpu } } else { gpu }
    }

    /// Returns the architectures that [`Gpu::typical`] knows.
    pub fn typical_architectures() -> [&'static str; 3] {
        TYPICAL.map(|typical| typical.0)
    }

    pub fn property(&self, name: &str) -> u64 {
        self.properties.get(name).copied().unwrap_or(0)
    }

    pub fn xccs(&self) -> u64 {
        self.property("num_xcc").max(1)
    }

    /// Returns the number of shader engines in all the XCCs together.
    pub fn shader_engines(&self) -> u64 {
        self.property("array_count") / self.property("simd_arrays_per_engine").max(1)
    }

    pub fn compute_units(&self) -> u64 {
        self.property("simd_count") / self.property("simd_per_cu").max(1)
    }

    /// Returns one of the GPU's properties, or one of the constants that `metrics.xml` takes as
    /// given.
    pub(crate) fn constant(&self, name: &str) -> Option<u64> {
        let given = [
            ("CU_NUM", self.compute_units()),
            ("SE_NUM", self.shader_engines()),
            ("XCC_NUM", self.xccs()),
            ("SIMD_NUM", self.property("simd_count")),
            ("MAX_WAVE_SIZE", self.property("wave_front_size")),
        ];
        named(&given, name).or_else(|| self.properties.get(&name.to_lowercase()).copied())
    }
}
