//! Traces collective operations.
//!
//! A call's bytes are those for one rank, so that the ranks of a correct program agree on them.
//! They come from the arguments that MPI uses on the calling rank: the others may be garbage.

use crate::abi::{abi, read};
use crate::args::{Args, COMMUNICATOR, SEQUENCE, fields};
use crate::call::Call;
use crate::communicators::Communicator;
use crate::datatypes::Data;
use crate::outermost::if_outermost;
use crate::record::Record;
use crate::requests::Request;
use crate::transfers::keep_persistent;
use rocprof_os::transparently;
use rocprof_record::{CommunicationArgs, CommunicationOp, TextId};

/// Tells the three forms of a collective apart, such as `MPI_Bcast`, `MPI_Ibcast` and
/// `MPI_Bcast_init`.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

/// Says which of a call's arguments give its size. `counts` and `datatypes` are lists, with an item
/// for each rank or neighbour.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    None,
    /// Every rank must give this size.
    Equal(Data),
    /// This rank gives this size.
    Own(Data),
    /// This rank's size is its own item of a list.
    Listed {
        counts: u64,
        datatype: u64,
    },
    /// This rank has a size for each other, and the record has their mean.
    Mean {
        counts: u64,
        datatype: u64,
    },
    /// The same holds, and each size has a datatype of its own.
    MeanOfTypes {
        counts: u64,
        datatypes: u64,
    },
}

impl Size {
    /// Returns this size, or `other` if `buffer` is `MPI_IN_PLACE`.
    #[inline(always)]
    pub(crate) fn or_in_place(self, buffer: u64, other: Self) -> Self {
        if buffer == abi().in_place { other } else { self }
    }

    #[inline(never)]
    fn measure_lists(self, call: Call, rank: Option<u32>, length: u32) -> (u64, TextId) {
        // SAFETY: the lists have an item for each rank, or for each neighbour.
        let count_in = |counts: u64, index: u32| unsafe {
            let index = u64::from(index);
            match (counts, call.is_large) {
                (0, _) => 0,
                (_, true) => read::<i64>(counts + 8 * index),
                (_, false) => read::<i32>(counts + 4 * index).into(),
            }
        };
        let mean = |total: u64| total.checked_div(length.into()).unwrap_or(0);
        match self {
            Self::Listed { counts, datatype } => {
                Data { count: rank.map_or(0, |rank| count_in(counts, rank)), datatype }.measure()
            }
            Self::Mean { counts, datatype } => {
                let count = (0..length).map(|at| count_in(counts, at)).fold(0, i64::saturating_add);
                let (total, name) = Data { count, datatype }.measure();
                (mean(total), name)
            }
            Self::MeanOfTypes { counts, datatypes } if datatypes != 0 => {
                let bytes = |index: u32| {
                    let item = datatypes + u64::from(index) * abi().handle_bytes();
                    // SAFETY: as above.
                    let datatype = unsafe { abi().handle_at(item) };
                    Data { count: count_in(counts, index), datatype }.measure().0
                };
                (mean((0..length).map(bytes).fold(0, u64::saturating_add)), TextId::NONE)
            }
            _ => (0, TextId::NONE),
        }
    }
}

/// Describes a collective call. The root and the communicator are the program's arguments.
pub(crate) struct Collective {
    pub(crate) operation: CommunicationOp,
    pub(crate) size: Size,
    pub(crate) root: Option<u64>,
    pub(crate) comm: u64,
}

impl Collective {
    /// Counts the call, and returns its arguments.
    #[inline(always)]
    fn begin(&self, call: Call) -> Args {
        let (communicator, root) = (Communicator::of(self.comm), self.root.map(|it| it as i32));
        let (bytes, datatype) = match self.size {
            // On an intercommunicator, the root's group passes `MPI_ROOT` or `MPI_PROC_NULL`.
            _ if root.is_some_and(|root| root < 0) => (0, TextId::NONE),
            Size::None => (0, TextId::NONE),
            Size::Equal(data) | Size::Own(data) => data.measure(),
            lists => {
                let members = communicator.identity();
                let is_neighbor = self.operation == CommunicationOp::Neighbor;
                let length = if is_neighbor { members.neighbors } else { members.size };
                lists.measure_lists(call, (members.size != 0).then_some(members.rank), length)
            }
        };
        communicator.args(CommunicationArgs {
            sequence: communicator.next_collective(),
            bytes,
            datatype,
            sizes_vary: match self.size {
                Size::None => false,
                // A size that we do not know must not be taken for a mismatch.
                Size::Equal(_) => datatype == TextId::NONE,
                _ => true,
            },
            peer: root.unwrap_or(-1).max(-1),
            ..fields(self.operation)
        })
    }
}

/// Makes and records a call that has the layout of a collective.
#[inline(always)]
pub(crate) fn record_collective(call: Call, args: Args) -> i32 {
    Record::open(call.function, args.alone()).close(call.forward())
}

/// Makes and records a nonblocking call that has the layout of a collective.
#[inline(never)]
pub(crate) fn start_collective(call: Call, args: Args) -> i32 {
    let result = record_collective(call, args.starting());
    if result == 0 {
        // SAFETY: the call has put its request in the last argument.
        unsafe { Request::add(call.last().get(), 0) }.inspect(|request| request.start(args));
    }
    result
}

/// Counts a call that all ranks must make and that has no data, and returns its arguments.
pub(crate) fn begin_other(communicator: &Communicator) -> Args {
    let sequence = communicator.next_collective();
    communicator.args(CommunicationArgs { sequence, ..fields(CommunicationOp::OtherCollective) })
}

#[inline(never)]
pub(crate) fn collective(call: Call, form: Form, collective: &Collective) -> i32 {
    if_outermost(call, || {
        let args = collective.begin(call);
        match form {
            Form::Blocking => record_collective(call, args),
            Form::Nonblocking => start_collective(call, args),
            Form::Persistent => prepare(call, args, collective.comm),
        }
    })
}

/// Traces a call that makes a persistent collective. The ranks may start such requests in different
/// orders, so each is numbered as a communicator of its own.
#[cold]
fn prepare(call: Call, args: Args, comm: u64) -> i32 {
    let (communicator, sequence) = (Communicator::of(comm), args.0[SEQUENCE]);
    let own = CommunicationArgs { sequence, ..fields(CommunicationOp::OtherCollective) };
    let result = record_collective(call, communicator.args(own));
    if result == 0 {
        transparently(|| {
            let identity = (sequence != 0).then(|| communicator.identity().duplicate(sequence));
            let id = identity.inspect(|it| it.define(TextId::NONE)).map_or(0, |it| it.id);
            keep_persistent(call, args.with(COMMUNICATOR, id).with(SEQUENCE, 0), comm);
        });
    }
    result
}

/// Traces a call without data that all ranks of a communicator, a window or a file must make.
#[inline(never)]
pub(crate) fn other_collective(call: Call, communicator: &Communicator) -> i32 {
    if_outermost(call, || record_collective(call, begin_other(communicator)))
}
