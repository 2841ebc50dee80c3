//! The tracer's kernel filters: by name, by launch number, and renaming after the enclosing range.
//!
//! A pattern is matched against the name that the results will show, so that a user can copy a
//! name from a summary into a filter.

use regex_lite::Regex;
use rocprof_core::Context;
use rocprof_os::without_signals;
use rocprof_record::TextRole;
use rocprof_record::definition::Text;
use rocprof_settings::{KernelNames, Numbers};
use rocprof_source_hsa::{KernelRules, KernelTests};

/// Holds the settings that choose and name the tracer's kernels.
#[derive(Clone)]
pub struct KernelFilter {
    /// If set, only the kernels whose name matches are traced.
    pub include: Option<Regex>,
    /// The kernels whose name matches are left out, even if `include` matches too.
    pub exclude: Option<Regex>,
    /// The launches of each kernel to trace, counted from 1.
    pub iterations: Option<Numbers>,
    /// Whether a kernel that is launched inside a range, or after a mark, is recorded under its name.
    pub takes_range_name: bool,
}

impl KernelFilter {
    /// Returns whether the filter may keep a kernel out of the trace.
    pub fn leaves_some_out(&self) -> bool {
        self.include.is_some() || self.exclude.is_some() || self.iterations.is_some()
    }

    /// Applies the filter to the kernels of `context`. On standby, each capture gives the tests.
    pub(crate) fn apply_to(&self, context: Context, style: KernelNames, is_on_standby: bool) {
        if self.leaves_some_out() || self.takes_range_name || is_on_standby {
            rocprof_source_hsa::set_kernel_rules(KernelRules {
                context,
                tests: (!is_on_standby).then(|| self.clone().into_tests(style)),
                takes_range_name: self.takes_range_name,
            });
        }
    }

    /// Returns the filter's tests. Patterns see names in the given style.
    pub(crate) fn into_tests(self, style: KernelNames) -> KernelTests {
        let Self { include, exclude, iterations, .. } = self;
        let has_pattern = include.is_some() || exclude.is_some();
        let is_match = move |name: String| {
            include.as_ref().is_none_or(|pattern| pattern.is_match(&name))
                && !exclude.as_ref().is_some_and(|pattern| pattern.is_match(&name))
        };
        let wants_symbol = move |symbol: &[u8]| is_match(name_in_results(symbol, style));
        KernelTests {
            wants_symbol: has_pattern.then(|| Box::new(wants_symbol) as _),
            wants_launch: iterations
                .map(|wanted| Box::new(move |launch| wanted.contains(launch)) as _),
        }
    }
}

/// Returns the name that the command will show for a symbol, once the trace has stored it.
fn name_in_results(symbol: &[u8], style: KernelNames) -> String {
    let stored = rocprof_trace::readable(Text::new(symbol, TextRole::Symbol));
    // The demangler switches stacks. A signal handler of the program's, such as a garbage
    // collector's, may count on being on its thread's own stack.
    without_signals(|| rocprof_demangle::kernel_name(&stored, style))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_that_the_trace_cuts_short_is_matched_as_it_is_stored() {
        let limit = TextRole::Symbol.max_bytes();
        let symbol = |bytes: usize| format!("_Z1k{}", "i".repeat(bytes - "_Z1k".len()));
        let name = |bytes| name_in_results(symbol(bytes).as_bytes(), KernelNames::Truncated);
        assert_eq!(name(limit), "k");
        assert!(name(limit + 1) == symbol(limit) + "…");
    }
}
