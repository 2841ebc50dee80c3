//! The families of operations that a user selects.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Hsa,
    Hip,
    Kernel,
    Copy,
    Memory,
    Ompt,
    Marker,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Hsa, Self::Hip, Self::Kernel, Self::Copy, Self::Memory, Self::Ompt, Self::Marker];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Hsa => "hsa",
            Self::Hip => "hip",
            Self::Kernel => "kernel",
            Self::Copy => "copy",
            Self::Memory => "memory",
            Self::Ompt => "ompt",
            Self::Marker => "marker",
        }
    }
}
