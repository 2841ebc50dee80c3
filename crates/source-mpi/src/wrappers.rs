//! The table of wrappers. Each row has the functions that share a list of parameters, and says what
//! those mean. A parameter's name is the one in the MPI standard, or shorter.

use crate::call::Call;
use crate::collectives::{Collective, Form, Size, collective, other_collective};
use crate::communicators::Direction::{From, To};
use crate::communicators::{Communicator, Object};
use crate::completions::{self, Finished, Requests};
use crate::datatypes::Data;
use crate::lifetimes;
use crate::transfers::{self, ALL_TARGETS, Completion, Envelope, access_file, one_sided};
use rocprof_os::address_of;
use rocprof_record::CommunicationOp::{self as Operation, FileRead, FileWrite};
use rocprof_record::MpiFunction;

/// Returns the address of a wrapper, from those of one row.
macro_rules! row {
    (
        $function:ident, $is_large:ident, $call:ident,
        [$($name:ident)+] ($($parameter:ident)*) $trace:expr
    ) => {{
        unsafe extern "C-unwind" fn wrapper<const FUNCTION: usize, const IS_LARGE: bool>(
            $($parameter: u64),*
        ) -> i32 {
            let arguments = &mut [$($parameter),*];
            // SAFETY: these are the arguments of the function that this wrapper stands for.
            let $call = unsafe { Call::new(const { MpiFunction::ALL[FUNCTION] }, IS_LARGE, arguments) };
            $trace
        }

        match ($function, $is_large) {
            $(
                (MpiFunction::$name, false) => {
                    address_of!(wrapper::<{ MpiFunction::$name as usize }, false>)
                }
                (MpiFunction::$name, true) => {
                    address_of!(wrapper::<{ MpiFunction::$name as usize }, true>)
                }
            )+
            _ => unreachable!("the function is in this row"),
        }
    }};
}

/// Defines `wrapper_of`. A row of a collective has its three forms, and the parameters of the first.
macro_rules! wrappers {
    (
        |$call:ident|
        $([$($name:ident)+] ($($parameter:ident)*) => $trace:expr;)*
        collectives
        $({$blocking:ident $nonblocking:ident $persistent:ident} ($($common:ident)*) => $what:expr;)*
    ) => {
        /// Returns the address of the wrapper of a function, or of its large-count form.
        pub(crate) fn wrapper_of(function: MpiFunction, is_large: bool) -> usize {
            match function {
                $($(MpiFunction::$name)|+ => {
                    row!(function, is_large, $call, [$($name)+] ($($parameter)*) $trace)
                })*
                $(
                    MpiFunction::$blocking => row!(
                        function, is_large, $call, [$blocking] ($($common)*)
                        collective($call, Form::Blocking, &$what)
                    ),
                    MpiFunction::$nonblocking => row!(
                        function, is_large, $call, [$nonblocking] ($($common)* request)
                        collective($call, Form::Nonblocking, &$what)
                    ),
                    MpiFunction::$persistent => row!(
                        function, is_large, $call, [$persistent] ($($common)* info request)
                        collective($call, Form::Persistent, &$what)
                    ),
                )*
            }
            .expose_provenance()
        }
    };
}

#[inline(always)]
fn unrooted(operation: Operation, comm: u64, size: Size) -> Collective {
    Collective { operation, size, root: None, comm }
}

#[inline(always)]
fn rooted(operation: Operation, root: u64, comm: u64, size: Size) -> Collective {
    Collective { operation, size, root: Some(root), comm }
}

/// Returns the data of a partitioned send or receive, whose count always has 64 bits.
fn partitioned(partitions: u64, count: u64, datatype: u64) -> Data {
    Data { count: (count as i64).saturating_mul((partitions as i32).into()), datatype }
}

wrappers! {
    |call|

    [MPI_Init] (argc argv) => lifetimes::initialize(call);
    [MPI_Init_thread] (argc argv required provided) => lifetimes::initialize(call);
    [MPI_Finalize] () => lifetimes::finalize(call);
    [MPI_Abort] (comm code) => lifetimes::local(call);

    [MPI_Type_commit] (datatype) => lifetimes::commit_datatype(call);
    [MPI_Type_dup MPI_Type_create_f90_integer] (old new) => lifetimes::commit_datatype(call);
    [MPI_Type_create_f90_real MPI_Type_create_f90_complex] (precision range new)
        => lifetimes::commit_datatype(call);
    [MPI_Type_free] (datatype) => lifetimes::free_datatype(call, datatype);

    [MPI_Comm_dup] (comm new) => lifetimes::duplicate(call, Object::Communicator, comm, new);
    [MPI_Comm_dup_with_info] (comm info new)
        => lifetimes::duplicate(call, Object::Communicator, comm, new);
    [MPI_Comm_idup] (comm new request)
        => lifetimes::duplicate(call, Object::Communicator, comm, new);
    [MPI_Comm_idup_with_info] (comm info new request)
        => lifetimes::duplicate(call, Object::Communicator, comm, new);
    [MPI_Comm_create MPI_Cart_sub] (comm members new) => lifetimes::split(call, comm);
    [MPI_Comm_split] (comm color key new) => lifetimes::split(call, comm);
    [MPI_Comm_split_type] (comm kind key info new) => lifetimes::split(call, comm);
    [MPI_Cart_create] (comm count dimensions periods reorder new) => lifetimes::split(call, comm);
    [MPI_Graph_create] (comm nodes index edges reorder new) => lifetimes::split(call, comm);
    [MPI_Dist_graph_create] (comm count sources degrees destinations weights info reorder new)
        => lifetimes::split(call, comm);
    [MPI_Dist_graph_create_adjacent]
        (comm indegree sources in_weights outdegree destinations out_weights info reorder new)
        => lifetimes::split(call, comm);
    [MPI_Comm_create_group] (comm group tag new) => lifetimes::create_from_members(call, comm, tag);
    [MPI_Intercomm_create] (comm leader peer_comm remote_leader tag new)
        => other_collective(call, Communicator::of(comm));
    [MPI_Intercomm_merge] (comm high new) => other_collective(call, Communicator::of(comm));
    [MPI_Comm_free MPI_Comm_disconnect] (comm) => lifetimes::free(call, Object::Communicator, comm);

    [MPI_Send MPI_Bsend MPI_Rsend MPI_Ssend] (buffer count datatype peer tag comm)
        => transfers::send(call, call.data(count, datatype), Envelope { peer, tag, comm });
    [MPI_Isend MPI_Ibsend MPI_Irsend MPI_Issend] (buffer count datatype peer tag comm request)
        => transfers::post(call, To, call.data(count, datatype), Envelope { peer, tag, comm });
    [MPI_Send_init MPI_Bsend_init MPI_Rsend_init MPI_Ssend_init]
        (buffer count datatype peer tag comm request)
        => transfers::prepare(call, To, call.data(count, datatype), Envelope { peer, tag, comm });
    [MPI_Psend_init] (buffer partitions count datatype peer tag comm info request) => {
        let data = partitioned(partitions, count, datatype);
        transfers::prepare(call, To, data, Envelope { peer, tag, comm })
    };
    [MPI_Recv] (buffer count datatype peer tag comm status)
        => transfers::receive(call, call.data(count, datatype), Envelope { peer, tag, comm });
    [MPI_Irecv] (buffer count datatype peer tag comm request)
        => transfers::post(call, From, call.data(count, datatype), Envelope { peer, tag, comm });
    [MPI_Recv_init] (buffer count datatype peer tag comm request)
        => transfers::prepare(call, From, call.data(count, datatype), Envelope { peer, tag, comm });
    [MPI_Precv_init] (buffer partitions count datatype peer tag comm info request) => {
        let data = partitioned(partitions, count, datatype);
        transfers::prepare(call, From, data, Envelope { peer, tag, comm })
    };
    [MPI_Sendrecv MPI_Isendrecv]
        (send send_count send_type destination send_tag receive count datatype peer tag comm last)
        => transfers::exchange(
            call,
            call.function == MpiFunction::MPI_Sendrecv,
            (call.data(send_count, send_type), Envelope { peer: destination, tag: send_tag, comm }),
            (call.data(count, datatype), Envelope { peer, tag, comm }),
        );
    [MPI_Sendrecv_replace MPI_Isendrecv_replace]
        (buffer count datatype destination send_tag peer tag comm last)
        => transfers::exchange(
            call,
            call.function == MpiFunction::MPI_Sendrecv_replace,
            (call.data(count, datatype), Envelope { peer: destination, tag: send_tag, comm }),
            (call.data(count, datatype), Envelope { peer, tag, comm }),
        );
    [MPI_Probe] (peer tag comm status) => transfers::probe(call, Envelope { peer, tag, comm }, None);
    [MPI_Mprobe] (peer tag comm message status)
        => transfers::probe(call, Envelope { peer, tag, comm }, Some(message));
    [MPI_Iprobe] (peer tag comm flag status)
        => transfers::try_probe(call, Envelope { peer, tag, comm }, flag, None);
    [MPI_Improbe] (peer tag comm flag message status)
        => transfers::try_probe(call, Envelope { peer, tag, comm }, flag, Some(message));
    [MPI_Mrecv] (buffer count datatype message status)
        => transfers::receive_matched(call, true, call.data(count, datatype), message);
    [MPI_Imrecv] (buffer count datatype message request)
        => transfers::receive_matched(call, false, call.data(count, datatype), message);

    [MPI_Start] (request) => completions::start(call, request);
    [MPI_Startall] (count list) => completions::start_all(call, Requests::new(count, list));
    [MPI_Wait] (request status) => completions::wait(call, request);
    [MPI_Waitall] (count list statuses)
        => completions::wait_for_all(call, Requests::new(count, list));
    [MPI_Waitany] (count list index status)
        => completions::wait_for_some(call, Requests::new(count, list), Finished::One { index });
    [MPI_Waitsome] (length list count indices statuses) => {
        let finished = Finished::Some { count, indices };
        completions::wait_for_some(call, Requests::new(length, list), finished)
    };
    [MPI_Test] (request flag status) => completions::test(call, request, flag);
    [MPI_Testall] (count list flag statuses)
        => completions::test_list(call, Requests::new(count, list), flag, Finished::All);
    [MPI_Testany] (count list index flag status)
        => completions::test_list(call, Requests::new(count, list), flag, Finished::One { index });
    [MPI_Testsome] (length list count indices statuses) => {
        let finished = Finished::Some { count, indices };
        completions::test_list(call, Requests::new(length, list), count, finished)
    };
    [MPI_Request_get_status] (request flag status) => completions::look_at(call, request);
    [MPI_Request_free] (request) => lifetimes::free_request(call, request);

    [MPI_Win_create] (base size unit info comm new)
        => lifetimes::duplicate(call, Object::Window, comm, new);
    [MPI_Win_allocate MPI_Win_allocate_shared] (size unit info comm base new)
        => lifetimes::duplicate(call, Object::Window, comm, new);
    [MPI_Win_create_dynamic] (info comm new)
        => lifetimes::duplicate(call, Object::Window, comm, new);
    [MPI_Win_free] (window) => lifetimes::free(call, Object::Window, window);
    [MPI_Win_fence] (assertion window) => other_collective(call, Communicator::of(window));
    [MPI_Put MPI_Get] (origin count datatype target offset target_count target_type window)
        => one_sided(call, Completion::Later, Some(call.data(count, datatype)), target, window);
    [MPI_Rput MPI_Rget]
        (origin count datatype target offset target_count target_type window request)
        => one_sided(call, Completion::Request, Some(call.data(count, datatype)), target, window);
    [MPI_Accumulate] (origin count datatype target offset target_count target_type op window)
        => one_sided(call, Completion::Later, Some(call.data(count, datatype)), target, window);
    [MPI_Raccumulate]
        (origin count datatype target offset target_count target_type op window request)
        => one_sided(call, Completion::Request, Some(call.data(count, datatype)), target, window);
    [MPI_Get_accumulate]
        (origin origin_count origin_type result count datatype
            target offset target_count target_type op window)
        => one_sided(call, Completion::Later, Some(call.data(count, datatype)), target, window);
    [MPI_Rget_accumulate]
        (origin origin_count origin_type result count datatype
            target offset target_count target_type op window request)
        => one_sided(call, Completion::Request, Some(call.data(count, datatype)), target, window);
    [MPI_Fetch_and_op] (origin result datatype target offset op window)
        => one_sided(call, Completion::Later, Some(call.data(1, datatype)), target, window);
    [MPI_Compare_and_swap] (origin compare result datatype target offset window)
        => one_sided(call, Completion::Later, Some(call.data(1, datatype)), target, window);
    [MPI_Win_lock] (kind target assertion window)
        => one_sided(call, Completion::OfEarlier, None, target, window);
    [MPI_Win_unlock MPI_Win_flush MPI_Win_flush_local] (target window)
        => one_sided(call, Completion::OfEarlier, None, target, window);
    [MPI_Win_lock_all] (assertion window)
        => one_sided(call, Completion::OfEarlier, None, ALL_TARGETS, window);
    [MPI_Win_post MPI_Win_start] (group assertion window)
        => one_sided(call, Completion::OfEarlier, None, ALL_TARGETS, window);
    [MPI_Win_unlock_all MPI_Win_flush_all MPI_Win_flush_local_all MPI_Win_complete MPI_Win_wait]
        (window) => one_sided(call, Completion::OfEarlier, None, ALL_TARGETS, window);
    [MPI_Win_test] (window flag) => transfers::test_window(call, window, flag);

    [MPI_File_open] (comm name mode info new) => lifetimes::duplicate(call, Object::File, comm, new);
    [MPI_File_close] (file) => lifetimes::free(call, Object::File, file);
    [MPI_File_set_view] (file offset element_type file_type representation info)
        => other_collective(call, Communicator::with_handle(file));
    [MPI_File_set_size MPI_File_preallocate] (file size)
        => other_collective(call, Communicator::with_handle(file));
    [MPI_File_sync] (file) => other_collective(call, Communicator::with_handle(file));
    [MPI_File_read MPI_File_read_all MPI_File_read_shared MPI_File_read_ordered]
        (file buffer count datatype status)
        => access_file(call, FileRead, Completion::Return, Some(call.data(count, datatype)), file);
    [MPI_File_read_at MPI_File_read_at_all] (file offset buffer count datatype status)
        => access_file(call, FileRead, Completion::Return, Some(call.data(count, datatype)), file);
    [MPI_File_iread MPI_File_iread_all MPI_File_iread_shared] (file buffer count datatype request)
        => access_file(call, FileRead, Completion::Request, Some(call.data(count, datatype)), file);
    [MPI_File_iread_at MPI_File_iread_at_all] (file offset buffer count datatype request)
        => access_file(call, FileRead, Completion::Request, Some(call.data(count, datatype)), file);
    [MPI_File_read_all_begin MPI_File_read_ordered_begin] (file buffer count datatype)
        => access_file(call, FileRead, Completion::Later, Some(call.data(count, datatype)), file);
    [MPI_File_read_at_all_begin] (file offset buffer count datatype)
        => access_file(call, FileRead, Completion::Later, Some(call.data(count, datatype)), file);
    [MPI_File_read_all_end MPI_File_read_ordered_end MPI_File_read_at_all_end] (file buffer status)
        => access_file(call, FileRead, Completion::OfEarlier, None, file);
    [MPI_File_write MPI_File_write_all MPI_File_write_shared MPI_File_write_ordered]
        (file buffer count datatype status)
        => access_file(call, FileWrite, Completion::Return, Some(call.data(count, datatype)), file);
    [MPI_File_write_at MPI_File_write_at_all] (file offset buffer count datatype status)
        => access_file(call, FileWrite, Completion::Return, Some(call.data(count, datatype)), file);
    [MPI_File_iwrite MPI_File_iwrite_all MPI_File_iwrite_shared] (file buffer count datatype request)
        => access_file(call, FileWrite, Completion::Request, Some(call.data(count, datatype)), file);
    [MPI_File_iwrite_at MPI_File_iwrite_at_all] (file offset buffer count datatype request)
        => access_file(call, FileWrite, Completion::Request, Some(call.data(count, datatype)), file);
    [MPI_File_write_all_begin MPI_File_write_ordered_begin] (file buffer count datatype)
        => access_file(call, FileWrite, Completion::Later, Some(call.data(count, datatype)), file);
    [MPI_File_write_at_all_begin] (file offset buffer count datatype)
        => access_file(call, FileWrite, Completion::Later, Some(call.data(count, datatype)), file);
    [MPI_File_write_all_end MPI_File_write_ordered_end MPI_File_write_at_all_end]
        (file buffer status) => access_file(call, FileWrite, Completion::OfEarlier, None, file);

    collectives

    {MPI_Barrier MPI_Ibarrier MPI_Barrier_init} (comm)
        => unrooted(Operation::Barrier, comm, Size::None);
    {MPI_Bcast MPI_Ibcast MPI_Bcast_init} (buffer count datatype root comm)
        => rooted(Operation::Broadcast, root, comm, Size::Equal(call.data(count, datatype)));
    {MPI_Reduce MPI_Ireduce MPI_Reduce_init} (send receive count datatype op root comm)
        => rooted(Operation::Reduce, root, comm, Size::Equal(call.data(count, datatype)));
    {MPI_Allreduce MPI_Iallreduce MPI_Allreduce_init} (send receive count datatype op comm)
        => unrooted(Operation::AllReduce, comm, Size::Equal(call.data(count, datatype)));
    {MPI_Reduce_scatter MPI_Ireduce_scatter MPI_Reduce_scatter_init}
        (send receive counts datatype op comm)
        => unrooted(Operation::ReduceScatter, comm, Size::Listed { counts, datatype });
    {MPI_Reduce_scatter_block MPI_Ireduce_scatter_block MPI_Reduce_scatter_block_init}
        (send receive count datatype op comm)
        => unrooted(Operation::ReduceScatter, comm, Size::Equal(call.data(count, datatype)));
    {MPI_Scan MPI_Iscan MPI_Scan_init} (send receive count datatype op comm)
        => unrooted(Operation::Scan, comm, Size::Equal(call.data(count, datatype)));
    {MPI_Exscan MPI_Iexscan MPI_Exscan_init} (send receive count datatype op comm)
        => unrooted(Operation::Scan, comm, Size::Equal(call.data(count, datatype)));
    {MPI_Gather MPI_Igather MPI_Gather_init}
        (send send_count send_type receive count datatype root comm)
        => rooted(Operation::Gather, root, comm, Size::Equal(call.data(send_count, send_type))
            .or_in_place(send, Size::Equal(call.data(count, datatype))));
    {MPI_Gatherv MPI_Igatherv MPI_Gatherv_init}
        (send send_count send_type receive counts offsets datatype root comm)
        => rooted(Operation::Gather, root, comm, Size::Own(call.data(send_count, send_type))
            .or_in_place(send, Size::Listed { counts, datatype }));
    {MPI_Scatter MPI_Iscatter MPI_Scatter_init}
        (send send_count send_type receive count datatype root comm)
        => rooted(Operation::Scatter, root, comm, Size::Equal(call.data(count, datatype))
            .or_in_place(receive, Size::Equal(call.data(send_count, send_type))));
    {MPI_Scatterv MPI_Iscatterv MPI_Scatterv_init}
        (send counts offsets send_type receive count datatype root comm)
        => rooted(Operation::Scatter, root, comm, Size::Own(call.data(count, datatype))
            .or_in_place(receive, Size::Listed { counts, datatype: send_type }));
    {MPI_Allgather MPI_Iallgather MPI_Allgather_init}
        (send send_count send_type receive count datatype comm)
        => unrooted(Operation::AllGather, comm, Size::Equal(call.data(send_count, send_type))
            .or_in_place(send, Size::Equal(call.data(count, datatype))));
    {MPI_Allgatherv MPI_Iallgatherv MPI_Allgatherv_init}
        (send send_count send_type receive counts offsets datatype comm)
        => unrooted(Operation::AllGather, comm, Size::Own(call.data(send_count, send_type))
            .or_in_place(send, Size::Listed { counts, datatype }));
    {MPI_Alltoall MPI_Ialltoall MPI_Alltoall_init}
        (send send_count send_type receive count datatype comm)
        => unrooted(Operation::AllToAll, comm, Size::Equal(call.data(send_count, send_type))
            .or_in_place(send, Size::Equal(call.data(count, datatype))));
    {MPI_Alltoallv MPI_Ialltoallv MPI_Alltoallv_init}
        (send send_counts send_offsets send_type receive counts offsets datatype comm)
        => unrooted(Operation::AllToAll, comm, Size::Mean { counts: send_counts, datatype: send_type }
            .or_in_place(send, Size::Mean { counts, datatype }));
    {MPI_Alltoallw MPI_Ialltoallw MPI_Alltoallw_init}
        (send send_counts send_offsets send_types receive counts offsets datatypes comm)
        => unrooted(Operation::AllToAll, comm,
            Size::MeanOfTypes { counts: send_counts, datatypes: send_types }
                .or_in_place(send, Size::MeanOfTypes { counts, datatypes }));
    {MPI_Neighbor_allgather MPI_Ineighbor_allgather MPI_Neighbor_allgather_init}
        (send count datatype receive receive_count receive_type comm)
        => unrooted(Operation::Neighbor, comm, Size::Own(call.data(count, datatype)));
    {MPI_Neighbor_allgatherv MPI_Ineighbor_allgatherv MPI_Neighbor_allgatherv_init}
        (send count datatype receive receive_counts receive_offsets receive_type comm)
        => unrooted(Operation::Neighbor, comm, Size::Own(call.data(count, datatype)));
    {MPI_Neighbor_alltoall MPI_Ineighbor_alltoall MPI_Neighbor_alltoall_init}
        (send count datatype receive receive_count receive_type comm)
        => unrooted(Operation::Neighbor, comm, Size::Own(call.data(count, datatype)));
    {MPI_Neighbor_alltoallv MPI_Ineighbor_alltoallv MPI_Neighbor_alltoallv_init}
        (send counts offsets datatype receive receive_counts receive_offsets receive_type comm)
        => unrooted(Operation::Neighbor, comm, Size::Mean { counts, datatype });
    {MPI_Neighbor_alltoallw MPI_Ineighbor_alltoallw MPI_Neighbor_alltoallw_init}
        (send counts offsets datatypes receive receive_counts receive_offsets receive_types comm)
        => unrooted(Operation::Neighbor, comm, Size::MeanOfTypes { counts, datatypes });
}
