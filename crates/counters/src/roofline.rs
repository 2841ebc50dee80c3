//! Names the counters that give a kernel's traffic to memory and its floating-point operations.

/// The name that stands for all of these counters in a list.
pub const NAME: &str = "roofline";

/// The metrics for the KiB that are read from memory and written to it. Each has two names.
pub const TRAFFIC: [[&str; 2]; 2] = [["FETCH_SIZE", "FetchSize"], ["WRITE_SIZE", "WriteSize"]];

/// A number format on the vector units or on the matrix units. Each has a peak rate of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    Vector(&'static str),
    Matrix(&'static str),
}

/// A counter of instructions, and the operations that each of its counts stands for.
pub struct Term {
    pub counter: String,
    pub operations: f64,
    /// Whether the precision's operations are unknown without it. The others are rare.
    pub is_required: bool,
}

impl Precision {
    pub const ALL: [Self; 8] = [
        Self::Vector("F64"),
        Self::Vector("F32"),
        Self::Vector("F16"),
        Self::Matrix("F64"),
        Self::Matrix("F32"),
        Self::Matrix("F16"),
        Self::Matrix("BF16"),
        Self::Matrix("F8"),
    ];

    /// Returns a name such as `matrix F16`.
    pub fn name(self) -> String {
        match self {
            Self::Vector(format) => format!("vector {format}"),
            Self::Matrix(format) => format!("matrix {format}"),
        }
    }

    /// Returns the terms whose sum is the number of operations. A vector instruction counts for all
    /// 64 lanes of its wave, whether or not they are active.
    pub fn terms(self) -> Vec<Term> {
        let term = |kind: &str, format, operations| Term {
            counter: format!("SQ_INSTS_VALU_{kind}_{format}"),
            operations,
            is_required: kind != "TRANS",
        };
        match self {
            Self::Vector(format) => [("ADD", 64.0), ("MUL", 64.0), ("FMA", 128.0), ("TRANS", 64.0)]
                .map(|(kind, operations)| term(kind, format, operations))
                .into(),
            Self::Matrix(format) => vec![term("MFMA_MOPS", format, 512.0)],
        }
    }
}

/// Returns all the counters, whether or not a GPU has them.
pub(crate) fn counters() -> Vec<String> {
    let terms = Precision::ALL.into_iter().flat_map(Precision::terms).map(|term| term.counter);
    TRAFFIC.into_iter().map(|[name, _]| name.to_owned()).chain(terms).collect()
}
