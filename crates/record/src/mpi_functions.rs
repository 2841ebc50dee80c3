//! The MPI functions that are traced, and the fields of their records.
//!
//! A large-count function, such as `MPI_Send_c`, is recorded under its plain name.

use crate::FieldType::{Number, Signed, Stack};
use crate::column::{self, Column};
use crate::{CommunicationArgs, Kind, MpiFunction, Operation, Shape};

/// Calls `$expand!` with the names of the functions, grouped by their [`MpiLayout`].
macro_rules! mpi_functions {
    ($expand:ident) => {
        $expand! {
            Plain {
                MPI_Init MPI_Init_thread MPI_Abort
                MPI_Type_commit MPI_Type_dup MPI_Type_free
                MPI_Type_create_f90_integer MPI_Type_create_f90_real MPI_Type_create_f90_complex
                MPI_Comm_free MPI_Comm_disconnect MPI_Request_free

                MPI_Send MPI_Bsend MPI_Rsend MPI_Ssend MPI_Isend MPI_Ibsend MPI_Irsend MPI_Issend
                MPI_Send_init MPI_Bsend_init MPI_Rsend_init MPI_Ssend_init MPI_Psend_init
                MPI_Recv MPI_Irecv MPI_Recv_init MPI_Precv_init MPI_Mrecv MPI_Imrecv
                MPI_Probe MPI_Mprobe MPI_Start MPI_Wait

                MPI_Put MPI_Rput MPI_Get MPI_Rget MPI_Accumulate MPI_Raccumulate
                MPI_Get_accumulate MPI_Rget_accumulate MPI_Fetch_and_op MPI_Compare_and_swap
                MPI_Win_lock MPI_Win_unlock MPI_Win_lock_all MPI_Win_unlock_all
                MPI_Win_flush MPI_Win_flush_all MPI_Win_flush_local MPI_Win_flush_local_all
                MPI_Win_post MPI_Win_start MPI_Win_complete MPI_Win_wait

                MPI_File_read MPI_File_read_all MPI_File_read_shared MPI_File_read_ordered
                MPI_File_read_at MPI_File_read_at_all
                MPI_File_iread MPI_File_iread_all MPI_File_iread_shared
                MPI_File_iread_at MPI_File_iread_at_all
                MPI_File_read_all_begin MPI_File_read_ordered_begin MPI_File_read_at_all_begin
                MPI_File_read_all_end MPI_File_read_ordered_end MPI_File_read_at_all_end
                MPI_File_write MPI_File_write_all MPI_File_write_shared MPI_File_write_ordered
                MPI_File_write_at MPI_File_write_at_all
                MPI_File_iwrite MPI_File_iwrite_all MPI_File_iwrite_shared
                MPI_File_iwrite_at MPI_File_iwrite_at_all
                MPI_File_write_all_begin MPI_File_write_ordered_begin MPI_File_write_at_all_begin
                MPI_File_write_all_end MPI_File_write_ordered_end MPI_File_write_at_all_end
            }
            Collective {
                MPI_Barrier MPI_Ibarrier MPI_Barrier_init
                MPI_Bcast MPI_Ibcast MPI_Bcast_init
                MPI_Reduce MPI_Ireduce MPI_Reduce_init
                MPI_Allreduce MPI_Iallreduce MPI_Allreduce_init
                MPI_Reduce_scatter MPI_Ireduce_scatter MPI_Reduce_scatter_init
                MPI_Reduce_scatter_block MPI_Ireduce_scatter_block MPI_Reduce_scatter_block_init
                MPI_Scan MPI_Iscan MPI_Scan_init
                MPI_Exscan MPI_Iexscan MPI_Exscan_init
                MPI_Gather MPI_Igather MPI_Gather_init
                MPI_Gatherv MPI_Igatherv MPI_Gatherv_init
                MPI_Scatter MPI_Iscatter MPI_Scatter_init
                MPI_Scatterv MPI_Iscatterv MPI_Scatterv_init
                MPI_Allgather MPI_Iallgather MPI_Allgather_init
                MPI_Allgatherv MPI_Iallgatherv MPI_Allgatherv_init
                MPI_Alltoall MPI_Ialltoall MPI_Alltoall_init
                MPI_Alltoallv MPI_Ialltoallv MPI_Alltoallv_init
                MPI_Alltoallw MPI_Ialltoallw MPI_Alltoallw_init
                MPI_Neighbor_allgather MPI_Ineighbor_allgather MPI_Neighbor_allgather_init
                MPI_Neighbor_allgatherv MPI_Ineighbor_allgatherv MPI_Neighbor_allgatherv_init
                MPI_Neighbor_alltoall MPI_Ineighbor_alltoall MPI_Neighbor_alltoall_init
                MPI_Neighbor_alltoallv MPI_Ineighbor_alltoallv MPI_Neighbor_alltoallv_init
                MPI_Neighbor_alltoallw MPI_Ineighbor_alltoallw MPI_Neighbor_alltoallw_init

                MPI_Comm_dup MPI_Comm_dup_with_info MPI_Comm_idup MPI_Comm_idup_with_info
                MPI_Comm_create MPI_Comm_create_group MPI_Comm_split MPI_Comm_split_type
                MPI_Cart_create MPI_Cart_sub MPI_Graph_create
                MPI_Dist_graph_create MPI_Dist_graph_create_adjacent
                MPI_Intercomm_create MPI_Intercomm_merge
                MPI_Win_create MPI_Win_create_dynamic MPI_Win_allocate MPI_Win_allocate_shared
                MPI_Win_fence MPI_Win_free
                MPI_File_open MPI_File_set_view MPI_File_set_size MPI_File_preallocate
                MPI_File_sync MPI_File_close
                MPI_Finalize
            }
            Exchange { MPI_Sendrecv MPI_Sendrecv_replace MPI_Isendrecv MPI_Isendrecv_replace }
            Requests { MPI_Startall MPI_Waitall MPI_Waitany MPI_Waitsome }
            Poll {
                MPI_Test MPI_Testall MPI_Testany MPI_Testsome MPI_Request_get_status
                MPI_Iprobe MPI_Improbe MPI_Win_test
            }
        }
    };
}

pub(crate) use mpi_functions;

/// Says which fields follow the [`CommunicationArgs`] in the record of an MPI call. After them
/// comes the caller's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MpiLayout {
    /// The record has no more fields.
    Plain,
    /// The record is that of a call which all ranks of a communicator make.
    Collective,
    /// One word has the destination of a call that sends and receives, and one the bytes sent.
    Exchange,
    /// One word has the number of requests in its low half. Bit 32 is set if they do not all have
    /// the peer of the one that the record describes.
    Requests,
    /// That word is followed by the number of calls that the record stands for.
    Poll,
}

impl MpiLayout {
    const fn further_columns(self) -> &'static [Column] {
        const REQUESTS: Column = ("requests", Number, 32);
        const HAS_OTHER_PEERS: Column = ("has_other_peers", Number, 1);
        match self {
            Self::Plain | Self::Collective => &[],
            Self::Exchange => &[("destination", Signed, 32), ("sent_bytes", Number, 64)],
            Self::Requests => &[REQUESTS, HAS_OTHER_PEERS],
            Self::Poll => &[REQUESTS, HAS_OTHER_PEERS, ("polls", Number, 64)],
        }
    }
}

macro_rules! layouts {
    ($($layout:ident { $($name:ident)* })*) => {
        impl MpiFunction {
            /// Returns the layout of the function's records.
            pub const fn layout(self) -> MpiLayout {
                match self {
                    $($(Self::$name)|* => MpiLayout::$layout,)*
                }
            }
        }
    };
}

mpi_functions!(layouts);

impl MpiFunction {
    /// The variant of a call that returned an error.
    pub const FAILED: u8 = 1;
    /// The variant of a record that stands for tests or probes that found nothing.
    pub const NOT_READY: u8 = 2;

    /// Returns the description that a trace stores at the function's first call.
    pub fn describe(self) -> Operation {
        let further = self.layout().further_columns();
        let columns = [CommunicationArgs::COLUMNS, further, &[("stack", Stack, 64)]].concat();
        Operation {
            op: self.op(),
            name: self.name().into(),
            kind: Kind::Mpi,
            shape: Shape::Span,
            variants: ["", "failed", "not ready"].map(Into::into).into(),
            fields: column::fields(&columns),
        }
    }
}
