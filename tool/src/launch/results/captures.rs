//! Finishes the captures of a program that was on standby.

use super::{Results, open_after_stragglers};
use crate::launch::program::Ending;
use crate::launch::store::Store;
use crate::warn;
use rocprof_parallel::AllCores;
use rocprof_settings::{RuntimeFlags, quoted};
use rocprof_trace::{Error, Runs, Trace};

impl Results<'_> {
    /// Summarizes and exports one capture. Returns false if records were lost, or a file could not
    /// be written.
    pub fn finish_capture(&self, trace: &Trace, store: &Store) -> bool {
        self.warn_of_losses(trace) & self.summarize_and_export(trace, store)
    }

    /// Finishes a launch on standby whose program has ended. Every capture gets its source lines, and
    /// the last is summarized and exported.
    pub(super) fn finish_standby(
        &self,
        store: &Store,
        pid: u32,
        ending: Ending,
    ) -> Result<bool, Error> {
        rocprof_trace::fold_dead(&store.directory, Some((pid, ending.status())));
        RuntimeFlags::take_from(&store.directory);
        let runs = match Runs::under(AllCores, &store.directory) {
            Err(Error::NoTrace(_)) => Vec::new(),
            runs => runs?.all,
        };
        let Some((last, earlier)) = runs.split_last() else {
            if self.is_verbose() {
                warn("the program was on standby, and nothing was captured");
            }
            return Ok(true);
        };
        for capture in earlier.iter().map(|run| store.with_capture(run.directory())) {
            capture.complete(Trace::open(&capture.directory)?)?;
        }
        if self.is_verbose() && !earlier.is_empty() {
            let (count, whole) =
                (runs.len(), quoted(store.of_job.as_ref().unwrap_or(&store.directory)));
            warn(format_args!(
                "this is the last of {count} captures; for all, run: rocprof-rs runs {whole}"
            ));
        }
        let capture = store.with_capture(last.directory());
        let trace = open_after_stragglers(&capture.directory, (pid, ending.status()))?;
        Ok(self.finish_capture(&capture.complete(trace)?, &capture))
    }
}
