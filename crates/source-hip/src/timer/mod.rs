//! Stream timers, and the waits of synchronizing markers, on the HIP that the program has loaded.
//!
//! The program cannot tell from HIP's last error or current device that we called it, and we make
//! no call that HIP would hold against a stream's capture.

mod events;
mod hip;
mod last_error;
mod status;
mod stream_timer;

pub use hip::Stream;
pub use status::Status;
pub use stream_timer::{Reading, Timer};

/// Waits for a stream's work, unless the stream is being captured.
pub fn wait_for_stream(stream: Stream) -> Result<(), Status> {
    hip::with(|hip| {
        hip.refuse_capture(stream)?;
        hip.synchronize_stream(stream)
    })
}

/// Waits for the current device's work, unless a stream is being captured.
///
/// HIP cannot be asked whether any stream is being captured. The null stream answers for all the
/// blocking streams, and the caller may name one more.
pub fn wait_for_device(stream: Stream) -> Result<(), Status> {
    hip::with(|hip| {
        [stream, Stream::NULL].into_iter().try_for_each(|stream| hip.refuse_capture(stream))?;
        hip.synchronize_device()
    })
}
