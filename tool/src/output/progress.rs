//! A progress bar on standard error, if that is a terminal and the work is long.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const QUIET: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_millis(100);
const CELLS: usize = 30;
const CLEAR_LINE: &str = "\r\x1b[K";

/// A progress bar, which is erased when it is dropped.
pub struct Progress {
    label: &'static str,
    start: Instant,
    /// When to draw it next, or `None` if there is no terminal.
    next_drawing: Option<Instant>,
    is_drawn: bool,
}

impl Progress {
    pub fn new(label: &'static str) -> Self {
        let start = Instant::now();
        let has_terminal = io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { label, start, next_drawing: has_terminal.then_some(start + QUIET), is_drawn: false }
    }

    /// Updates the bar. `done` is the share of the work, from 0 to 1.
    pub fn report(&mut self, done: f64) {
        let now = Instant::now();
        if self.next_drawing.is_none_or(|next| now < next) || done <= 0.0 {
            return;
        }
        let left = (now - self.start).as_secs_f64() * (1.0 - done) / done;
        let (label, bar) = (self.label, "#".repeat((done * CELLS as f64) as usize));
        let line =
            format!("{CLEAR_LINE}{label} [{bar:CELLS$}] {:3.0}%, {left:.0} s left", done * 100.0);
        let _ = io::stderr().write_all(line.as_bytes());
        (self.next_drawing, self.is_drawn) = (Some(now + INTERVAL), true);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_drawn {
            let _ = io::stderr().write_all(CLEAR_LINE.as_bytes());
        }
    }
}
