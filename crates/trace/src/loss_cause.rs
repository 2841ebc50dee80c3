//! Explains each cause of dropped records. Some explanations name a setting, which `rocprof-record`
//! does not know.

use rocprof_record::Loss;
use rocprof_settings::vars::{BACKLOG_SIZE, MAX_SIZE};

/// Returns why records were dropped, as a clause for the user.
pub fn loss_cause(loss: Loss) -> String {
    match loss {
        Loss::RingFull => "a thread's ring was full".into(),
        Loss::Reentered => "made in the middle of another record, or of a fork".into(),
        Loss::NoRoom => "too many were open at once, or memory ran out".into(),
        Loss::SizeCap => format!("the trace reached {MAX_SIZE}"),
        Loss::WriteFailed => "the trace could not be written".into(),
        Loss::Damaged => "the file is damaged".into(),
        Loss::NotCounted => "counters of kernels that did not run alone, or were cut short".into(),
        Loss::BacklogFull => {
            format!("storage was too slow, and the backlog reached {BACKLOG_SIZE}")
        }
        Loss::Unwritten => "the process ended while they were waiting for storage".into(),
        Loss::Untimed => "times of kernels or copies for which the GPU wrote none".into(),
        Loss::Unseen => {
            "kernels that had to go to the GPU before their thread rang the doorbell".into()
        }
        Loss::OnlyInTotals => {
            format!("the trace reached {MAX_SIZE}, so the oldest are only in the totals")
        }
    }
}
