//! Pairs of events, which are reused and never destroyed: a timer may outlive HIP.

use crate::timer::Status;
use crate::timer::hip::{Device, Event, Hip};
use rocprof_os::PerProcess;
use rocprof_os::lock;
use std::sync::Mutex;

type Spare = (Device, [Event; 2]);

static SPARE: PerProcess<Mutex<Vec<Spare>>> = PerProcess::new();

pub(crate) struct EventPair {
    pub(crate) device: Device,
    pub(crate) events: [Event; 2],
}

impl EventPair {
    pub(crate) fn take(hip: &Hip, device: Device) -> Result<Self, Status> {
        let mut spare = lock(SPARE.get());
        let found = spare.iter().rposition(|pair| pair.0 == device).map(|at| spare.swap_remove(at));
        drop(spare);
        let events = found.map_or_else(|| hip.create_events(device), |pair| Ok(pair.1))?;
        Ok(Self { device, events })
    }
}

impl Drop for EventPair {
    fn drop(&mut self) {
        lock(SPARE.get()).push((self.device, self.events));
    }
}
