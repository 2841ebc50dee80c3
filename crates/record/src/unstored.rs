//! Numbers the operations that only plugins see. A trace stores a range or an OpenMP region as one
//! record, and the plugin ABI also reports each call and callback that it was made from.

use crate::Op;

/// Lists the ROCTx functions, in the order of its three tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoctxFunction {
    /// `roctxMarkA`
    Mark,
    /// `roctxRangePushA`
    RangePush,
    /// `roctxRangePop`
    RangePop,
    /// `roctxRangeStartA`
    RangeStart,
    /// `roctxRangeStop`
    RangeStop,
    /// `roctxGetThreadId`
    GetThreadId,
    /// `roctxProfilerPause`
    Pause,
    /// `roctxProfilerResume`
    Resume,
    /// `roctxNameOsThread`
    NameOsThread,
    /// `roctxNameHsaAgent`
    NameHsaAgent,
    /// `roctxNameHipDevice`
    NameHipDevice,
    /// `roctxNameHipStream`
    NameHipStream,
}

impl RoctxFunction {
    /// The functions of the core table.
    pub const CORE: &[Self] = &[
        Self::Mark,
        Self::RangePush,
        Self::RangePop,
        Self::RangeStart,
        Self::RangeStop,
        Self::GetThreadId,
    ];
    /// The functions of the control table.
    pub const CONTROL: &[Self] = &[Self::Pause, Self::Resume];
    /// The functions of the table for naming.
    pub const NAME: &[Self] =
        &[Self::NameOsThread, Self::NameHsaAgent, Self::NameHipDevice, Self::NameHipStream];

    /// Returns the operation that stands for calls of this function.
    #[inline(always)]
    pub const fn op(self) -> Op {
        Op(Op::FIRST_UNSTORED + self as u16)
    }
}

impl Op {
    const FIRST_OMPT_CALLBACK: u16 = RoctxFunction::NameHipStream.op().0 + 1;
    /// The number of values of `rocprofiler_ompt_operation_t` that have an operation.
    pub const OMPT_CALLBACKS: i32 = 31;

    /// Selects the loading and unloading of code objects. It makes no record.
    pub const CODE_OBJECT: Self = Self::ompt_callback(Self::OMPT_CALLBACKS);
    /// Select the creation, the destruction and the use of HIP streams, in the ABI's order. They
    /// make no record.
    pub const HIP_STREAM: [Self; 3] = {
        let first = Self::CODE_OBJECT.0 + 1;
        [Self(first), Self(first + 1), Self(first + 2)]
    };
    /// Select callbacks for the creation, the destruction and the launch of HIP graphs, in the
    /// ABI's order. They make no record.
    pub const HIP_GRAPH: [Self; 3] = {
        let first = Self::HIP_STREAM[2].0 + 1;
        [Self(first), Self(first + 1), Self(first + 2)]
    };
    /// Selects that GPU work is given its HIP stream and graph. It makes no record.
    pub const HIP_ORIGIN: Self = Self(Self::HIP_GRAPH[2].0 + 1);

    /// Marks a record that no client receives, and that only lets an ID retire. It stands for work
    /// that failed after its first callback, or that another thread has finished submitting.
    pub const VOID: Self = Self(Self::HIP_ORIGIN.0 + 1);

    /// Returns the operation for a `rocprofiler_ompt_operation_t`.
    #[inline(always)]
    pub const fn ompt_callback(id: i32) -> Self {
        Self(Self::FIRST_OMPT_CALLBACK + id as u16)
    }
}
