-- The views that rocpd queries use. In our tables `pid` and `tid` are the numbers themselves, and
-- the `id` of a string or an event is unique in the file, so few joins are needed. They are outer
-- joins, so that a record stays in view if damage has cost its agent or its symbol.

CREATE VIEW named_events AS
SELECT event.*, category.string AS category
FROM rocpd_event event LEFT JOIN rocpd_string category ON category.id = event.category_id;

CREATE VIEW processes AS
SELECT nid, machine_id, system_name, hostname, "release" AS system_release,
    version AS system_version, guid, ppid, pid, init, start, "end", fini, command
FROM rocpd_info_process JOIN rocpd_info_node USING (guid);

CREATE VIEW threads AS
SELECT nid, machine_id, system_name, hostname, "release" AS system_release,
    version AS system_version, guid, ppid, pid, tid, start, "end", name
FROM rocpd_info_thread JOIN rocpd_info_node USING (guid);

CREATE VIEW code_objects AS
SELECT code.id, code.guid, code.nid, code.pid, absolute_index AS agent_abs_index, uri, load_base,
    load_size, load_delta, storage_type AS storage_type_str,
    json_extract(code.extdata, '$.size') AS code_object_size,
    json_extract(code.extdata, '$.storage_type') AS storage_type,
    json_extract(code.extdata, '$.memory_base') AS memory_base,
    json_extract(code.extdata, '$.memory_size') AS memory_size
FROM rocpd_info_code_object code
LEFT JOIN rocpd_info_agent agent ON (agent.id, agent.guid) = (agent_id, code.guid);

CREATE VIEW kernel_symbols AS
SELECT id, guid, nid, pid, code_object_id, kernel_name, display_name, kernel_object,
    kernarg_segment_size, kernarg_segment_alignment, group_segment_size, private_segment_size,
    sgpr_count, arch_vgpr_count, accum_vgpr_count, json_extract(extdata, '$.size') AS kernel_symbol_size,
    id AS kernel_id,
    json_extract(extdata, '$.kernel_code_entry_byte_offset') AS kernel_code_entry_byte_offset,
    display_name AS formatted_kernel_name,
    json_extract(extdata, '$.demangled_kernel_name') AS demangled_kernel_name,
    json_extract(extdata, '$.truncated_kernel_name') AS truncated_kernel_name,
    json_extract(extdata, '$.kernel_address.handle') AS kernel_address
FROM rocpd_info_kernel_symbol;

CREATE VIEW regions AS
SELECT region.id, region.guid, category, string AS name, nid, pid, tid, start, "end",
    "end" - start AS duration, event_id, stack_id, parent_stack_id, correlation_id AS corr_id,
    event.extdata, call_stack, line_info
FROM rocpd_region region
JOIN named_events event ON event.id = event_id
JOIN rocpd_string text ON text.id = name_id;

CREATE VIEW samples AS
SELECT sample.id, sample.guid, category, string AS name, nid, pid, tid, timestamp, event_id,
    stack_id, parent_stack_id, correlation_id AS corr_id, event.extdata, call_stack, line_info
FROM rocpd_sample sample
JOIN named_events event ON event.id = event_id
JOIN rocpd_track track ON track.id = track_id
JOIN rocpd_string text ON text.id = name_id;

CREATE VIEW sample_regions AS
SELECT id, guid, category, name, nid, pid, tid, timestamp AS start, timestamp AS "end",
    0 AS duration, event_id, stack_id, parent_stack_id, corr_id, extdata, call_stack, line_info
FROM samples;

CREATE VIEW regions_and_samples AS SELECT * FROM regions UNION ALL SELECT * FROM sample_regions;

CREATE VIEW region_args AS
SELECT region.id, region.guid, nid, pid, type, name, value
FROM rocpd_region region JOIN rocpd_arg USING (event_id);

CREATE VIEW events_args AS
SELECT event_id, category, stack_id, parent_stack_id, correlation_id, position AS arg_position,
    type AS arg_type, name AS arg_name, value AS arg_value, call_stack, line_info, arg.extdata
FROM rocpd_arg arg JOIN named_events event ON event.id = event_id;

CREATE VIEW stream_args AS
SELECT arg.id AS argument_id, event_id, position AS arg_position, type AS arg_type,
    value AS arg_value, stream.id AS stream_id, nid, pid, stream.name AS stream_name, stream.extdata
FROM rocpd_arg arg
JOIN rocpd_info_stream stream
    ON (stream.id, stream.guid) = (json_extract(arg.extdata, '$.stream_id'), arg.guid)
WHERE arg.name = 'stream';

CREATE VIEW kernels AS
SELECT run.id, run.guid, tid, category, text.string AS region, display_name AS name, run.nid,
    run.pid, absolute_index AS agent_abs_index, logical_index AS agent_log_index,
    type_index AS agent_type_index, type AS agent_type, code_object_id, kernel_id, dispatch_id,
    stream_id, queue_id, queue.name AS queue, stream.name AS stream, start, "end",
    "end" - start AS duration, grid_size_x AS grid_x, grid_size_y AS grid_y, grid_size_z AS grid_z,
    workgroup_size_x AS workgroup_x, workgroup_size_y AS workgroup_y,
    workgroup_size_z AS workgroup_z, run.group_segment_size AS lds_size,
    run.private_segment_size AS scratch_size, arch_vgpr_count AS vgpr_count, accum_vgpr_count,
    sgpr_count, symbol.group_segment_size AS static_lds_size,
    symbol.private_segment_size AS static_scratch_size, stack_id, parent_stack_id,
    correlation_id AS corr_id, graph_exec_id, graph_node_id
FROM rocpd_kernel_dispatch run
JOIN named_events event ON event.id = event_id
LEFT JOIN rocpd_string text ON text.id = region_name_id
LEFT JOIN rocpd_info_kernel_symbol symbol ON (symbol.id, symbol.guid) = (kernel_id, run.guid)
LEFT JOIN rocpd_info_agent agent ON (agent.id, agent.guid) = (agent_id, run.guid)
LEFT JOIN rocpd_info_queue queue ON (queue.id, queue.guid) = (queue_id, run.guid)
LEFT JOIN rocpd_info_stream stream ON (stream.id, stream.guid) = (stream_id, run.guid);

CREATE VIEW memory_copies AS
SELECT copy.id, copy.guid, category, copy.nid, copy.pid, tid, start, "end",
    "end" - start AS duration, direction.string AS name, text.string AS region_name, stream_id,
    queue_id, stream.name AS stream_name, queue.name AS queue_name, size,
    dst.name AS dst_device, dst.absolute_index AS dst_agent_abs_index,
    dst.logical_index AS dst_agent_log_index, dst.type_index AS dst_agent_type_index,
    dst.type AS dst_agent_type, dst_address,
    src.name AS src_device, src.absolute_index AS src_agent_abs_index,
    src.logical_index AS src_agent_log_index, src.type_index AS src_agent_type_index,
    src.type AS src_agent_type, src_address, stack_id, parent_stack_id, correlation_id AS corr_id,
    graph_exec_id, graph_node_id
FROM rocpd_memory_copy copy
JOIN named_events event ON event.id = event_id
JOIN rocpd_string direction ON direction.id = name_id
LEFT JOIN rocpd_string text ON text.id = region_name_id
LEFT JOIN rocpd_info_agent dst ON (dst.id, dst.guid) = (dst_agent_id, copy.guid)
LEFT JOIN rocpd_info_agent src ON (src.id, src.guid) = (src_agent_id, copy.guid)
LEFT JOIN rocpd_info_queue queue ON (queue.id, queue.guid) = (queue_id, copy.guid)
LEFT JOIN rocpd_info_stream stream ON (stream.id, stream.guid) = (stream_id, copy.guid);

CREATE VIEW memory_allocations AS
SELECT memory.id, memory.guid, category, memory.nid, memory.pid, tid, start, "end",
    "end" - start AS duration, memory.type, level, agent.name AS agent_name,
    absolute_index AS agent_abs_index, logical_index AS agent_log_index,
    type_index AS agent_type_index, agent.type AS agent_type, address, size, queue_id,
    queue.name AS queue_name, stream_id, stream.name AS stream_name, stack_id, parent_stack_id,
    correlation_id AS corr_id
FROM rocpd_memory_allocate memory
JOIN named_events event ON event.id = event_id
LEFT JOIN rocpd_info_agent agent ON (agent.id, agent.guid) = (agent_id, memory.guid)
LEFT JOIN rocpd_info_queue queue ON (queue.id, queue.guid) = (queue_id, memory.guid)
LEFT JOIN rocpd_info_stream stream ON (stream.id, stream.guid) = (stream_id, memory.guid);

CREATE VIEW scratch_memory AS
SELECT memory.id, memory.guid, memory.nid, memory.pid, memory.type AS operation, agent_name,
    agent_abs_index, agent_log_index, agent_type_index, agent_type, memory.queue_id, memory.tid,
    json_extract(extdata, '$.flags') AS alloc_flags, memory.start, memory."end", duration,
    memory.size, memory.address, corr_id AS correlation_id, stack_id, parent_stack_id, corr_id,
    category, '{}' AS event_extdata
FROM memory_allocations memory JOIN rocpd_memory_allocate USING (id)
WHERE memory.level = 'SCRATCH';

CREATE VIEW pmc_info AS
SELECT counter.id, counter.guid, counter.nid, counter.pid, absolute_index AS agent_abs_index,
    is_constant, is_derived, counter.name, description, block, expression
FROM rocpd_info_pmc counter
LEFT JOIN rocpd_info_agent agent ON (agent.id, agent.guid) = (agent_id, counter.guid);

CREATE VIEW counters_collection AS
SELECT min(reading.id) AS id, kernel.guid, kernel.dispatch_id, kernel.kernel_id, event_id,
    corr_id AS correlation_id, stack_id, parent_stack_id, kernel.pid, kernel.tid, run.agent_id,
    agent_abs_index, agent_log_index, agent_type_index, agent_type, kernel.queue_id, grid_size_x,
    grid_size_y, grid_size_z, grid_x * grid_y * grid_z AS grid_size, kernel.name AS kernel_name,
    region AS kernel_region, workgroup_size_x, workgroup_size_y, workgroup_size_z,
    workgroup_x * workgroup_y * workgroup_z AS workgroup_size, lds_size AS lds_block_size,
    scratch_size, vgpr_count, accum_vgpr_count, sgpr_count, counter.name AS counter_name,
    symbol AS counter_symbol, component, description, block, expression, value_type,
    pmc_id AS counter_id, sum(value) AS value, kernel.start, kernel."end", is_constant, is_derived,
    duration, category, kernel.nid, reading.extdata, code_object_id
FROM rocpd_pmc_event reading
JOIN rocpd_kernel_dispatch run USING (event_id)
JOIN kernels kernel ON kernel.id = run.id
JOIN rocpd_info_pmc counter ON (counter.id, counter.guid) = (pmc_id, reading.guid)
GROUP BY event_id, pmc_id;

CREATE VIEW pmc_events AS
SELECT id, guid, counter_id AS pmc_id, event_id, category, kernel_name AS name, nid, pid,
    dispatch_id, start, "end", duration, counter_name, value AS counter_value
FROM counters_collection;

-- The two lists of the top are in microseconds.

CREATE VIEW top_kernels AS
SELECT name, count(*) AS total_calls, sum(duration) / 1e3 AS total_duration,
    avg(duration) / 1e3 AS average, 1e2 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM kernels GROUP BY name ORDER BY total_duration DESC;

CREATE VIEW top AS
WITH everything AS (
    SELECT name, duration FROM kernels
    UNION ALL SELECT name, duration FROM memory_copies
    UNION ALL SELECT name, duration FROM regions
)
SELECT name, count(*) AS total_calls, sum(duration) / 1e3 AS total_duration,
    avg(duration) / 1e3 AS average, 1e2 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM everything GROUP BY name ORDER BY total_duration DESC;

CREATE VIEW busy AS
WITH work AS (
    SELECT guid, agent_id, start, "end" FROM rocpd_kernel_dispatch
    UNION ALL SELECT guid, dst_agent_id, start, "end" FROM rocpd_memory_copy
), totals AS (
    SELECT guid, agent_id, sum("end" - start) AS GpuTime,
        max(max("end")) OVER () - min(min(start)) OVER () AS WallTime
    FROM work GROUP BY guid, agent_id
)
SELECT agent_id, type, GpuTime, WallTime, 1e0 * GpuTime / WallTime AS Busy
FROM totals JOIN rocpd_info_agent agent ON (agent.id, agent.guid) = (agent_id, totals.guid);
