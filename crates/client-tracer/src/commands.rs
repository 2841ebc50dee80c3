//! Lets the command reach the process. One that is not on standby is paused by `rocprof-rs stop`,
//! and resumed by `rocprof-rs start`. The drain acts on those requests.

use crate::{Tracer, pauses};
use rocprof_control::{Identity, Request, State};
use rocprof_core::{clock, mailbox};
use std::time::Duration;

/// How long the drain of a paused process sleeps at most. Only the drain can resume it.
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// Shares the process's mailbox. Without that, it can still be traced.
pub(crate) fn listen(tracer: &Tracer) {
    let settings = &tracer.settings;
    let standby = settings.standby.as_ref().map(|standby| standby.control.clone());
    let lineage = settings.lineage.to_string();
    let identity = Identity { pid: std::process::id(), lineage, standby };
    if let Err(error) = rocprof_core::share_mailbox(&identity, &settings.directory) {
        let message = format_args!("rocprof-rs start and stop cannot reach this process: {error}");
        match identity.standby {
            Some(_) => rocprof_os::warn(message),
            None => tracing::info!("{message}"),
        }
    }
}

/// Returns the time until a moment of `CLOCK_BOOTTIME`, which is zero if that has passed.
pub(crate) fn time_until(moment: u64) -> Duration {
    Duration::from_nanos(moment.saturating_sub(clock::boottime().0))
}

/// Follows the requests to a process that is not on standby.
#[derive(Default)]
pub(crate) struct PauseRequests {
    is_paused: bool,
    /// When the last request ends, and the process is to be paused.
    pauses_at: Option<u64>,
}

impl PauseRequests {
    /// Acts on a new request, and on the end of the last one.
    pub(crate) fn obey(&mut self, tracer: &Tracer) {
        if mailbox().has_request() {
            let (number, request) = mailbox().request();
            match request {
                Some(Request::Start(it)) => self.set(tracer, it.has_expired(), it.until),
                Some(Request::Stop) => self.set(tracer, true, None),
                None => {}
            }
            mailbox().take(number);
        }
        if self.pauses_at.is_some_and(|moment| time_until(moment).is_zero()) {
            self.set(tracer, true, None);
        }
    }

    fn set(&mut self, tracer: &Tracer, is_paused: bool, pauses_at: Option<u64>) {
        *self = Self { is_paused, pauses_at };
        pauses::apply(tracer, is_paused);
        mailbox().set_state(if is_paused { State::Paused } else { State::Recording });
    }

    pub(crate) fn next_sweep_within(&self) -> Option<Duration> {
        self.pauses_at.map(time_until).or(self.is_paused.then_some(LONGEST_SLEEP))
    }
}
