//! The RCCL functions that are traced, and the fields of their records.

use crate::FieldType::{Hex, Number, Stack};
use crate::column::{self, Column};
use crate::{CommunicationArgs, Kind, Operation, RcclFunction, Shape};

/// Calls `$expand!` with the names of the functions: those of RCCL's dispatch table in the order of
/// its slots, and then those that have no slot.
macro_rules! rccl_functions {
    ($expand:ident) => {
        $expand! {
            Listed {
                ncclAllGather ncclAllReduce ncclAllToAll ncclAllToAllv ncclBroadcast ncclGather
                ncclReduce ncclReduceScatter ncclScatter ncclSend ncclRecv
                ncclRedOpCreatePreMulSum ncclRedOpDestroy ncclGroupStart ncclGroupEnd
                ncclGetVersion ncclGetUniqueId ncclCommInitRank ncclCommInitAll
                ncclCommInitRankConfig ncclCommFinalize ncclCommDestroy ncclCommAbort ncclCommSplit
                ncclGetErrorString ncclGetLastError ncclCommGetAsyncError ncclCommCount
                ncclCommCuDevice ncclCommUserRank ncclMemAlloc ncclMemFree
                mscclLoadAlgo mscclRunAlgo mscclUnloadAlgo ncclCommRegister ncclCommDeregister
                ncclAllReduceWithBias ncclCommShrink ncclCommWindowRegister ncclCommWindowDeregister
                ncclAlltoAll ncclAlltoAllv ncclCommRevoke ncclCommSuspend ncclCommResume
                ncclCommMemStats ncclPutSignal ncclSignal ncclWaitSignal
                ncclCommGetUniqueId ncclCommGrow
            }
            Unlisted { ncclCommInitRankScalable ncclGroupSimulateEnd }
        }
    };
}

pub(crate) use rccl_functions;

const RESULT: Column = ("result", Number, 32);

impl RcclFunction {
    /// Returns whether a call may wait for other ranks. Its record then has the
    /// [`CommunicationArgs`], a word for the stack, and one for the result. Any other record has
    /// only the result.
    pub const fn communicates(self) -> bool {
        use RcclFunction::*;
        self as u16 <= ncclRecv as u16
            || matches!(self, ncclAllReduceWithBias | ncclAlltoAll | ncclAlltoAllv | ncclGroupEnd)
            || matches!(self, ncclCommInitRank | ncclCommInitRankConfig | ncclCommInitRankScalable)
            || matches!(self, ncclCommSplit)
    }

    /// Returns whether the function returns a string, and not an error code.
    pub const fn returns_text(self) -> bool {
        matches!(self, Self::ncclGetErrorString | Self::ncclGetLastError)
    }

    /// Returns the description that a trace stores at the function's first call.
    pub fn describe(self) -> Operation {
        let columns = if self.communicates() {
            [CommunicationArgs::COLUMNS, &[("stack", Stack, 64), RESULT]].concat()
        } else if self.returns_text() {
            vec![("result", Hex, 64)]
        } else {
            vec![RESULT]
        };
        Operation {
            op: self.op(),
            name: self.name().into(),
            kind: Kind::Rccl,
            shape: Shape::Span,
            variants: Vec::new(),
            fields: column::fields(&columns),
        }
    }
}
