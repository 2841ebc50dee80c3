//! `ROCPROF_LOG`: our own diagnostics, one line each on stderr.

use rocprof_os::warn;
use std::fmt::{Debug, Write};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// tracing-subscriber keeps thread-locals with destructors, which a late thread must not touch.
struct Lines(Level);

/// Warnings are said directly, so below `info` there is nothing to subscribe to.
pub(crate) fn start(level: Option<Level>) {
    if let Some(level) = level.filter(|&level| level >= Level::INFO) {
        let _ = tracing::subscriber::set_global_default(Lines(level));
    }
}

impl Subscriber for Lines {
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
