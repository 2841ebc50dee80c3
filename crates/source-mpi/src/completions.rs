//! Traces the calls that start, wait for and test requests.
//!
//! These functions are given the arguments that their parameters name, and find the status or the
//! list of statuses in the call's last argument.

use crate::abi::{abi, read};
use crate::args::{Args, BYTES, COMMUNICATOR, PEER, RECORD_WORDS, SEQUENCE, WORDS};
use crate::call::Call;
use crate::communicators::{Communicator, Direction};
use crate::outermost::{if_outermost, poll};
use crate::polling::{Subject, swap_spare_words};
use crate::record::{Record, Revision};
use crate::requests::{Choice, Request, started_so_far};
use crate::status::{self, Message, SpareStatus};
use crate::transfers::record_blocking;
use rocprof_os::transparently;
use rocprof_record::CommunicationOp;
use std::mem::MaybeUninit;

/// The number of requests whose handles are copied to the stack.
const SHORT_LIST: usize = 64;

/// Holds a list of requests as it was when a call began.
#[derive(Clone, Copy)]
pub(crate) struct Requests {
    count: u32,
    /// The address of the program's list.
    variables: u64,
    /// The address of that list, or of a copy if MPI may have changed it.
    handles: u64,
    started: u64,
}

impl Requests {
    /// Takes the program's arguments. A negative count or a null list, which MPI will refuse, gives
    /// an empty list.
    #[inline(always)]
    pub(crate) fn new(count: u64, variables: u64) -> Self {
        let count = if variables == 0 { 0 } else { (count as i32).max(0) as u32 };
        Self { count, variables, handles: variables, started: started_so_far() }
    }

    /// Runs `work` with a copy of the list. MPI overwrites the handle of a request that finishes.
    #[inline(always)]
    fn with_copy<R>(self, work: impl FnOnce(Self) -> R) -> R {
        let (mut short, mut long) = (MaybeUninit::<[u64; SHORT_LIST]>::uninit(), Vec::new());
        let (count, is_long) = (self.count as usize, self.count as usize > SHORT_LIST);
        if is_long {
            swap_spare_words(&mut long);
            if long.capacity() < count {
                transparently(|| long.try_reserve(count));
            }
        }
        let copy = if is_long { long.as_mut_ptr() } else { short.as_mut_ptr().cast() };
        let count = if is_long && long.capacity() < count { 0 } else { self.count };
        if count != 0 {
            let handles = std::ptr::with_exposed_provenance::<u8>(self.variables as usize);
            let bytes = count as usize * abi().handle_bytes() as usize;
            // SAFETY: the list has that many handles, and the copy has a word for each.
            unsafe { handles.copy_to_nonoverlapping(copy.cast(), bytes) };
        }
        let result = work(Self { count, handles: copy.expose_provenance() as u64, ..self });
        if is_long {
            swap_spare_words(&mut long);
        }
        result
    }

    #[inline(always)]
    fn get(self, index: u32) -> Option<&'static Request> {
        let offset = u64::from(index) * abi().handle_bytes();
        // SAFETY: the list has `count` handles.
        let handle =
            (index < self.count).then(|| unsafe { abi().handle_at(self.handles + offset) });
        Request::find(handle?, self.variables + offset)
    }

    /// Chooses among the active requests at these indices, whose statuses are in the same order.
    #[inline(always)]
    fn choose(self, indices: impl Iterator<Item = u32>, then: impl Fn(&Request)) -> Choice {
        let mut choice = Choice::new();
        for (status_index, index) in (0..).zip(indices) {
            if let Some(request) = self.get(index).filter(|it| it.is_active_among(self.started)) {
                choice.consider(request, status_index);
                then(request);
            }
        }
        choice
    }

    /// Returns what a call is waiting for, or `None` if it has no active request that we know.
    #[inline(never)]
    fn awaited(self) -> Option<Subject> {
        let choice = self.choose(0..self.count, |_| ());
        (!choice.is_empty()).then(|| (choice.args(), choice.summary(self.count)))
    }

    /// Forgets the requests that a call has just finished, and returns what its record says of
    /// them, or `None` if we know none of them.
    ///
    /// # Safety
    /// The call has succeeded, with these outputs and statuses.
    #[inline(never)]
    unsafe fn finish(self, finished: Finished, statuses: u64) -> Option<Subject> {
        // SAFETY: the caller's promise. `MPI_UNDEFINED` is negative, and so is no index or count.
        unsafe {
            let (count, indices) = match finished {
                Finished::All => (self.count, None),
                Finished::One { index } => (1, Some(index)),
                Finished::Some { count, indices } => {
                    ((read::<i32>(count).max(0) as u32).min(self.count), Some(indices))
                }
            };
            let index_of = |nth: u32| indices.map_or(nth, |list| read(list + 4 * u64::from(nth)));
            let choice = self.choose((0..count).map(index_of), Request::finish);
            let args = status::apply(status::nth(statuses, choice.status_index), choice.args());
            (!choice.is_empty()).then(|| (args, choice.summary(self.count)))
        }
    }
}

/// Says which requests a call finishes. The fields are the addresses of its outputs.
#[derive(Clone, Copy)]
pub(crate) enum Finished {
    All,
    One { index: u64 },
    Some { count: u64, indices: u64 },
}

impl Finished {
    /// Returns the call's statuses. A call that has only one gets `spare` if the program ignores it.
    #[inline(always)]
    fn statuses(self, call: Call, spare: &mut SpareStatus) -> u64 {
        if let Self::One { .. } = self { spare.lend_to(call) } else { call.last().get() }
    }
}

/// Gives the record of a wait the source, the tag and the size of the message that has come.
#[inline(always)]
fn revise(args: Revision, message: Option<Message>) {
    if let Some(message) = message {
        args.set(PEER, message.peer_and_tag());
        args.set(BYTES, message.bytes);
    }
}

/// Traces `MPI_Wait`.
#[inline(always)]
pub(crate) fn wait(call: Call, variable: u64) -> i32 {
    if_outermost(
        call,
        #[inline(always)]
        || {
            // SAFETY: the argument is the program's variable for a request.
            let known = unsafe { Request::at(variable) }.and_then(Request::take);
            let args = known.unwrap_or_else(|| Args::none().completing());
            let mut spare = SpareStatus::new();
            let status = status::is_filled_for(&args).then(|| spare.lend_to(call));
            let record = Record::open(call.function, args.alone());
            let result = call.forward();
            // SAFETY: the call has filled the status.
            let message = status.filter(|_| result == 0).and_then(|it| unsafe { Message::of(it) });
            record.close_with(result, move |args| revise(args, message))
        },
    )
}

/// Traces `MPI_Waitall`. Its requests are sure to finish, so it needs no copy of their handles.
#[inline(never)]
pub(crate) fn wait_for_all(call: Call, requests: Requests) -> i32 {
    if_outermost(call, || {
        let choice = requests.choose(0..requests.count, Request::finish);
        let args = choice.args();
        let words = args.followed_by([choice.summary(requests.count)]);
        let record = Record::<{ RECORD_WORDS + 1 }>::open(call.function, words);
        let result = call.forward();
        let status = status::nth(call.last().get(), choice.status_index).filter(|_| result == 0);
        let status = status.filter(|_| status::is_filled_for(&args));
        // SAFETY: the call has filled the status.
        let message = status.and_then(|it| unsafe { Message::of(it) });
        record.close_with(result, move |args| revise(args, message))
    })
}

/// Traces `MPI_Waitany` or `MPI_Waitsome`.
#[inline(never)]
pub(crate) fn wait_for_some(call: Call, requests: Requests, finished: Finished) -> i32 {
    let trace = |requests: Requests| {
        let mut spare = SpareStatus::new();
        let statuses = finished.statuses(call, &mut spare);
        let nothing = (Args::none().completing(), requests.count.into());
        let (args, summary) = requests.awaited().unwrap_or(nothing);
        let record =
            Record::<{ RECORD_WORDS + 1 }>::open(call.function, args.followed_by([summary]));
        let result = call.forward();
        // SAFETY: the call has succeeded.
        let found = (result == 0).then(|| unsafe { requests.finish(finished, statuses) }).flatten();
        let (args, summary) = found.unwrap_or(nothing);
        record.close_with(result, move |revision| {
            revision.set_all(args);
            revision.set(WORDS, summary);
        })
    };
    if_outermost(call, || requests.with_copy(trace))
}

/// Traces a test of several requests. `flag` is its output that is zero if nothing has finished.
///
/// A test succeeds at once if it has no active request. A loop over a list makes many such calls,
/// so they count as polls that found nothing.
#[inline(never)]
pub(crate) fn test_list(call: Call, requests: Requests, flag: u64, finished: Finished) -> i32 {
    let mut spare = SpareStatus::new();
    let statuses = finished.statuses(call, &mut spare);
    requests.with_copy(|requests| test_copy(call, requests, flag, finished, statuses))
}

/// Traces `MPI_Test`.
#[inline(always)]
pub(crate) fn test(call: Call, variable: u64, flag: u64) -> i32 {
    let mut spare = SpareStatus::new();
    let status = spare.lend_to(call);
    // SAFETY: the argument is the program's variable for a request.
    let handle = unsafe { abi().handle_at(variable) };
    let handles = (&raw const handle).expose_provenance() as u64;
    test_copy(call, Requests { handles, ..Requests::new(1, variable) }, flag, Finished::All, status)
}

#[inline(always)]
fn test_copy(call: Call, requests: Requests, flag: u64, finished: Finished, statuses: u64) -> i32 {
    // SAFETY: the call has succeeded, and has set the flag.
    let found =
        || unsafe { (read::<i32>(flag) != 0).then(|| requests.finish(finished, statuses))? };
    poll(call, found, || requests.awaited())
}

/// Traces `MPI_Request_get_status`, which leaves the request for a later call to complete. So its
/// time counts as that of polls, whatever it finds.
pub(crate) fn look_at(call: Call, request: u64) -> i32 {
    let awaited = || {
        let request = Request::find(abi().handle(request), 0)?;
        request.is_active_among(u64::MAX).then(|| (request.args(), 1))
    };
    poll(call, || None, awaited)
}

/// Numbers the next use of a persistent request, and makes it active.
fn restart(request: &Request) -> Option<()> {
    let (args, communicator) =
        (request.args(), Communicator::with_handle(request.persistent_on()?));
    // The request outlives its communicator, whose handle may then be another's.
    let is_own = communicator.identity().id == args.0[COMMUNICATOR];
    let fields = args.fields();
    let sequence = match fields.operation {
        _ if fields.communicator == 0 => 0,
        operation if operation.is_collective() => fields.sequence + 1,
        CommunicationOp::Send if is_own => communicator.next_message(Direction::To, fields.peer),
        CommunicationOp::Receive if is_own => {
            if fields.peer < 0 {
                communicator.lose_order();
            }
            communicator.next_message(Direction::From, fields.peer)
        }
        _ => 0,
    };
    request.start(args.with(SEQUENCE, sequence));
    Some(())
}

/// Traces `MPI_Start`.
#[inline(never)]
pub(crate) fn start(call: Call, variable: u64) -> i32 {
    if_outermost(call, || {
        // SAFETY: the argument is the program's variable for a request.
        let request = unsafe { Request::at(variable) }.filter(|it| restart(it).is_some());
        let result =
            record_blocking(call, request.map_or_else(Args::none, Request::args).starting());
        // SAFETY: as above.
        request.inspect(|request| unsafe { request.follow_to(variable) });
        result
    })
}

/// Traces `MPI_Startall`.
#[inline(never)]
pub(crate) fn start_all(call: Call, requests: Requests) -> i32 {
    let trace = |requests: Requests| {
        let all = || (0..requests.count).filter_map(|index| Some((index, requests.get(index)?)));
        let mut choice = Choice::new();
        all().filter(|(_, it)| restart(it).is_some()).for_each(|(_, it)| choice.consider(it, 0));
        let words = choice.args().starting().followed_by([choice.summary(requests.count)]);
        let result =
            Record::<{ RECORD_WORDS + 1 }>::open(call.function, words).close(call.forward());
        for (index, request) in all() {
            let variable = requests.variables + u64::from(index) * abi().handle_bytes();
            // SAFETY: it is an item of the program's list.
            unsafe { request.follow_to(variable) };
        }
        result
    };
    if_outermost(call, || requests.with_copy(trace))
}
