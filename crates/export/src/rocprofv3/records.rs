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
use rocprof_sdk_sys as sdk;
use rocprof_trace::Catalog;
use serde::Serialize;
use serde::ser::{SerializeSeq, Serializer};

/// One item of an array in `buffer_records`.
#[derive(Serialize)]
pub(super) struct Record<'a> {
    size: usize,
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
        name: Option<std::borrow::Cow<'a, str>>,
        args: Arguments<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        retval: Option<ReturnValue>,
        #[serde(skip_serializing_if = "Option::is_none")]
        stream_id: Option<Handle>,
    },
    Kernel {
        dispatch_info: DispatchInfo,
        stream_id: Handle,
        graph_exec_id: u64,
        graph_node_id: u64,
    },
    Copy {
        dst_agent_id: Handle,
        src_agent_id: Handle,
        bytes: u64,
        stream_id: Handle,
        graph_exec_id: u64,
        graph_node_id: u64,
    },
    Memory {
        agent_id: Handle,
        address: String,
        allocation_size: u64,
        stream_id: Handle,
    },
    Scratch {
        agent_id: Handle,
        queue_id: Handle,
        flags: u64,
        allocation_size: u64,
    },
    Graph {
        agent_id: Handle,
        queue_id: Handle,
        graph_exec_id: Handle,
        kernel_dispatch_count: u64,
    },
}

#[derive(Serialize)]
struct ReturnValue {
    uint64_t_retval: u64,
}

#[derive(Serialize)]
struct DispatchInfo {
    size: usize,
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
    size: usize,
    #[serde(flatten)]
    timing: Timing,
    dispatch_info: DispatchInfo,
}

/// Returns the `size` of a kind's records, which is that of the SDK's structure.
fn record_size(kind: Kind) -> usize {
    match kind {
        Kind::Hip => size_of::<sdk::rocprofiler_buffer_tracing_hip_api_ext_record_t>(),
        Kind::Kernel => size_of::<sdk::rocprofiler_buffer_tracing_kernel_dispatch_record_t>(),
        Kind::Copy => size_of::<sdk::rocprofiler_buffer_tracing_memory_copy_record_t>(),
        Kind::Memory => size_of::<sdk::rocprofiler_buffer_tracing_memory_allocation_record_t>(),
        Kind::Scratch => size_of::<sdk::rocprofiler_buffer_tracing_scratch_memory_record_t>(),
        Kind::Graph => size_of::<sdk::rocprofiler_buffer_tracing_hip_graph_record_t>(),
        Kind::Ompt => size_of::<sdk::rocprofiler_buffer_tracing_ompt_record_t>(),
        // A marker, and a call without its arguments, have the same fields in every API.
        _ => size_of::<sdk::rocprofiler_buffer_tracing_hsa_api_record_t>(),
    }
}

impl<'a> Record<'a> {
    pub(super) fn of(
        entry: &'a Entry<'a>,
        number: SdkNumber,
        agents: &Agents,
        catalog: &Catalog,
    ) -> Self {
        let agent = |known_field| agents.handle_of(entry.find_unless_free(known_field));
        let stream_id = handle(entry.get(KnownField::Stream));
        let [graph_exec_id, graph_node_id] = entry.graph_and_node();
        let call = |name| {
            let stream = || handle(entry.stream_of_call(catalog).unwrap_or(0));
            let stream_id = (entry.kind() == Kind::Hip).then(stream);
            Detail::Call { name, args: Arguments(entry), retval: result_of(entry), stream_id }
        };
        let detail = match entry.kind() {
            Kind::Kernel => Some(Detail::Kernel {
                dispatch_info: DispatchInfo::of(entry, agents),
                stream_id,
                graph_exec_id,
                graph_node_id,
            }),
            Kind::Copy => Some(Detail::Copy {
                dst_agent_id: agent(KnownField::DstAgent),
                src_agent_id: agent(KnownField::SrcAgent),
                bytes: entry.get(KnownField::Bytes),
                stream_id,
                graph_exec_id,
                graph_node_id,
            }),
            Kind::Memory => Some(Detail::Memory {
                agent_id: agent(KnownField::Agent),
                address: format!("{:#018x}", entry.get(KnownField::Address)),
                allocation_size: entry.find_unless_free(KnownField::Bytes).unwrap_or(0),
                stream_id,
            }),
            Kind::Scratch => Some(Detail::Scratch {
                agent_id: agent(KnownField::Agent),
                queue_id: handle(entry.get(KnownField::Queue)),
                flags: entry.get(KnownField::Flags),
                allocation_size: entry.get(KnownField::Bytes),
            }),
            Kind::Graph => Some(Detail::Graph {
                agent_id: agent(KnownField::Agent),
                // A graph's kernels may run on several queues.
                queue_id: handle(0),
                graph_exec_id: handle(graph_exec_id),
                kernel_dispatch_count: entry.get(KnownField::Kernels),
            }),
            Kind::Ompt | Kind::Torch => Some(call(Some(entry.name()))),
            kind => kind.has_call_arguments().then(|| call(None)),
        };
        let SdkNumber { kind, operation } = number;
        let (size, timing) = (record_size(entry.kind()), Timing::of(entry));
        Self { size, kind, operation, thread_id: entry.tid(), timing, detail }
    }
}

impl Timing {
    fn of(entry: &Entry) -> Self {
        let (internal, ancestor) = (entry.id(), entry.ancestor());
        Self {
            correlation_id: CorrelationId { internal, external: entry.external_id(), ancestor },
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
            size: std::mem::offset_of!(sdk::rocprofiler_kernel_dispatch_info_t, reserved_padding),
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
        let size = size_of::<sdk::rocprofiler_dispatch_counting_service_data_t>();
        let (timing, dispatch_info) = (Timing::of(entry), DispatchInfo::of(entry, agents));
        Self {
            thread_id: entry.tid(),
            dispatch_data: DispatchData { size, timing, dispatch_info },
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
