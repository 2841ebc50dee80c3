//! Collects the definitions of one process, so that its events can be named and timed.

use crate::last_seen::LastSeen;
use crate::pauses::Pauses;
use crate::stream_numbers::StreamNumbers;
use crate::{CapturedPaths, CommunicationProgress, Ending, Tally, Texts};
use rocprof_record::definition::{
    Agent, CodeObject, Collection, Communicator, Label, MappedFile, Mapping, Note, Text,
    ThreadName, WorldRank,
};
use rocprof_record::{Definition, Losses, Record, TextId, Ticks, Tid, Timeline, Waits};
use std::collections::BTreeMap;

/// Describes the counters that are collected together on one GPU, as `rocprof_counters::Group`
/// reads them.
pub struct StoredGroup {
    pub agent: u64,
    /// The lines of the description, by their index.
    pub lines: BTreeMap<u64, TextId>,
}

/// Holds all that one process's definitions say.
#[derive(Default)]
pub struct Catalog {
    /// The process's clock readings. In an opened trace, they convert to the clock that all
    /// processes share.
    pub timeline: Timeline,
    /// `CLOCK_REALTIME` when the process's `CLOCK_BOOTTIME` was zero.
    pub(crate) booted: Option<i64>,
    /// How far the shared clock is ahead of the process's own.
    pub(crate) clock_offset: u64,
    /// When the trace was closed, if the process closed it from `exit`.
    pub end: Option<Ticks>,
    /// How the process ended, if it is known to have ended in another way.
    pub ending: Option<Ending>,
    /// Whether some rings were in memory that was lost when the process ended.
    pub(crate) is_partial: bool,
    pub losses: Losses,
    pub waits: Waits,
    pub notes: Vec<Note>,
    /// Whether no filter or pause has kept a kernel out. It is false before format version 3.
    pub is_unfiltered: bool,
    /// What was to be collected. Before format version 3 it is `None`, and pauses are not known.
    pub collection: Option<Collection>,
    pub(crate) pauses: Pauses,
    pub threads: BTreeMap<Tid, ThreadName>,
    /// The agents, by their index.
    pub agents: BTreeMap<u64, Agent>,
    /// The kernel driver's properties of each agent, by its index.
    pub agent_properties: BTreeMap<u64, TextId>,
    /// The communicators of which the process is a member, by their ID and its rank in them.
    pub communicators: BTreeMap<(u64, u64), Communicator>,
    pub world_rank: Option<WorldRank>,
    /// How far the process had come in its communicators when it last stored that.
    pub(crate) progress: CommunicationProgress,
    pub code_objects: Vec<CodeObject>,
    /// When code objects were unloaded, by their ID.
    pub unloads: BTreeMap<u64, Ticks>,
    /// The totals of the finished records that the trace no longer has. A site may come more than
    /// once.
    pub totals: Vec<Tally>,
    /// The totals of the whole run, if the process stored them when it closed its trace.
    pub(crate) run_totals: Vec<Tally>,
    pub captured_paths: CapturedPaths,
    /// The groups of counters, by their ID.
    pub counter_groups: BTreeMap<u64, StoredGroup>,
    /// Each HIP stream's name, by its number, if the program gave one.
    stream_names: BTreeMap<u64, TextId>,
    /// The latest stream to have each handle.
    streams: BTreeMap<u64, u64>,
    pub stream_numbers: StreamNumbers,
    /// The descriptions of operations that have yet to be added to the process's schema.
    pub(crate) described: Vec<TextId>,
    labels: BTreeMap<(u64, u64), TextId>,
    /// The mappings of code, by their end address.
    mappings: BTreeMap<u64, Mapping>,
    files: BTreeMap<u64, MappedFile>,
    /// Whether the trace has the source lines of its code addresses, which are in the [`Texts`].
    pub(crate) has_source_lines: bool,
    /// Whether the trace file has any stack. They are in the [`Texts`].
    pub has_stacks: bool,
}

impl Catalog {
    /// Adds a definition. Any other record, and a definition of a later release, is ignored.
    pub fn add(&mut self, record: &Record, texts: &mut Texts) {
        if let Some(text) = Text::decode(record) {
            texts.add(text);
            return;
        }
        match Definition::decode(record) {
            Some(Definition::Clocks(clocks)) => {
                self.timeline.push(clocks.anchor());
                // The real time is read second, so the least difference has the least delay in it.
                let booted = clocks.realtime.wrapping_sub(clocks.boottime.0) as i64;
                self.booted = Some(self.booted.map_or(booted, |known| known.min(booted)));
            }
            Some(Definition::End(end)) => self.end = Some(end.ticks),
            Some(Definition::Ended(ended)) => {
                self.ending = Some(Ending::from_word(ended.how));
                self.is_partial |= ended.is_partial;
                LastSeen::of(ended).extend(&mut self.timeline);
            }
            Some(Definition::Waited(waited)) => self.waits.update(waited),
            Some(Definition::Coverage(coverage)) => self.is_unfiltered = coverage.is_unfiltered,
            Some(Definition::Collection(collection)) => self.collection = Some(collection),
            Some(Definition::Pause(pause)) => self.pauses.add(pause),
            Some(Definition::Communicator(member)) => {
                _ = self.communicators.insert((member.id, member.rank), member)
            }
            Some(Definition::WorldRank(rank)) => self.world_rank = Some(rank),
            Some(Definition::LatestCommunication(latest)) => self.progress.add_stored(latest),
            Some(Definition::Losses(losses)) => self.losses = self.losses.combine(losses, u64::max),
            Some(Definition::Note(note)) if !self.notes.contains(&note) => self.notes.push(note),
            Some(Definition::ThreadName(name)) => {
                if name.given || self.threads.get(&name.tid).is_none_or(|known| !known.given) {
                    self.threads.insert(name.tid, name);
                }
            }
            Some(Definition::Mapping(mapping)) => _ = self.mappings.insert(mapping.end, mapping),
            Some(Definition::MappedFile(file)) => _ = self.files.insert(file.mapping_end, file),
            Some(Definition::SourceLine(line)) => {
                self.has_source_lines = true;
                texts.source_lines.insert([line.binary, line.offset, line.depth], line);
            }
            Some(Definition::Agent(agent)) => _ = self.agents.insert(agent.index, agent),
            Some(Definition::Label(label)) if label.subject == Label::HIP_STREAM => {
                match self.streams.get(&label.handle) {
                    Some(&number) => _ = self.stream_names.insert(number, label.name),
                    None => _ = self.labels.insert((label.subject, label.handle), label.name),
                }
            }
            Some(Definition::Label(label)) => {
                _ = self.labels.insert((label.subject, label.handle), label.name)
            }
            Some(Definition::Stream(stream)) if stream.owner.0 != 0 => {
                self.stream_numbers.add(stream)
            }
            Some(Definition::Stream(stream)) => {
                self.streams.insert(stream.handle, stream.number);
                self.stream_numbers.add(stream);
                let name = self.labels.remove(&(Label::HIP_STREAM, stream.handle));
                self.stream_names.extend(name.map(|name| (stream.number, name)));
            }
            Some(Definition::Described(operation)) => self.described.push(operation.json),
            Some(Definition::CodeObject(object)) => self.code_objects.push(object),
            Some(Definition::CodeObjectUnload(unload)) => {
                _ = self.unloads.insert(unload.id, unload.unloaded)
            }
            Some(Definition::AgentProperties(agent)) => {
                _ = self.agent_properties.insert(agent.index, agent.lines)
            }
            Some(Definition::KernelSymbol(_) | Definition::KernelRegisters(_)) => {}
            Some(Definition::CapturedPath(path)) => self.captured_paths.add(path),
            Some(Definition::Total(total)) => self.totals.push(total.into()),
            Some(Definition::RunTotal(total)) => self.run_totals.push(total.into()),
            Some(Definition::CounterGroup(part)) => {
                let empty = StoredGroup { agent: part.agent, lines: BTreeMap::new() };
                let group = self.counter_groups.entry(part.id).or_insert(empty);
                group.lines.insert(part.index, part.line);
            }
            Some(Definition::Note(_) | Definition::CapturedStack(_)) | None => {}
        }
    }

    pub fn forget_pauses(&mut self) {
        self.pauses = Pauses::default();
    }

    /// Returns the name that the program gave a HIP stream, or else its number.
    pub fn stream_name(&self, number: u64, texts: &Texts) -> String {
        let label = self.stream_names.get(&number).and_then(|&id| texts.get(id));
        label.map_or_else(|| format!("stream {number}"), str::to_owned)
    }

    /// Returns whether any event has a code address or a stack.
    pub fn has_code(&self) -> bool {
        self.has_mappings() || self.has_stacks
    }

    pub(crate) fn has_mappings(&self) -> bool {
        !self.mappings.is_empty()
    }

    /// Returns the mapping that holds a code address.
    pub fn mapping(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.mappings.range(address.saturating_add(1)..).next()?;
        (mapping.start <= address).then_some(mapping)
    }

    /// Returns the version of a mapping's file, which a trace of format version 1 lacks.
    pub fn file_of(&self, mapping: &Mapping) -> Option<&MappedFile> {
        self.files.get(&mapping.end)
    }

    /// Formats a code address as its file's name and the offset in it, which are the same on every
    /// run.
    pub fn place(&self, address: u64, texts: &Texts) -> String {
        let in_file = |mapping: &Mapping| {
            let name = texts.get(mapping.path)?.rsplit('/').next()?;
            Some(format!("{name}+{:#x}", mapping.offset_of(address)))
        };
        self.mapping(address).and_then(in_file).unwrap_or_else(|| format!("{address:#x}"))
    }

    /// Returns the name that the program gave an agent, or else its type and its number among that
    /// type.
    pub fn agent_name(&self, index: u64, texts: &Texts) -> String {
        let Some(agent) = self.agents.get(&index) else { return format!("agent {index}") };
        if let Some(label) =
            self.labels.get(&(Label::HSA_AGENT, agent.handle)).and_then(|&id| texts.get(id))
        {
            return label.to_owned();
        }
        let number =
            self.agents.range(..index).filter(|(_, other)| other.is_gpu == agent.is_gpu).count();
        format!("{} {number}", if agent.is_gpu { "GPU" } else { "CPU" })
    }
}
