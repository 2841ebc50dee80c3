//! The settings that ask for hardware counters, and what counting needs of the other settings.

use super::{Config, ConfigReader};
use rocprof_client_tracer::{Export, Retention};
use rocprof_counters::{CounterSettings, Request};
use rocprof_record::{Kind, Op};
use rocprof_settings::vars::TOTALS_ONLY;
use rocprof_settings::{Job, Variables};

/// Half of a ring must hold all the counter values of one dispatch.
const MIN_RING_BYTES: usize = 256 << 10;

impl<V: Variables> ConfigReader<V> {
    /// Adds the counters to `config`, with the kernel records and the export that they need.
    pub(super) fn add_counters(&mut self, config: &mut Config) {
        if !Request::is_possible(&self.variables) {
            return;
        }
        if Job::find(&self.variables).is_first()
            && let Ok(settings) = CounterSettings::read(&self.variables)
        {
            self.warnings.extend(settings.ignored());
        }
        match Request::read(&self.variables) {
            Err(error) => self.warnings.push(format!("{error}; nothing is counted")),
            Ok(Some(_)) if matches!(config.retention, Retention::Totals) => {
                self.warnings
                    .push(format!("{TOTALS_ONLY} keeps no counters, so nothing is counted"));
            }
            Ok(None) => {}
            Ok(Some(request)) => {
                if !config.ops.contains(&Op::KERNEL) {
                    config.ops.push(Op::KERNEL);
                }
                if let Err(index) = config.kinds.binary_search(&Kind::Kernel) {
                    config.kinds.insert(index, Kind::Kernel);
                }
                config.ring_bytes = config.ring_bytes.max(MIN_RING_BYTES);
                if config.export == Export::IfCheap {
                    config.export = Export::AsVariablesSay;
                }
                config.counters = Some(request);
            }
        }
    }
}
