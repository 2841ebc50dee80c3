//! The settings that come from rocprofv3: its kernel filters and exports.

use super::ConfigReader;
use rocprof_client_tracer::{Export, KernelFilter};
use rocprof_settings::{Variables, find_unsupported, skipped_line, vars};

impl<V: Variables> ConfigReader<V> {
    pub(super) fn kernel_filter(&mut self) -> KernelFilter {
        KernelFilter {
            include: self.optional(vars::KERNEL_INCLUDE_REGEX),
            exclude: self.optional(vars::KERNEL_EXCLUDE_REGEX),
            iterations: self.optional(vars::KERNEL_ITERATIONS),
            takes_range_name: self.value(vars::KERNEL_RENAME),
        }
    }

    /// Returns whether to export at exit. As with rocprofv3, a tracing switch asks for files too.
    pub(super) fn export(&mut self, has_switch: bool) -> Export {
        let writes_config = self.value(vars::OUTPUT_CONFIG);
        let is_implied = self.value(vars::STATS)
            || writes_config
            || vars::OUTPUT_FILE_NAME.is_set(&self.variables)
            || has_switch;
        match self.optional(vars::OUTPUT_FORMAT) {
            Some(formats) if formats.is_empty() && !writes_config => Export::Never,
            None if !is_implied => Export::IfCheap,
            _ => Export::AsVariablesSay,
        }
    }

    pub(super) fn warn_of_unsupported(&mut self) {
        let unsupported = find_unsupported(&self.variables);
        self.warnings.extend(unsupported.iter().map(|item| skipped_line(&item.cause)));
        let asks_for_samples = vars::SAMPLE_HZ.get(&self.variables).is_some_and(|rate| rate > 0);
        if asks_for_samples && !vars::LAUNCH_DIRECTORY.is_set(&self.variables) {
            let cure =
                "needs the launcher, which takes the samples: rocprof-rs --sample -- PROGRAM";
            self.warnings.push(skipped_line(&format!("{} {cure}", vars::SAMPLE_HZ)));
        }
    }
}
