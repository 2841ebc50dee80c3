//! The tables of rocpd's schema 3.0.2.

/// Marks a table whose `id` is unique in the file. Other tables use the process's own numbers, such
/// as a thread's ID, which are unique only together with the `guid`.
const NUMBERED: bool = true;

/// The name, whether it is [`NUMBERED`], and the columns after `id` and `guid`. One without a type
/// is an integer.
#[rustfmt::skip]
const TABLES: [(&str, bool, &str); 20] = [
    ("string", NUMBERED, "string TEXT"),
    ("info_node", !NUMBERED, "hash, machine_id TEXT, system_name TEXT, hostname TEXT, \
        release TEXT, version TEXT, hardware_name TEXT, domain_name TEXT"),
    ("info_process", !NUMBERED, "nid, ppid, pid, init, fini, start, end, command TEXT, \
        environment JSON, extdata JSON"),
    ("info_thread", !NUMBERED, "nid, ppid, pid, tid, name TEXT, start, end, extdata JSON"),
    ("info_agent", !NUMBERED, "nid, pid, type TEXT, absolute_index, logical_index, type_index, \
        uuid, name TEXT, model_name TEXT, vendor_name TEXT, product_name TEXT, user_name TEXT, \
        extdata JSON"),
    ("info_queue", !NUMBERED, "nid, pid, name TEXT, extdata JSON"),
    ("info_stream", !NUMBERED, "nid, pid, name TEXT, extdata JSON"),
    ("info_pmc", !NUMBERED, "nid, pid, agent_id, target_arch TEXT, event_code, instance_id, \
        name TEXT, symbol TEXT, description TEXT, long_description TEXT, component TEXT, \
        units TEXT, value_type TEXT, block TEXT, expression TEXT, is_constant, is_derived, \
        extdata JSON"),
    ("info_code_object", !NUMBERED, "nid, pid, agent_id, uri TEXT, load_base, load_size, \
        load_delta, storage_type TEXT, extdata JSON"),
    ("info_kernel_symbol", !NUMBERED, "nid, pid, code_object_id, kernel_name TEXT, \
        display_name TEXT, kernel_object, kernarg_segment_size, kernarg_segment_alignment, \
        group_segment_size, private_segment_size, sgpr_count, arch_vgpr_count, accum_vgpr_count, \
        extdata JSON"),
    ("track", NUMBERED, "nid, pid, tid, name_id, extdata JSON"),
    ("event", NUMBERED, "category_id, stack_id, parent_stack_id, correlation_id, call_stack JSON, \
        line_info JSON, extdata JSON"),
    ("arg", NUMBERED, "event_id, position, type TEXT, name TEXT, value TEXT, extdata JSON"),
    ("pmc_event", NUMBERED, "event_id, pmc_id, value REAL, extdata JSON"),
    ("region", NUMBERED, "nid, pid, tid, start, end, name_id, event_id, extdata JSON"),
    ("sample", NUMBERED, "track_id, timestamp, event_id, extdata JSON"),
    ("kernel_dispatch", NUMBERED, "nid, pid, tid, agent_id, kernel_id, dispatch_id, queue_id, \
        stream_id, start, end, private_segment_size, group_segment_size, workgroup_size_x, \
        workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, grid_size_z, \
        graph_exec_id, graph_node_id, region_name_id, event_id, extdata JSON"),
    ("memory_copy", NUMBERED, "nid, pid, tid, start, end, name_id, dst_agent_id, dst_address, \
        src_agent_id, src_address, size, queue_id, stream_id, graph_exec_id, graph_node_id, \
        region_name_id, event_id, extdata JSON"),
    ("memory_allocate", NUMBERED, "nid, pid, tid, agent_id, type TEXT, level TEXT, start, end, \
        address, size, queue_id, stream_id, event_id, extdata JSON"),
    ("graph_launch", NUMBERED, "nid, pid, tid, agent_id, queue_id, start, end, graph_exec_id, \
        kernel_dispatch_count, event_id, extdata JSON"),
];

/// Returns whether a table has columns for the node and the process.
pub(super) fn has_owner(table: &str) -> bool {
    TABLES.iter().any(|(name, _, columns)| *name == table && columns.starts_with("nid,"))
}

fn declare(column: &str) -> String {
    let (name, r#type) = column.split_once(' ').unwrap_or((column, "INTEGER"));
    let r#type = if r#type == "JSON" { "TEXT NOT NULL DEFAULT '{}'" } else { r#type };
    format!(r#""{name}" {type}"#)
}

/// Returns the SQL that creates the schema. Each table's name ends in `suffix`, and a view has the
/// plain name.
pub(super) fn statements(guid: &str, suffix: &str) -> String {
    let table = |name: &str, columns: &str| {
        format!(
            "CREATE TABLE rocpd_{name}{suffix} ({columns});\n\
            CREATE VIEW rocpd_{name} AS SELECT * FROM rocpd_{name}{suffix};\n"
        )
    };
    let mut sql = table("metadata", "id INTEGER PRIMARY KEY, tag TEXT, value TEXT");
    sql += &format!(
        "INSERT INTO rocpd_metadata{suffix} (tag, value) \
        VALUES ('schema_version', '3.0.2'), ('schema_version_major', '3'), \
        ('schema_version_minor', '0'), ('schema_version_patch', '2'), \
        ('uuid', '{suffix}'), ('guid', '{guid}');\n"
    );
    for (name, is_numbered, columns) in TABLES {
        let columns = columns.split(", ").map(declare).collect::<Vec<_>>().join(", ");
        let key = if is_numbered { "id" } else { "id, guid" };
        sql += &table(
            name,
            &format!("id INTEGER, guid TEXT NOT NULL, {columns}, PRIMARY KEY ({key})"),
        );
    }
    sql + include_str!("views.sql")
}
