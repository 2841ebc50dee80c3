//! `rocprof-rs top`: shows what each process of a job is doing, and renews that every second.

use super::{Row, State, View};
use crate::control::{processes, realtime};
use clap::Args;
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::{Print, Stylize};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use rocprof_analysis::activity::Activity;
use rocprof_trace::text::{date, grouped, printable, time};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(1);
/// A signal is noticed within this time.
const KEY_INTERVAL: Duration = Duration::from_millis(100);
const HEADINGS: [&str; 7] =
    ["process", "GPU busy", "step", "step time", "comm wait", "state", "top kernels"];
/// The columns that hold numbers, which are aligned on the right.
const NUMBERS: std::ops::Range<usize> = 1..5;
const NAME_CHARS: usize = 40;

#[derive(Args)]
pub struct Arguments {
    /// Print the table once, as is done when the output is no terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    view: View,
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn cells_of(row: &Row) -> [String; HEADINGS.len()] {
    let none = Activity::default();
    let (state, activity) = match &row.state {
        State::Recording(it) if it.is_paused => ("paused".to_owned(), it),
        State::Recording(it) if it.dropped > 0 => (format!("{} dropped", grouped(it.dropped)), it),
        State::Recording(it) => ("recording".to_owned(), it),
        State::Remote(it) => (format!("on {}", printable(&row.host, NAME_CHARS)), it),
        State::OnStandby => ("on standby".to_owned(), &none),
        State::Ended => ("ended".to_owned(), &none),
    };
    let name =
        row.rank.map_or_else(|| printable(&row.program, NAME_CHARS), |it| format!("rank {it}"));
    let kernel = |(name, share): &(String, f64)| {
        format!("{} {}", percent(*share), printable(name, NAME_CHARS))
    };
    let step = activity.step.as_ref();
    let cells = [
        format!("{name} ({})", row.pid),
        Vec::from_iter(activity.gpus.iter().map(|gpu| percent(gpu.1))).join(" "),
        step.and_then(|step| step.number).map(grouped).unwrap_or_default(),
        step.map(|step| time(step.time_ns)).unwrap_or_default(),
        activity.communication.map(percent).unwrap_or_default(),
        state,
        Vec::from_iter(activity.kernels.iter().map(kernel)).join(", "),
    ];
    cells.map(|cell| if cell.is_empty() { "-".to_owned() } else { cell })
}

/// Returns a title, the headings, and a line for each process.
fn lines_of(view: &View, rows: &[Row]) -> Vec<String> {
    let table =
        Vec::from_iter([HEADINGS.map(String::from)].into_iter().chain(rows.iter().map(cells_of)));
    let width = |column: usize| table.iter().map(|cells| cells[column].chars().count()).max();
    let widths: [usize; HEADINGS.len()] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |cells: &[String; HEADINGS.len()]| {
        let padded = cells.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            if NUMBERS.contains(&column) {
                format!("{cell:>width$}")
            } else {
                format!("{cell:width$}")
            }
        });
        Vec::from_iter(padded).join("  ").trim_end().to_owned()
    };
    let (now, count, last) = (date(realtime()), processes(rows.len()), view.last.as_secs_f64());
    [format!("{now}, {count}, shares of the last {last} s")]
        .into_iter()
        .chain(table.iter().map(line))
        .collect()
}

/// Holds the terminal in its full-screen mode until it is dropped.
struct Screen;

impl Screen {
    fn enter() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;
        Ok(screen)
    }

    /// Draws the lines, without the first `skipped` processes. Returns how many can be skipped.
    fn draw(&self, lines: &[String], skipped: usize) -> io::Result<usize> {
        let ((width, height), mut frame) = (terminal::size()?, Vec::new());
        let (head, rows) = lines.split_at(2);
        let room = usize::from(height).saturating_sub(head.len() + 1);
        let most = rows.len().saturating_sub(room);
        let foot = match most {
            0 => "q quits".to_owned(),
            _ => format!("{most} more: the arrow and page keys scroll, and q quits"),
        };
        let shown = head.iter().chain(rows.iter().skip(skipped.min(most)).take(room));
        for (line, row) in shown.chain([&foot]).zip(0..) {
            let line: String = line.chars().take(width.into()).collect();
            let line = if row == 1 { line.bold() } else { line.stylize() };
            queue!(frame, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine), Print(line))?;
        }
        queue!(frame, Clear(ClearType::FromCursorDown))?;
        io::stdout().write_all(&frame).and_then(|()| io::stdout().flush())?;
        Ok(most)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(
            io::stdout(),
            cursor::Show,
            terminal::EnableLineWrap,
            terminal::LeaveAlternateScreen
        );
        let _ = terminal::disable_raw_mode();
    }
}

/// Shows the job until the user quits or the job ends, and returns the last lines.
fn watch(view: &View, mut rows: Vec<Row>) -> Result<Vec<Row>, Box<dyn std::error::Error>> {
    let is_signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_signalled.clone())?;
    }
    let (screen, mut skipped, mut next_look) = (Screen::enter()?, 0, Instant::now() + INTERVAL);
    while rows.iter().any(|row| !matches!(row.state, State::Ended)) && !is_signalled.load(Relaxed) {
        let most = screen.draw(&lines_of(view, &rows), skipped)?;
        let mut input = None;
        // Keys are read at least once, even if a look takes all of the interval.
        while input.is_none() && !is_signalled.load(Relaxed) {
            let left = next_look.saturating_duration_since(Instant::now());
            input = event::poll(left.min(KEY_INTERVAL))?.then(event::read).transpose()?;
            if left.is_zero() {
                break;
            }
        }
        let page = usize::from(terminal::size()?.1 / 2);
        if let Some(Event::Key(KeyEvent { code, modifiers, .. })) = input {
            match code {
                KeyCode::Char('q') | KeyCode::Esc => break,
                KeyCode::Char('c') if modifiers.contains(KeyModifiers::CONTROL) => break,
                KeyCode::Up => skipped = skipped.saturating_sub(1),
                KeyCode::Down => skipped = most.min(skipped + 1),
                KeyCode::PageUp => skipped = skipped.saturating_sub(page),
                KeyCode::PageDown => skipped = most.min(skipped + page),
                _ => {}
            }
        }
        if input.is_none() && Instant::now() >= next_look {
            next_look = Instant::now() + INTERVAL;
            // A job on standby that ends before any capture leaves nothing to look at.
            let was_waiting = rows.iter().all(|row| matches!(row.state, State::OnStandby));
            rows =
                view.look(true).or_else(|it| if was_waiting { Ok(Vec::new()) } else { Err(it) })?;
        }
    }
    Ok(rows)
}

pub fn run(Arguments { once, view }: Arguments) -> crate::Outcome {
    let mut rows = view.look(true)?;
    if !once && io::stdout().is_terminal() {
        rows = watch(&view, rows)?;
    }
    writeln!(io::stdout(), "{}", lines_of(&view, &rows).join("\n"))?;
    Ok(std::process::ExitCode::SUCCESS)
}
