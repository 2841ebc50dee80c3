//! All that one process's definitions say.

use crate::Texts;
use rocprof_record::definition::{
    Agent, CodeObject, KernelSymbol, Label, Mapping, Note, Text, ThreadName,
};
use rocprof_record::{Definition, Losses, Record, TextId, Ticks, Tid, Timeline};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Catalog {
    pub timeline: Timeline,
    /// Set if the trace was closed in order.
    pub end: Option<Ticks>,
    pub losses: Losses,
    pub notes: Vec<Note>,
    pub threads: BTreeMap<Tid, ThreadName>,
    /// By index.
    pub agents: BTreeMap<u64, Agent>,
    pub code_objects: Vec<CodeObject>,
    /// When code objects were unloaded, by their ID.
    pub unloads: BTreeMap<u64, Ticks>,
    pub kernels: Vec<KernelSymbol>,
    labels: BTreeMap<(u64, u64), TextId>,
    /// By their end.
    mappings: BTreeMap<u64, Mapping>,
}

impl Catalog {
    /// Passes over a record that is no definition that we know.
    pub fn add(&mut self, record: &Record, texts: &mut Texts) {
        if let Some(text) = Text::decode(record) {
            return texts.add(text);
        }
        match Definition::decode(record) {
            Some(Definition::Clocks(clocks)) => self.timeline.push(clocks.anchor()),
            Some(Definition::End(end)) => self.end = Some(end.ticks),
            Some(Definition::Losses(losses)) => self.losses = self.losses.combine(losses, u64::max),
            Some(Definition::Note(note)) if !self.notes.contains(&note) => self.notes.push(note),
            Some(Definition::ThreadName(name)) => {
                if name.given || self.threads.get(&name.tid).is_none_or(|known| !known.given) {
                    self.threads.insert(name.tid, name);
                }
            }
            Some(Definition::Mapping(mapping)) => _ = self.mappings.insert(mapping.end, mapping),
            Some(Definition::Agent(agent)) => _ = self.agents.insert(agent.index, agent),
            Some(Definition::Label(label)) => {
                _ = self.labels.insert((label.subject, label.handle), label.name)
            }
            Some(Definition::CodeObject(object)) => self.code_objects.push(object),
            Some(Definition::CodeObjectUnload(unload)) => {
                _ = self.unloads.insert(unload.id, unload.unloaded)
            }
            Some(Definition::KernelSymbol(symbol)) => self.kernels.push(symbol),
            Some(Definition::Note(_)) | None => {}
        }
    }

    pub fn mapping(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.mappings.range(address.saturating_add(1)..).next()?;
        (mapping.start <= address).then_some(mapping)
    }

    /// A code address as its file's name and the offset in it, which is the same on every run.
    pub fn place(&self, address: u64, texts: &Texts) -> String {
        let in_file = |mapping: &Mapping| {
            let name = texts.get(mapping.path)?.rsplit('/').next()?;
            Some(format!(
                "{name}+{:#x}",
                (address - mapping.start).wrapping_add(mapping.file_offset)
            ))
        };
        self.mapping(address).and_then(in_file).unwrap_or_else(|| format!("{address:#x}"))
    }

    /// What the program called the agent, or else its type and its number among that type.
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
