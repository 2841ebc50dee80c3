//! The variables that ask for hardware counters, and what those need of the other settings.

use super::{Config, Reader};
use rocprof_client_tracer::{Export, Retention};
use rocprof_counters::{Request, Settings};
use rocprof_record::{Kind, Op};
use rocprof_settings::{Job, Variables};

/// A half must hold all the values of a dispatch.
const LEAST_RING_BYTES: usize = 256 << 10;

impl<V: Variables> Reader<V> {
    pub(super) fn add_counters(&mut self, config: &mut Config) {
        if !Request::is_possible(&self.variables) {
            return;
        }
        if Job::find(&self.variables).is_first() {
            self.complaints
                .extend(Settings::read(&self.variables).iter().flat_map(Settings::ignored));
        }
        match Request::read(&self.variables) {
            Err(error) => self.complaints.push(format!("{error}; nothing is counted")),
            Ok(Some(_)) if matches!(config.retention, Retention::Totals) => {
                self.complaints
                    .push("ROCPROF_TOTALS_ONLY keeps no counters, so nothing is counted".into());
            }
            Ok(None) => {}
            Ok(Some(request)) => {
                if !config.ops.contains(&Op::KERNEL) {
                    config.ops.push(Op::KERNEL);
                }
                if let Err(place) = config.kinds.binary_search(&Kind::Kernel) {
                    config.kinds.insert(place, Kind::Kernel);
                }
                config.ring_bytes = config.ring_bytes.max(LEAST_RING_BYTES);
                if config.export == Export::IfCheap {
                    config.export = Export::AsVariablesSay;
                }
                config.counters = Some(request);
            }
        }
    }
}
