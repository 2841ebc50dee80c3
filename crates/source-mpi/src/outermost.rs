//! Tells a thread's outermost MPI call from those inside it, which are passed on unseen. MPI calls
//! its own functions, as its file I/O does, and so may the program's callbacks.

use crate::call::Call;
use crate::polling::{self, Poll, Subject};
use rocprof_core::{clock, interest};
use rocprof_os::fast_local;
use rocprof_record::MpiFunction;
use std::cell::Cell;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
enum Place {
    Outside = 0,
    Inside,
    /// The thread is outside MPI, and its last call was a poll.
    BetweenPolls,
}

fast_local!(fn place_in_mpi() -> &Cell<Place>);

/// Sets the thread's place when a call returns or unwinds.
struct Leaving(Place);

impl Drop for Leaving {
    #[inline(always)]
    fn drop(&mut self) {
        place_in_mpi().set(self.0);
    }
}

/// Runs `trace`, which must forward the call, if it is the thread's outermost. Otherwise it only
/// forwards the call.
#[inline(always)]
pub(crate) fn if_outermost(call: Call, trace: impl FnOnce() -> i32) -> i32 {
    /// Returns false if the thread was inside MPI already.
    #[cold]
    #[inline(never)]
    fn enter_from(place: Place) -> bool {
        if place == Place::BetweenPolls {
            polling::end_loop();
        }
        place != Place::Inside
    }

    let place = place_in_mpi().replace(Place::Inside);
    if place != Place::Outside && !enter_from(place) {
        return call.forward();
    }
    let _leaving = Leaving(Place::Outside);
    trace()
}

/// Makes a test or a nonblocking probe, and records it if it is the thread's outermost call.
///
/// `found` runs after a call that has returned no error, and says what that has found. `awaited`
/// says what a call that has found nothing was for.
#[inline(always)]
pub(crate) fn poll(
    call: Call,
    found: impl FnOnce() -> Option<Subject>,
    awaited: impl FnOnce() -> Option<Subject>,
) -> i32 {
    if place_in_mpi().replace(Place::Inside) == Place::Inside {
        return call.forward();
    }
    let _leaving = Leaving(Place::BetweenPolls);
    let contexts = interest(call.function.op());
    let now = || if contexts.is_empty() { Default::default() } else { clock::now() };
    let (start, result, end) = (now(), call.forward(), now());
    let poll = Poll { function: call.function, contexts, start, end };
    match if result == 0 { found() } else { Some((crate::args::Args::none(), 0)) } {
        _ if contexts.is_empty() => {}
        None => polling::not_ready(poll, awaited),
        Some(it) => polling::finished(poll, it, if result == 0 { 0 } else { MpiFunction::FAILED }),
    }
    result
}
