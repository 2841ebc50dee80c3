//! The operations that only clients see. A trace stores a range or an OpenMP region as one record;
//! the plugin ABI also reports each call and callback that it was made from.

use crate::Op;

/// In the order of ROCTx's three tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoctxFunction {
    Mark,
    RangePush,
    RangePop,
    RangeStart,
    RangeStop,
    GetThreadId,
    Pause,
    Resume,
    NameOsThread,
    NameHsaAgent,
    NameHipDevice,
    NameHipStream,
}

impl RoctxFunction {
    pub const CORE: &[Self] = &[
        Self::Mark,
        Self::RangePush,
        Self::RangePop,
        Self::RangeStart,
        Self::RangeStop,
        Self::GetThreadId,
    ];
    pub const CONTROL: &[Self] = &[Self::Pause, Self::Resume];
    pub const NAME: &[Self] =
        &[Self::NameOsThread, Self::NameHsaAgent, Self::NameHipDevice, Self::NameHipStream];

    #[inline(always)]
    pub const fn op(self) -> Op {
        Op(Op::FIRST_UNSTORED + self as u16)
    }
}

impl Op {
    const FIRST_OMPT_CALLBACK: u16 = RoctxFunction::NameHipStream.op().0 + 1;
    pub const OMPT_CALLBACKS: i32 = 31;

    /// The arguments of these three are the agent, the queue, the flags and the bytes.
    pub const SCRATCH_ALLOCATE: Self = Self::ompt_callback(Self::OMPT_CALLBACKS);
    pub const SCRATCH_FREE: Self = Self(Self::SCRATCH_ALLOCATE.0 + 1);
    pub const SCRATCH_RECLAIM: Self = Self(Self::SCRATCH_FREE.0 + 1);
    pub const SCRATCH: [Self; 3] =
        [Self::SCRATCH_ALLOCATE, Self::SCRATCH_FREE, Self::SCRATCH_RECLAIM];
    /// It makes no record. Selecting it has code objects followed.
    pub const CODE_OBJECT: Self = Self(Self::SCRATCH_RECLAIM.0 + 1);
    /// These make none either. In the ABI's order: creation, destruction and use.
    pub const HIP_STREAM: [Self; 3] = {
        let first = Self::CODE_OBJECT.0 + 1;
        [Self(first), Self(first + 1), Self(first + 2)]
    };
    /// Selecting it gives GPU work its stream and its graph.
    pub const HIP_ORIGIN: Self = Self(Self::HIP_STREAM[2].0 + 1);

    /// A record that nobody gets, so that an ID retires: for work that clients heard begin and
    /// that then failed, or that another thread has finished submitting.
    pub const VOID: Self = Self(Self::HIP_ORIGIN.0 + 1);

    /// `id` is a `rocprofiler_ompt_operation_t`.
    #[inline(always)]
    pub const fn ompt_callback(id: i32) -> Self {
        Self(Self::FIRST_OMPT_CALLBACK + id as u16)
    }
}
