//! Encodes the arguments of a slice, which Perfetto calls debug annotations.

use super::fields::{annotation, event};
use super::names::Derived;
use super::sequence::Sequence;
use super::templates::Template;
use super::wire::Wire;
use crate::rocprofv3::Agent;
use crate::walk::entry::{Argument, Entry, Visitor};
use crate::walk::plan::{Key, KnownField};
use rocprof_counter_values::Reading;
use rocprof_record::{Field, Kind, Nanos, StackId, TextId};
use rocprof_symbols::Stack;

/// The template's piece for the agents and the registers. Those of the fields follow it.
const PLACE_PIECE: usize = 0;

/// Returns the interned ID of a field's name. The derived arguments have the first IDs.
pub(super) fn key_iid(key: Key) -> u64 {
    (Derived::NAMES.len() + key.number + 1) as u64
}

#[inline(always)]
fn derived(wire: &mut Wire, argument: Derived, value: (u32, u64)) {
    wire.pair(event::ANNOTATIONS, (annotation::NAME_IID, argument as u64 + 1), value);
}

#[inline(always)]
fn number(wire: &mut Wire, argument: Derived, value: u64) {
    derived(wire, argument, (annotation::UINT, value));
}

impl Sequence<'_> {
    #[inline(always)]
    pub(super) fn write_arguments(
        &mut self,
        wire: &mut Wire,
        template: &mut Template,
        entry: &Entry,
    ) {
        number(wire, Derived::Begin, entry.start.0);
        number(wire, Derived::End, entry.end.0);
        number(wire, Derived::Delta, entry.duration());
        number(wire, Derived::Tid, entry.tid());
        if let Some(kind) = entry.plan.sdk.kind_number {
            number(wire, Derived::Kind, kind.into());
        }
        if let Some(operation) = entry.plan.sdk.operation_number {
            number(wire, Derived::Operation, operation.into());
        }
        number(wire, Derived::CorrelationId, entry.id());
        number(wire, Derived::AncestorId, entry.ancestor());
        if let Some(stream) = entry.stream_of_call(self.catalog) {
            number(wire, Derived::Stream, stream);
        }
        if entry.plan.has_known_fields {
            let length = self.annotate_gpu_facts(wire.rest(), template, entry);
            wire.advance(length);
        }
        if let Some((id, stack)) = entry.stack {
            let length = self.annotate_stack(wire.rest(), id, stack);
            wire.advance(length);
        }
        entry.visit_state(&mut Annotator { sequence: self, wire });
        for (piece, (argument, run)) in (PLACE_PIECE + 1..).zip(&entry.plan.runs) {
            if let Some(&word) = entry.event.record.args().get(*argument) {
                let fields = || &entry.plan.fields[run.clone()];
                template.write(wire, piece, word, |room| self.annotate(room, entry, fields()));
            }
        }
    }

    /// Encodes what is derived from the fields of an event on a GPU. Like the other functions that
    /// are given `room`, it returns how many bytes it has filled.
    #[inline(never)]
    fn annotate_gpu_facts(
        &mut self,
        room: &mut [u8],
        template: &mut Template,
        entry: &Entry,
    ) -> usize {
        let (mut wire, get) = (Wire::new(room), |known_field| entry.get(known_field));
        let place = match entry.kind() {
            Kind::Copy => get(KnownField::SrcAgent) << 32 ^ get(KnownField::DstAgent),
            _ => get(KnownField::KernelId) << 32 ^ get(KnownField::Agent),
        };
        template.write(&mut wire, PLACE_PIECE, place, |room| self.annotate_place(room, entry));
        if entry.kind() == Kind::Kernel {
            number(&mut wire, Derived::WorkgroupSize, entry.product(KnownField::WORKGROUP));
            number(&mut wire, Derived::GridSize, entry.product(KnownField::GRID));
        }
        let length = entry.reading.map_or(0, |it| self.annotate_counters(wire.rest(), it));
        wire.position() + length
    }

    /// Encodes an event's stack, and as arguments the innermost frame of the user's own code.
    #[inline(never)]
    fn annotate_stack(&mut self, room: &mut [u8], id: StackId, stack: &Stack) -> usize {
        let (mut wire, callstack) =
            (Wire::new(room), self.callstack([id, StackId::NONE], || stack));
        wire.number(event::CALLSTACK_IID, callstack.iid);
        let mut add = |key, value| {
            self.ensure_interned(key);
            wire.pair(event::ANNOTATIONS, (annotation::NAME_IID, key_iid(key)), value);
        };
        if let Some(function) = callstack.function {
            add(Key::FUNCTION, (annotation::STRING_IID, function));
        }
        if let Some((file, line)) = callstack.line {
            add(Key::FILE, (annotation::STRING_IID, file));
            add(Key::LINE, (annotation::UINT, line.into()));
        }
        wire.position()
    }

    fn annotate_place(&mut self, room: &mut [u8], entry: &Entry) -> usize {
        let (mut wire, context, is_kernel) =
            (Wire::new(room), self.context, entry.kind() == Kind::Kernel);
        let mut text = |argument, text: &str| {
            let iid = self.string(TextId::of(text.as_bytes()), text);
            derived(&mut wire, argument, (annotation::STRING_IID, iid));
        };
        let agent = |known_field| context.agents.get(entry.find_stored(known_field)?);
        let arguments = [
            (if is_kernel { Derived::Agent } else { Derived::OnAgent }, KnownField::Agent),
            (Derived::SrcAgent, KnownField::SrcAgent),
            (Derived::DstAgent, KnownField::DstAgent),
        ];
        for (argument, known_field) in arguments {
            if let Some(agent) = agent(known_field) {
                text(argument, &agent.label.replace(' ', "-"));
            }
        }
        if is_kernel {
            text(Derived::AgentType, agent(KnownField::Agent).map_or("GPU", Agent::type_name));
            let registers = context.dispatch(entry).registers;
            number(&mut wire, Derived::VectorRegisters, registers.vector);
            number(&mut wire, Derived::AccumulationRegisters, registers.accumulation);
            number(&mut wire, Derived::ScalarRegisters, registers.scalar);
        }
        wire.position()
    }

    fn annotate_counters(&mut self, room: &mut [u8], reading: &Reading) -> usize {
        let mut wire = Wire::new(room);
        for (column, total) in reading.totals() {
            let key = Key::of_counter(column, &self.counters[column]);
            Annotator { sequence: self, wire: &mut wire }.visit(key, Argument::Float(total));
        }
        wire.position()
    }

    #[inline(never)]
    fn annotate(&mut self, room: &mut [u8], entry: &Entry, fields: &[(usize, Field)]) -> usize {
        let mut wire = Wire::new(room);
        entry.visit_fields(fields, &mut Annotator { sequence: self, wire: &mut wire });
        wire.position()
    }
}

struct Annotator<'a, 'b, 'c> {
    sequence: &'a mut Sequence<'c>,
    wire: &'a mut Wire<'b>,
}

impl Visitor for Annotator<'_, '_, '_> {
    #[inline(always)]
    fn visit(&mut self, key: Key, value: Argument) {
        let Self { sequence, wire } = self;
        sequence.ensure_interned(key);
        let name = (annotation::NAME_IID, key_iid(key));
        let value = match value {
            Argument::Unsigned(value) | Argument::Time(Nanos(value)) => (annotation::UINT, value),
            Argument::Signed(value) => (annotation::INT, value as u64),
            Argument::Hex(value) => (annotation::POINTER, value),
            Argument::True => (annotation::BOOL, 1),
            Argument::Text(id, text) => (annotation::STRING_IID, sequence.string(id, text)),
            Argument::Float(value) => {
                let opening = wire.open(event::ANNOTATIONS, false);
                wire.number(name.0, name.1).fixed(annotation::DOUBLE, value.to_bits());
                return wire.close(opening);
            }
        };
        wire.pair(event::ANNOTATIONS, name, value);
    }
}
