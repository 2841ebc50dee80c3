//! Starts and ends the sampler for `--sample`, and warns if samples are missing.

use super::request::Request;
use super::store::Store;
use crate::warn;
use rocprof_sampler::{Faults, Refusal, Sampler, Settings};
use rocprof_settings::{Amount, Job, vars};
use rocprof_trace::text::counted;

/// Starts the sampler for the program that is about to run, if the request asks for samples.
pub fn start(request: &Request, store: &Store) -> Result<Option<Sampler>, Refusal> {
    let settings = |rate| Settings {
        rate,
        directory: store.directory.clone(),
        max_bytes: match vars::KEEP_LAST.get(request) {
            Some(Amount::Bytes(bytes)) => bytes,
            Some(Amount::Time(_)) | None => vars::MAX_SIZE.value(request),
        },
        lineage: store.lineage.clone(),
        job: Job::find(request),
    };
    request.sample_rate().map(settings).map(Sampler::start).transpose()
}

/// Stops the sampler. Returns false, after a warning, if samples are missing.
pub fn finish(sampler: Sampler, program: Option<u32>, rank_prefix: &str) -> bool {
    let Faults { lost, error } = sampler.finish(program);
    if lost > 0 {
        warn(format_args!(
            "{rank_prefix}the sampler fell behind, and lost {} of samples and context switches; \
             try a lower rate, or a higher ulimit -l",
            counted(lost, "record")
        ));
    }
    if let Some(error) = &error {
        warn(format_args!("{rank_prefix}some samples were not stored: {error}"));
    }
    lost == 0 && error.is_none()
}
