//! Prints our own diagnostics on stderr, one line each, if `ROCPROF_LOG` asks for them.

use rocprof_os::warn;
use rocprof_settings::LogLevel;
use std::fmt::{Debug, Write};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// A minimal subscriber. `tracing-subscriber` keeps thread-locals with destructors, which a thread
/// that is ending must not touch.
struct StderrLog(Level);

/// Installs the subscriber. Warnings do not go through it, so below `info` there is none.
pub(crate) fn start(level: LogLevel) {
    let level = match level {
        LogLevel::Off | LogLevel::Error | LogLevel::Warn => return,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let _ = tracing::subscriber::set_global_default(StderrLog(level));
}

impl Subscriber for StderrLog {
    fn enabled(&self, metadata: &Metadata) -> bool {
        *metadata.level() <= self.0
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.0.into())
    }

    fn event(&self, event: &Event) {
        let mut line = format!("[{} {}]", event.metadata().level(), std::process::id());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(line, " {value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        warn(line);
    }

    // We make no spans.
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
