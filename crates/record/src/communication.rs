//! The arguments that MPI's and RCCL's records have in common, so that one analysis serves both.
//!
//! An MPI call that communicates, or that waits for a request, has them in its own record. An RCCL
//! call only enqueues its work, so [`Op::RCCL_OPERATION`](crate::Op::RCCL_OPERATION) ties them to
//! the kernel that does it.

use crate::FieldType;
use crate::column::{Column, Position, Word};
use crate::gpu_args::{concat, packed_args};

macro_rules! communication_ops {
    ($($(#[$doc:meta])* $number:literal $variant:ident $name:literal,)*) => {
        /// Says what a call does with its communicator. The stored format fixes these numbers.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        pub enum CommunicationOp {
            /// The call moves no data, or a later release has added its operation.
            #[default]
            None = 0,
            $($(#[$doc])* $variant = $number,)*
        }

        impl CommunicationOp {
            /// Returns the operation with that number.
            pub const fn from_number(number: u64) -> Self {
                match number {
                    $($number => Self::$variant,)*
                    _ => Self::None,
                }
            }

            /// Returns the name that results show.
            pub const fn name(self) -> &'static str {
                match self {
                    Self::None => "",
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

communication_ops! {
    /// Sends a message to the peer.
    1 Send "send",
    /// Receives a message from the peer.
    2 Receive "receive",
    /// Sends to one rank and receives from another. The peer is the one that it receives from.
    3 SendReceive "send_receive",
    /// Waits for a message from the peer, and does not receive it.
    4 Probe "probe",
    /// Reads or writes the peer's memory.
    5 OneSided "one_sided",
    /// Reads a file.
    6 FileRead "file_read",
    /// Writes a file.
    7 FileWrite "file_write",
    /// Waits for all ranks.
    32 Barrier "barrier",
    /// Sends the root's data to all ranks.
    33 Broadcast "broadcast",
    /// Combines all ranks' data at the root.
    34 Reduce "reduce",
    /// Combines all ranks' data, and gives each the result.
    35 AllReduce "all_reduce",
    /// Combines all ranks' data, and gives each a part of the result.
    36 ReduceScatter "reduce_scatter",
    /// Collects all ranks' data at the root.
    37 Gather "gather",
    /// Gives each rank all ranks' data.
    38 AllGather "all_gather",
    /// Gives each rank a part of the root's data.
    39 Scatter "scatter",
    /// Sends a part of each rank's data to each other rank.
    40 AllToAll "all_to_all",
    /// Gives each rank the combined data of the ranks before it.
    41 Scan "scan",
    /// Exchanges data with the neighbours in a topology.
    42 Neighbor "neighbor",
    /// Is any other call that all ranks must make, such as one that splits the communicator.
    43 OtherCollective "other_collective",
}

impl CommunicationOp {
    /// Returns whether every rank of the communicator must make this call, in the same order.
    pub const fn is_collective(self) -> bool {
        self as u8 >= Self::Barrier as u8
    }
}

impl Word for CommunicationOp {
    #[inline(always)]
    fn to_word(self) -> u64 {
        self as u64
    }

    #[inline(always)]
    fn from_word(word: u64) -> Self {
        Self::from_number(word)
    }
}

packed_args! {
    /// Holds the arguments of a collective, a send or a receive. Ranks are the communicator's own.
    CommunicationArgs {
        /// The ID of the [`Communicator`](crate::definition::Communicator), or zero if not known.
        communicator: u64 = Hex 64,
        /// A collective's number among those of its communicator, from 1. For a send or a receive,
        /// it is the number among those to or from that peer. It is zero if it is not known.
        sequence: u64 = Serial 64,
        /// The count times the datatype's size. Where the count is for each rank, so is this.
        bytes: u64 = Number 64,
        /// The caller's rank.
        rank: u32 = Number 24,
        /// The communicator's number of ranks.
        size: u32 = Number 24,
        /// What the call does.
        operation: CommunicationOp = Number 8,
        /// Whether the call only starts the work, for which a later call waits.
        nonblocking: bool = Number 1,
        /// Whether the call waits for earlier work, which the other arguments describe.
        completes: bool = Number 1,
        /// Whether the ranks may rightly give different sizes, as to `MPI_Gatherv`.
        sizes_vary: bool = Number 1,
        /// The other rank or the root, or -1 if there is none or it is not known yet.
        peer: i32 = Signed 32,
        /// The message's tag, or -1.
        tag: i32 = Signed 32,
        /// The datatype's name.
        datatype: crate::TextId = Text 64,
    }
    at_end [] as [Column; 0]
}

/// The fields of [`Op::RCCL_OPERATION`](crate::Op::RCCL_OPERATION). The last two are the
/// `dispatch_id` of its kernel or zero, and the ID of the call that asked for it.
pub(crate) const RCCL_OPERATION: &[Column] = &concat::<{ CommunicationArgs::COLUMNS.len() + 2 }>(
    CommunicationArgs::COLUMNS,
    &[("dispatch_id", FieldType::Serial, 64), ("call_id", FieldType::Id, 64)],
);
