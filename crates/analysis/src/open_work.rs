//! Describes what a process that has not exited was in the middle of: each thread's open calls and
//! ranges, and the GPU work in flight.

use crate::Layout;
use crate::openmp::{OpenScopes, is_in_runtime};
use crate::row_names::RowName;
use rocprof_record::layout::gpu;
use rocprof_record::{FieldType, Kind, Nanos, Shape, StackId, TextId, Tid};
use rocprof_symbols::{Stack, Symbols};
use rocprof_trace::text::{counted, grouped, printable, time};
use rocprof_trace::{Event, Fate, Process, ProcessView, Texts};
use std::collections::BTreeMap;

const LISTED_THREADS: usize = 8;

struct OpenWork<'a, 'b> {
    process: &'a Process,
    texts: &'a Texts,
    symbols: &'a mut Symbols<'b>,
    layout: Layout,
    /// The present time, or the last at which a process that has ended is known to have run.
    now: Nanos,
    text: String,
}

/// Returns the lines that follow [`Process::state`]. Each list has at most `layout.top` rows.
pub fn describe_open_work(
    process: &Process,
    texts: &Texts,
    symbols: &mut Symbols,
    layout: Layout,
) -> String {
    if process.fate == Fate::Exited {
        return String::new();
    }
    let (now, text) = (process.last_seen(), String::new());
    let mut work = OpenWork { process, texts, symbols, layout, now, text };
    if process.fate != Fate::Running {
        let first = process.catalog.timeline.first().unwrap_or_default();
        let at = time(now.0.saturating_sub(first.nanos.0));
        work.text = format!("  last known to run at {at}, from which these times count back\n");
    }
    let mut open: Vec<Event> = process.open_events().collect();
    open.sort_by_key(|event| (event.times()[0], event.record.id(), event.record.arg(gpu::SERIAL)));
    let of_shape = |shape| open.iter().filter(move |event| event.operation.shape == shape);
    work.threads(of_shape(Shape::Span));
    let started = of_shape(Shape::FreeSpan).filter(|event| event.operation.kind == Kind::Marker);
    work.list("started and not stopped", &started.collect::<Vec<_>>());
    work.gpu_work(of_shape(Shape::Gpu));
    work.text
}

/// Returns the same lines under a heading for the summary, or `None` if the process has exited or
/// had nothing open.
pub(crate) fn section(
    process: &Process,
    texts: &Texts,
    symbols: &mut Symbols,
    layout: Layout,
) -> Option<String> {
    process.open_events().next().filter(|_| process.fate != Fate::Exited)?;
    let name = printable(&process.metadata.to_string(), layout.name_chars);
    Some(format!("open in {name}:\n{}", describe_open_work(process, texts, symbols, layout)))
}

fn field(event: &Event, name: &str) -> u64 {
    event.operation.field(name).map_or(0, |field| field.value(&event.record))
}

impl OpenWork<'_, '_> {
    /// Lists the threads. Those with the same open calls, as an OpenMP team's often have, are
    /// listed together.
    fn threads<'e>(&mut self, open: impl Iterator<Item = &'e Event<'e>>) {
        let open: Vec<_> = open.collect();
        let scopes = OpenScopes::new(&open, |masked| is_in_runtime(&self.row_name(masked)));
        let mut stacks: BTreeMap<Tid, Vec<&Event>> = BTreeMap::new();
        for event in open {
            stacks.entry(event.record.tid()).or_default().push(event);
        }
        let mut idle = Vec::new();
        for (&tid, stack) in &mut stacks {
            scopes.remove_false_waits(stack);
            idle.extend(stack.is_empty().then_some(tid));
        }
        let mut latest = BTreeMap::new();
        for event in self.process.latest_events().filter(|event| event.launched().is_none()) {
            stacks.entry(event.record.tid()).or_default();
            latest.insert(event.record.tid(), event);
        }
        for tid in &idle {
            stacks.remove(tid);
        }
        let mut groups: BTreeMap<Vec<String>, Vec<Tid>> = BTreeMap::new();
        for (&tid, stack) in &stacks {
            let place = stack.iter().map(|event| self.label(event)).collect();
            groups.entry(place).or_default().push(tid);
        }
        let mut groups: Vec<Vec<Tid>> = groups.into_values().collect();
        groups.sort_by_key(|tids| (stacks[&tids[0]].is_empty(), tids[0]));
        for tids in groups.iter().take(self.layout.top) {
            let (title, stack) = (self.title(tids), &stacks[&tids[0]]);
            if stack.is_empty() {
                self.text += &format!("  {title}: nothing open\n");
            }
            self.list(&title, stack);
            if let ([_], Some(last)) = (&tids[..], latest.get(&tids[0])) {
                let label = self.label(last);
                self.row(last.times()[1], &format!("last finished: {label}"));
            }
        }
        if let rest @ 1.. = groups.iter().skip(self.layout.top).map(Vec::len).sum::<usize>() {
            self.text += &format!("  and {}\n", counted(rest as u64, "more thread"));
        }
        if !idle.is_empty() {
            self.text += &format!("  {}: idle in the OpenMP runtime\n", self.title(&idle));
        }
    }

    fn row_name(&mut self, Event { record, operation, .. }: &Event) -> String {
        let Process { metadata, catalog, .. } = self.process;
        let origin = ProcessView { metadata, catalog, texts: self.texts };
        RowName::of(origin, self.symbols, operation, record.header().variant(), record.arg(0)).name
    }

    fn title(&self, tids: &[Tid]) -> String {
        if let [tid] = tids {
            let thread = self.process.catalog.threads.get(tid);
            return match thread.and_then(|thread| self.texts.get(thread.name)) {
                Some(name) => format!("thread {} ({})", tid.0, self.printable(name)),
                None => format!("thread {}", tid.0),
            };
        }
        let listed: Vec<_> =
            tids.iter().take(LISTED_THREADS).map(|tid| tid.0.to_string()).collect();
        let rest = if tids.len() > LISTED_THREADS { ", …" } else { "" };
        format!("{} ({}{rest})", counted(tids.len() as u64, "thread"), listed.join(", "))
    }

    fn gpu_work<'e>(&mut self, open: impl Iterator<Item = &'e Event<'e>>) {
        let mut queues: BTreeMap<Option<[u64; 2]>, Vec<&Event>> = BTreeMap::new();
        for event in open {
            let is_kernel = event.operation.kind == Kind::Kernel;
            let queue = is_kernel.then(|| ["agent", "queue"].map(|name| field(event, name)));
            queues.entry(queue).or_default().push(event);
        }
        for (queue, work) in queues {
            let count = work.len() as u64;
            let title = match queue {
                Some([agent, queue]) => {
                    let agent = self.printable(&self.process.catalog.agent_name(agent, self.texts));
                    format!("{agent} queue {queue}: {} in flight", counted(count, "kernel"))
                }
                None if count == 1 => "1 copy in flight".to_owned(),
                None => format!("{} copies in flight", grouped(count)),
            };
            self.list(&title, &work);
        }
    }

    /// Lists events, oldest first. A long list loses its middle, since either the oldest or the
    /// newest may explain a hang.
    fn list(&mut self, title: &str, events: &[&Event]) {
        if !events.is_empty() {
            self.text += &format!("  {title}\n");
        }
        let head = self.layout.top.div_ceil(2);
        let hidden = head..head + events.len().saturating_sub(self.layout.top);
        for (index, event) in events.iter().enumerate() {
            if !hidden.contains(&index) {
                let label = self.label(event);
                self.row(event.times()[0], &label);
            } else if index == head {
                self.text += &format!("{:17}  … {} more\n", "", grouped(hidden.len() as u64));
            }
        }
    }

    fn row(&mut self, moment: Nanos, label: &str) {
        let ago = if self.process.fate == Fate::Running { "ago" } else { "before" };
        let when = format!("{} {ago}", time(self.now.0.saturating_sub(moment.0)));
        self.text += &format!("{when:>17}  {label}\n");
    }

    fn label(&mut self, event: &Event) -> String {
        let Event { record, operation, .. } = event;
        let (title, site) = (operation.title(record.header().variant()), record.arg(0));
        let text = |id| self.texts.get(TextId(id));
        let mut label = match (operation.kind, operation.site().map(|site| site.r#type)) {
            (Kind::Kernel, _) => {
                let name = self.symbols.kernel(TextId(site)).unwrap_or("?");
                format!("dispatch {}: {name}", record.arg(gpu::SERIAL))
            }
            (Kind::Copy, _) => format!("{title}, {}", counted(field(event, "bytes"), "byte")),
            (Kind::Marker, Some(FieldType::Name)) => {
                let noun = if operation.shape == Shape::Instant { "mark" } else { "range" };
                format!("{noun} {}", text(site).unwrap_or("?"))
            }
            (Kind::Torch, _) => format!("operator {}", text(site).unwrap_or("?")),
            (_, Some(FieldType::Code)) if site != 0 => {
                let catalog = &self.process.catalog;
                let at = match self.symbols.source(catalog, site).line {
                    Some((path, line)) => format!("{path}:{line}"),
                    None => catalog.place(site, self.texts),
                };
                format!("{title} at {at}")
            }
            _ => title.into_owned(),
        };
        label = self.printable(&label);
        let stack = operation.stack().and_then(|it| self.symbols.stack(StackId(it.value(record))));
        if let Some(frame) = stack.as_ref().and_then(Stack::own_frame) {
            label += &format!(" at {}", self.printable(&frame.place()));
        }
        match text(field(event, "range")).filter(|_| operation.shape == Shape::Gpu) {
            Some(range) => format!("{label}, from range {}", self.printable(range)),
            None => label,
        }
    }

    fn printable(&self, text: &str) -> String {
        printable(text, self.layout.name_chars)
    }
}
