//! Assigns each event to one of legacy rocprof's sections, which its timeline shows as processes.

use crate::walk::dispatch::DispatchContext;
use crate::walk::entry::Entry;
use crate::walk::plan::KnownField;
use rocprof_record::{Kind, Shape};

/// The number of each of these sections is its index. One for each GPU follows.
const SECTIONS: [(Kind, &str); 6] = [
    (Kind::Marker, "Markers and Ranges"),
    (Kind::Copy, "COPY"),
    (Kind::Hip, "CPU HIP API"),
    (Kind::Hsa, "CPU HSA API"),
    (Kind::Ompt, "OpenMP"),
    (Kind::Memory, "Memory"),
];
/// The kinds for which legacy rocprof has no section get theirs from here on, past any GPU's.
const FIRST_NEWER_SECTION: u64 = 900;

/// Returns the number of a kind's section. For kernels it is that of the first GPU.
pub(super) fn section(kind: Kind) -> u64 {
    match SECTIONS.iter().position(|section| section.0 == kind) {
        Some(index) => index as u64,
        None if kind == Kind::Kernel => SECTIONS.len() as u64,
        None => FIRST_NEWER_SECTION + kind as u64,
    }
}

pub(super) fn section_name(number: u64) -> String {
    if let Some(&(_, name)) = SECTIONS.get(number as usize) {
        return name.to_owned();
    }
    match Kind::ALL.into_iter().find(|&kind| kind != Kind::Kernel && section(kind) == number) {
        Some(kind) => kind.api().map_or(kind.name(), |api| api.info().heading).to_owned(),
        None => format!("GPU{}", number - SECTIONS.len() as u64),
    }
}

/// Holds what the timeline and the database both say of an event.
pub(super) struct Row<'a> {
    pub(super) entry: &'a Entry<'a>,
    pub(super) name: &'a str,
    pub(super) arguments: &'a str,
    pub(super) pid: u64,
    pub(super) section: u64,
    /// Where a kernel or a copy ran.
    pub(super) place: Option<Place>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// The GPU's index among the GPUs.
    pub(super) gpu: u64,
    pub(super) queue: u64,
    pub(super) stream: u64,
}

impl<'a> Row<'a> {
    pub(super) fn of(
        entry: &'a Entry<'a>,
        name: &'a str,
        arguments: &'a str,
        pid: u32,
        context: &DispatchContext,
    ) -> Self {
        let place = (entry.shape() == Shape::Gpu).then(|| {
            let agents =
                [KnownField::Agent, KnownField::DstAgent, KnownField::SrcAgent].into_iter();
            let mut agents = agents.filter_map(|field| context.agents.get(entry.find(field)?));
            Place {
                gpu: agents.find(|agent| agent.is_gpu).map_or(0, |agent| agent.type_index),
                queue: entry.get(KnownField::Queue),
                stream: entry.get(KnownField::Stream),
            }
        });
        let gpu = place.filter(|_| entry.kind() == Kind::Kernel).map_or(0, |place| place.gpu);
        Self {
            entry,
            name,
            arguments,
            pid: pid.into(),
            section: section(entry.kind()) + gpu,
            place,
        }
    }
}
