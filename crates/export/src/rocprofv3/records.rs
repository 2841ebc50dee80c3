//! The records of rocprofv3's JSON, with the names and the nesting of rocprofiler-sdk's structures.

use super::Agents;
use super::agents::Dim3;
use super::counters::Samples;
use super::names::SdkNumber;
use crate::syntax::json::{Handle, handle};
use crate::walk::entry::{Argument, Entry};
use crate::walk::plan::{Key, KnownField};
use rocprof_counter_values::Reading;
use rocprof_record::Kind;
use serde::Serialize;
use serde::ser::{SerializeSeq, Serializer};

/// One item of an array in `buffer_records`.
#[derive(Serialize)]
pub(super) struct Record<'a> {
    kind: u64,
    operation: u64,
    thread_id: u64,
    #[serde(flatten)]
    timing: Timing,
    #[serde(flatten)]
    detail: Option<Detail<'a>>,
}

#[derive(Serialize)]
struct Timing {
    correlation_id: CorrelationId,
    start_timestamp: u64,
    end_timestamp: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unfinished: bool,
}

#[derive(Serialize)]
struct CorrelationId {
    internal: u64,
    external: u64,
    ancestor: u64,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Detail<'a> {
    Call {
        #[serde(skip_serializing_if = "Option::is_none")]
        name: Option<&'a str>,
        args: Arguments<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        retval: Option<ReturnValue>,
    },
    Kernel {
        dispatch_info: DispatchInfo,
        stream_id: Handle,
    },
    Copy {
        dst_agent_id: Handle,
        src_agent_id: Handle,
        bytes: u64,
        stream_id: Handle,
    },
    Memory {
        agent_id: Handle,
        address: String,
        allocation_size: u64,
        stream_id: Handle,
    },
}

#[derive(Serialize)]
struct ReturnValue {
    uint64_t_retval: u64,
}

#[derive(Serialize)]
struct DispatchInfo {
    agent_id: Handle,
    queue_id: Handle,
    kernel_id: u64,
    dispatch_id: u64,
    private_segment_size: u64,
    group_segment_size: u64,
    workgroup_size: Dim3,
    grid_size: Dim3,
}

/// One item of `counter_collection`.
#[derive(Serialize)]
pub(super) struct CountedDispatch<'a> {
    thread_id: u64,
    dispatch_data: DispatchData,
    records: Samples<'a>,
    stream_id: Handle,
}

#[derive(Serialize)]
struct DispatchData {
    #[serde(flatten)]
    timing: Timing,
    dispatch_info: DispatchInfo,
}

impl<'a> Record<'a> {
    pub(super) fn of(entry: &'a Entry<'a>, number: SdkNumber, agents: &Agents) -> Self {
        let agent = |known_field| agents.handle_of(entry.find_unless_free(known_field));
        let stream_id = handle(entry.get(KnownField::Stream));
        let call = |name| Detail::Call { name, args: Arguments(entry), retval: result_of(entry) };
        let detail = match entry.kind() {
            Kind::Kernel => {
                Some(Detail::Kernel { dispatch_info: DispatchInfo::of(entry, agents), stream_id })
            }
            Kind::Copy => Some(Detail::Copy {
                dst_agent_id: agent(KnownField::DstAgent),
                src_agent_id: agent(KnownField::SrcAgent),
                bytes: entry.get(KnownField::Bytes),
                stream_id,
            }),
            Kind::Memory => Some(Detail::Memory {
                agent_id: agent(KnownField::Agent),
                address: format!("{:#018x}", entry.get(KnownField::Address)),
                allocation_size: entry.find_unless_free(KnownField::Bytes).unwrap_or(0),
                stream_id,
            }),
            Kind::Ompt => Some(call(Some(entry.title()))),
            kind => kind.has_call_arguments().then(|| call(None)),
        };
        let SdkNumber { kind, operation } = number;
        Self { kind, operation, thread_id: entry.tid(), timing: Timing::of(entry), detail }
    }
}

impl Timing {
    fn of(entry: &Entry) -> Self {
        let (internal, ancestor) = (entry.id(), entry.ancestor());
        Self {
            correlation_id: CorrelationId { internal, external: 0, ancestor },
            start_timestamp: entry.start.0,
            end_timestamp: entry.end.0,
            unfinished: entry.event.is_unfinished(),
        }
    }
}

impl DispatchInfo {
    fn of(entry: &Entry, agents: &Agents) -> Self {
        let get = |known_field| entry.get(known_field);
        Self {
            agent_id: agents.handle_of(Some(get(KnownField::Agent))),
            queue_id: handle(get(KnownField::Queue)),
            kernel_id: get(KnownField::KernelId),
            dispatch_id: get(KnownField::DispatchId),
            private_segment_size: get(KnownField::ScratchBytes),
            group_segment_size: get(KnownField::LdsBytes),
            workgroup_size: KnownField::WORKGROUP.map(get).into(),
            grid_size: KnownField::GRID.map(get).into(),
        }
    }
}

impl<'a> CountedDispatch<'a> {
    pub(super) fn of(entry: &Entry, reading: &'a Reading, agents: &Agents) -> Self {
        let (timing, dispatch_info) = (Timing::of(entry), DispatchInfo::of(entry, agents));
        Self {
            thread_id: entry.tid(),
            dispatch_data: DispatchData { timing, dispatch_info },
            records: Samples(reading),
            stream_id: handle(entry.get(KnownField::Stream)),
        }
    }
}

/// Returns the value of a field that is a call's result, and `None` for an argument.
fn as_result(name: &str, value: Argument) -> Option<u64> {
    match (name, value) {
        ("result", Argument::Unsigned(value) | Argument::Hex(value)) => Some(value),
        ("result", Argument::Signed(value)) => Some(value as u64),
        _ => None,
    }
}

fn result_of(entry: &Entry) -> Option<ReturnValue> {
    let field = entry.plan.fields.iter().rfind(|(_, field)| field.name == "result")?;
    let mut result = None;
    let mut take = |key: Key, value: Argument| result = as_result(key.name, value);
    entry.visit_fields(std::slice::from_ref(field), &mut take);
    result.map(|uint64_t_retval| ReturnValue { uint64_t_retval })
}

/// Serializes as the type, the name and the text of each argument of a call.
struct Arguments<'a>(&'a Entry<'a>);

impl Serialize for Arguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Item<'a> {
            r#type: &'a str,
            name: &'a str,
            value: &'a str,
        }

        let (mut list, mut outcome) = (serializer.serialize_seq(None)?, Ok(()));
        let mut text = String::with_capacity(32);
        self.0.for_each_field(|key, value| {
            if outcome.is_ok() && as_result(key.name, value).is_none() {
                text.clear();
                value.append_to(&mut text);
                let item = Item { r#type: value.c_type(), name: key.name, value: &text };
                outcome = list.serialize_element(&item);
            }
        });
        outcome.and_then(|()| list.end())
    }
}
