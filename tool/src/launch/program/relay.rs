//! Passes the launcher's signals on to the program, so that it gets each exactly once. The launcher
//! stops when the program stops.

use super::Ending;
use super::sentinel::{DELIVERY_TIMEOUT, Sentinel};
use libc::{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, pid_t, sigset_t};
use std::ffi::c_int;
use std::process::Child;
use std::ptr::null_mut;
use std::time::Duration;

/// The signals that may end the launcher once the program has ended. The stored trace is whole by
/// then.
const INTERRUPTIONS: [c_int; 5] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, SIGTSTP];

pub(super) fn set_of(signals: &[c_int]) -> sigset_t {
    // SAFETY: the set is plain data, and all zeros is the empty one.
    unsafe {
        let mut set = std::mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

fn every_signal() -> sigset_t {
    let mut set = set_of(&[]);
    // SAFETY: the set is valid.
    unsafe { libc::sigfillset(&mut set) };
    set
}

fn mask(how: c_int, set: &sigset_t) {
    // SAFETY: the set is valid.
    unsafe { libc::sigprocmask(how, set, null_mut()) };
}

/// Takes a signal of the set that is pending or arrives within the timeout.
pub(super) fn take(set: &sigset_t, timeout: Duration) -> Option<libc::siginfo_t> {
    let limit =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: the structures are plain data, valid for the call.
    unsafe {
        let mut info = std::mem::zeroed();
        while libc::sigtimedwait(set, &mut info, &limit) < 0 {
            // Being stopped and resumed interrupts the wait, which then begins again.
            if std::io::Error::last_os_error().kind() != std::io::ErrorKind::Interrupted {
                return None;
            }
        }
        Some(info)
    }
}

/// Blocks all signals, so that each waits for [`take`].
pub(super) fn hold_signals() {
    mask(libc::SIG_BLOCK, &every_signal());
    // SAFETY: the call takes plain numbers. With the signal ignored, no child leaves a status.
    unsafe { libc::signal(SIGCHLD, libc::SIG_DFL) };
}

/// Lets a signal act on this process.
pub(super) fn take_effect(signal: c_int) {
    // SAFETY: the call takes a plain number.
    unsafe { libc::raise(signal) };
    mask(libc::SIG_UNBLOCK, &set_of(&[signal]));
    mask(libc::SIG_BLOCK, &set_of(&[signal]));
}

struct Relay {
    program: pid_t,
    sentinel: Sentinel,
    is_stopped: bool,
    /// The stop signal that the launcher got too. It stops only then, since whoever stopped the
    /// program alone would not resume the launcher.
    stop_request: Option<c_int>,
    has_passed_on_stop: bool,
}

/// Relays signals until the program ends, and returns how it ended.
pub(super) fn until_end_of(child: Child) -> Ending {
    let mut relay = Relay {
        program: child.id() as pid_t,
        // It starts after the program, so that a signal from before that does not count as
        // delivered.
        sentinel: Sentinel::start(),
        is_stopped: false,
        stop_request: None,
        has_passed_on_stop: false,
    };
    let ending = loop {
        if let Some(ending) = relay.poll_program() {
            break ending;
        }
        let is_due_to_stop = relay.is_stopped && relay.stop_request.is_some();
        match take(
            &every_signal(),
            if is_due_to_stop { Duration::ZERO } else { Duration::from_secs(3600) },
        ) {
            Some(info) if info.si_signo == SIGCHLD => {}
            Some(info) => relay.receive(&info),
            None => {
                if let Some(signal) = relay.stop_request.take_if(|_| is_due_to_stop) {
                    take_effect(signal);
                }
            }
        }
    };
    drop(relay);
    while take(&every_signal(), Duration::ZERO).is_some() {}
    mask(libc::SIG_UNBLOCK, &set_of(&INTERRUPTIONS));
    ending
}

impl Relay {
    fn poll_program(&mut self) -> Option<Ending> {
        let (mut status, changes) = (0, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED);
        // SAFETY: the status is valid for writing.
        while unsafe { libc::waitpid(self.program, &mut status, changes) } > 0 {
            if libc::WIFEXITED(status) {
                return Some(Ending::Status(libc::WEXITSTATUS(status) as u8));
            }
            if libc::WIFSIGNALED(status) {
                return Some(Ending::Signal(libc::WTERMSIG(status)));
            }
            self.is_stopped = libc::WIFSTOPPED(status);
        }
        None
    }

    /// Handles one signal. `timeout` and others send a signal twice: to their child, which is us,
    /// and then to its group. A program that was that child would have both pending at once, and
    /// the kernel would merge them, unless they are real-time signals. So we merge them too.
    fn receive(&mut self, info: &libc::siginfo_t) {
        let (signal, was_for_all) = (info.si_signo, self.was_for_all(info));
        self.pass_on(info, was_for_all);
        if was_for_all
            && signal < libc::SIGRTMIN()
            && let Some(duplicate) = take(&set_of(&[signal]), DELIVERY_TIMEOUT)
        {
            // The sentinel is asked in any case, so that it keeps no copy for a later question.
            let was_for_all = self.was_for_all(&duplicate);
            // SAFETY: the field is a plain number, whoever sent the signal.
            if unsafe { duplicate.si_pid() != info.si_pid() } {
                self.pass_on(&duplicate, was_for_all);
            }
        }
    }

    fn was_for_all(&mut self, info: &libc::siginfo_t) -> bool {
        let is_from_keyboard = info.si_code == libc::SI_KERNEL && info.si_signo != libc::SIGHUP;
        self.sentinel.has_seen(info.si_signo).unwrap_or(is_from_keyboard)
    }

    fn pass_on(&mut self, info: &libc::siginfo_t, was_for_all: bool) {
        let signal = info.si_signo;
        // SAFETY: the calls take plain numbers.
        let mut is_needed =
            !was_for_all || unsafe { libc::getpgid(self.program) != libc::getpgrp() };
        match signal {
            SIGTSTP | SIGTTIN | SIGTTOU => {
                self.stop_request = Some(signal);
                self.has_passed_on_stop |= is_needed;
            }
            SIGCONT => {
                self.stop_request = None;
                // Our stop may have reached the program after the group's `SIGCONT` did.
                is_needed |= std::mem::take(&mut self.has_passed_on_stop);
            }
            _ => {}
        }
        // SAFETY: a queued signal has a value, and the pid is our child's until we reap it.
        unsafe {
            match (is_needed, info.si_code) {
                (false, _) => {}
                (true, libc::SI_QUEUE) => _ = libc::sigqueue(self.program, signal, info.si_value()),
                (true, _) => _ = libc::kill(self.program, signal),
            }
        }
    }
}
