//! Traces the calls that move data between two parties: sends, receives and probes, one-sided calls
//! and file I/O.
//!
//! These functions are given the arguments that their parameters name, and find a status or a
//! request in the call's last argument.

use crate::abi::{abi, read};
use crate::args::{Args, BYTES, DATATYPE, PEER, RECORD_WORDS, SEQUENCE, fields};
use crate::call::Call;
use crate::communicators::{Communicator, Direction};
use crate::datatypes::Data;
use crate::outermost::{if_outermost, poll};
use crate::record::Record;
use crate::requests::Request;
use crate::status::{self, Message, SpareStatus};
use rocprof_record::{CommunicationArgs, CommunicationOp};

/// Says to or from whom a message goes. The fields are the program's arguments.
#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    pub(crate) peer: u64,
    pub(crate) tag: u64,
    pub(crate) comm: u64,
}

impl Envelope {
    /// Returns the arguments of a call, with no sequence number.
    #[inline(always)]
    fn args(self, operation: CommunicationOp, data: Option<Data>) -> (Args, &'static Communicator) {
        let (peer, communicator) = (self.peer as i32, Communicator::of(self.comm));
        if peer == abi().proc_null {
            return (communicator.args(fields(CommunicationOp::None)), communicator);
        }
        let (bytes, datatype) = data.map(Data::measure).unwrap_or_default();
        let (peer, tag) = (peer.max(-1), (self.tag as i32).max(-1));
        let all = CommunicationArgs { bytes, datatype, peer, tag, ..fields(operation) };
        (communicator.args(all), communicator)
    }

    /// Counts a message, and returns the arguments of its call.
    #[inline(always)]
    fn post(self, direction: Direction, data: Data) -> Args {
        let (args, communicator) = self.args(operation_of(direction), Some(data));
        args.with(SEQUENCE, communicator.next_message(direction, self.peer as i32))
    }

    #[inline(always)]
    fn is_from_any_source(self) -> bool {
        (self.peer as i32) < 0 && self.peer as i32 != abi().proc_null
    }

    /// Counts a message that a blocking call has got from any source, and returns its number.
    #[cold]
    #[inline(never)]
    fn count_late(comm: u64, peer: i32) -> u64 {
        Communicator::of(comm).next_message(Direction::From, peer)
    }
}

#[inline(always)]
fn operation_of(direction: Direction) -> CommunicationOp {
    match direction {
        Direction::To => CommunicationOp::Send,
        Direction::From => CommunicationOp::Receive,
    }
}

/// Makes and records a call whose arguments do not change.
#[inline(always)]
pub(crate) fn record_blocking(call: Call, args: Args) -> i32 {
    Record::open(call.function, args.alone()).close(call.forward())
}

/// Makes and records a call that starts a request.
#[inline(always)]
pub(crate) fn record_nonblocking<const N: usize>(call: Call, args: Args, words: [u64; N]) -> i32 {
    let result = Record::open(call.function, words).close(call.forward());
    if result == 0 {
        // SAFETY: the call has put its request in the last argument.
        unsafe { Request::add(call.last().get(), 0) }.inspect(|request| request.start(args));
    }
    result
}

/// Keeps the arguments of the persistent request that a call has made on a communicator.
pub(crate) fn keep_persistent(call: Call, args: Args, comm: u64) {
    // SAFETY: the call has put its request in the last argument.
    if let Some(request) = unsafe { Request::add(call.last().get(), abi().handle(comm)) } {
        request.finish();
        request.set_args(args);
    }
}

/// Makes and records a call that waits for a message, and returns that too. A message from any
/// source is counted only now, if `counted_on` has its communicator.
#[inline(always)]
fn record_receiving<const N: usize>(
    call: Call,
    words: [u64; N],
    counted_on: Option<u64>,
) -> (i32, Option<(Message, Option<u64>)>) {
    let mut spare = SpareStatus::new();
    let status = spare.lend_to(call);
    let record = Record::open(call.function, words);
    let result = call.forward();
    // SAFETY: the call has filled the status.
    let message = if result == 0 { unsafe { Message::of(status) } } else { None };
    let matched =
        message.map(|it| (it, counted_on.map(|comm| Envelope::count_late(comm, it.peer))));
    record.close_with(result, move |args| {
        if let Some((message, sequence)) = matched {
            args.set(PEER, message.peer_and_tag());
            args.set(BYTES, message.bytes);
            sequence.inspect(|&sequence| args.set(SEQUENCE, sequence));
        }
    });
    (result, matched)
}

#[inline(always)]
pub(crate) fn send(call: Call, data: Data, to: Envelope) -> i32 {
    if_outermost(
        call,
        #[inline(always)]
        || record_blocking(call, to.post(Direction::To, data)),
    )
}

#[inline(always)]
pub(crate) fn receive(call: Call, data: Data, from: Envelope) -> i32 {
    if_outermost(
        call,
        #[inline(always)]
        || {
            let counted_on = ((from.peer as i32) < 0).then_some(from.comm);
            record_receiving(call, from.post(Direction::From, data).alone(), counted_on).0
        },
    )
}

/// Traces a nonblocking send or receive.
#[inline(always)]
pub(crate) fn post(call: Call, direction: Direction, data: Data, envelope: Envelope) -> i32 {
    if_outermost(
        call,
        #[inline(always)]
        || {
            if matches!(direction, Direction::From) && envelope.is_from_any_source() {
                Communicator::of(envelope.comm).lose_order();
            }
            let args = envelope.post(direction, data).starting();
            record_nonblocking(call, args, args.alone())
        },
    )
}

/// Traces a call that makes a persistent send or receive, and so moves no data yet.
pub(crate) fn prepare(call: Call, direction: Direction, data: Data, envelope: Envelope) -> i32 {
    if_outermost(call, || {
        let (args, communicator) = envelope.args(operation_of(direction), Some(data));
        let result = record_blocking(call, communicator.args(fields(CommunicationOp::None)));
        if result == 0 {
            keep_persistent(call, args, envelope.comm);
        }
        result
    })
}

/// Traces a call that sends one message and receives another. Its record describes the receive, or
/// the send if there is no source.
#[inline(never)]
pub(crate) fn exchange(
    call: Call,
    is_blocking: bool,
    (sent, to): (Data, Envelope),
    (received, from): (Data, Envelope),
) -> i32 {
    if_outermost(call, || {
        let (send, communicator) = (to.post(Direction::To, sent), Communicator::of(from.comm));
        if !is_blocking && from.is_from_any_source() {
            communicator.lose_order();
        }
        let args = if from.peer as i32 == abi().proc_null {
            send
        } else {
            let (args, _) = from.args(CommunicationOp::SendReceive, Some(received));
            args.with(SEQUENCE, communicator.next_message(Direction::From, from.peer as i32))
        };
        let further = [(send.fields().peer as u32).into(), send.0[BYTES]];
        if is_blocking {
            let counted_on = from.is_from_any_source().then_some(from.comm);
            record_receiving::<{ RECORD_WORDS + 2 }>(call, args.followed_by(further), counted_on).0
        } else {
            record_nonblocking::<{ RECORD_WORDS + 2 }>(
                call,
                args,
                args.starting().followed_by(further),
            )
        }
    })
}

/// Keeps the message that a matching probe has put in a variable, for the call that receives it.
fn keep_message(variable: u64, from: Envelope, message: Message) {
    let (args, communicator) = from.args(CommunicationOp::Receive, None);
    let args = (args.with(PEER, message.peer_and_tag()).with(BYTES, message.bytes))
        .with(SEQUENCE, communicator.next_message(Direction::From, message.peer));
    // SAFETY: the probe has put a handle there.
    unsafe { Request::add(variable, 0) }.inspect(|entry| entry.start(args));
}

/// Traces a blocking probe. A matching probe has the variable for its message.
#[inline(never)]
pub(crate) fn probe(call: Call, from: Envelope, variable: Option<u64>) -> i32 {
    if_outermost(call, || {
        let (args, _) = from.args(CommunicationOp::Probe, None);
        let (result, matched) = record_receiving(call, args.alone(), None);
        if let Some((variable, (message, _))) = variable.zip(matched) {
            keep_message(variable, from, message);
        }
        result
    })
}

/// Traces a nonblocking probe. A matching probe has the variable for its message.
#[inline(always)]
pub(crate) fn try_probe(call: Call, from: Envelope, flag: u64, variable: Option<u64>) -> i32 {
    let mut spare = SpareStatus::new();
    let status = spare.lend_to(call);
    let awaited = || from.args(CommunicationOp::Probe, None).0;
    // SAFETY: the call has set the flag, and has filled the status if that is true.
    let found = || unsafe {
        (read::<i32>(flag) != 0).then(|| {
            if let Some((variable, message)) =
                variable.and_then(|it| Some((it, Message::of(status)?)))
            {
                keep_message(variable, from, message);
            }
            (status::apply(Some(status), awaited()), 0)
        })
    };
    poll(call, found, || Some((awaited().completing(), 0)))
}

/// Traces the receive of the message that a matching probe has put in a variable.
#[inline(never)]
pub(crate) fn receive_matched(call: Call, is_blocking: bool, data: Data, variable: u64) -> i32 {
    if_outermost(call, || {
        // SAFETY: the argument is the program's variable for a message.
        let matched = unsafe { Request::at(variable) }.and_then(Request::take);
        let args = matched.map_or_else(Args::none, |it| it.with(DATATYPE, data.measure().1.0));
        if is_blocking {
            record_blocking(call, args.blocking())
        } else {
            record_nonblocking(call, args, args.starting().alone())
        }
    })
}

/// Says when a one-sided call or a file's read or write is done.
#[derive(Clone, Copy)]
pub(crate) enum Completion {
    /// It is done when the call returns.
    Return,
    /// It is done when the request in the call's last argument is.
    Request,
    /// A later call on the window or the file waits for it.
    Later,
    /// The call is that later one, and has no data of its own.
    OfEarlier,
}

fn record_access(call: Call, completion: Completion, args: Args) -> i32 {
    match completion {
        Completion::Return => record_blocking(call, args),
        Completion::Request => record_nonblocking(call, args, args.starting().alone()),
        Completion::Later => record_blocking(call, args.starting()),
        Completion::OfEarlier => record_blocking(call, args.completing()),
    }
}

/// The target of a call on a window that concerns several ranks.
pub(crate) const ALL_TARGETS: u64 = i32::MIN as u64;

/// Traces a one-sided call, or one that synchronizes such calls.
#[inline(never)]
pub(crate) fn one_sided(
    call: Call,
    completion: Completion,
    data: Option<Data>,
    target: u64,
    window: u64,
) -> i32 {
    if_outermost(call, || {
        let envelope = Envelope { peer: target, tag: u64::MAX, comm: window };
        record_access(call, completion, envelope.args(CommunicationOp::OneSided, data).0)
    })
}

/// Traces `MPI_Win_test`.
pub(crate) fn test_window(call: Call, window: u64, flag: u64) -> i32 {
    let subject =
        || (Communicator::of(window).args(fields(CommunicationOp::OneSided)).completing(), 0);
    // SAFETY: the call has set the flag.
    poll(call, || (unsafe { read::<i32>(flag) } != 0).then(subject), || Some(subject()))
}

/// Traces a read or a write of a file.
#[inline(never)]
pub(crate) fn access_file(
    call: Call,
    operation: CommunicationOp,
    completion: Completion,
    data: Option<Data>,
    file: u64,
) -> i32 {
    if_outermost(call, || {
        let (bytes, datatype) = data.map(Data::measure).unwrap_or_default();
        let all = CommunicationArgs { bytes, datatype, ..fields(operation) };
        record_access(call, completion, Communicator::with_handle(file).args(all))
    })
}
