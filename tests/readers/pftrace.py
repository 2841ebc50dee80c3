"""pftrace.py FILE: prints the tracks, slices and counters of a Perfetto trace, as JSON.

Perfetto's own bindings decode it, which shows what the file says. Its trace processor must then
find the same slices, arrows and counters, and no fault.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent
from trace_processor import query

Row = dict[str, Any]
# By table and number.
Interned = dict[tuple[str, int], Any]


def describe_track(track: Any) -> Row:
    if track.HasField("process"):
        return {"type": "process", "name": track.process.process_name, "pid": track.process.pid}
    if track.HasField("thread"):
        thread = track.thread
        return {"type": "thread", "name": thread.thread_name, "pid": thread.pid, "tid": thread.tid}
    kind = "counter" if track.HasField("counter") else "lane"
    return {"type": kind, "name": track.name, "parent": track.parent_uuid}


def describe_stack(iid: int, interned: Interned) -> list[Row]:
    def describe(frame: Any) -> Row:
        (path,) = interned["mappings", frame.mapping_id].path_string_ids
        return {
            "function": interned["function_names", frame.function_name_id],
            "binary": interned["mapping_paths", path],
            "file": interned["source_paths", frame.source_path_iid] if frame.line_number else None,
            "line": frame.line_number,
        }

    return [describe(interned["frames", frame]) for frame in interned["callstacks", iid].frame_ids]


def describe_event(event: Any, interned: Interned) -> Row:
    def argument(annotation: Any) -> Any:
        field = annotation.WhichOneof("value")
        value = getattr(annotation, field)
        if field == "string_value_iid":
            return interned["debug_annotation_string_values", value]
        return hex(value) if field == "pointer_value" else value

    return {
        "kind": interned["event_categories", event.category_iids[0]],
        "name": interned["event_names", event.name_iid] if event.name_iid else event.name,
        "args": {
            interned["debug_annotation_names", annotation.name_iid]: argument(annotation)
            for annotation in event.debug_annotations
        },
        "flows": list(event.flow_ids),
        "stack": describe_stack(event.callstack_iid, interned) if event.callstack_iid else None,
    }


def describe_sample(packet: Any, interned: Interned, threads: dict[int, str]) -> Row:
    sample = packet.perf_sample
    names = [frame["function"] for frame in describe_stack(sample.callstack_iid, interned)]
    caller, function = [None, None, *names][-2:]
    row = {"start": packet.timestamp, "tid": sample.tid, "thread": threads[sample.tid]}
    return row | {"function": function, "caller": caller}


def decode(trace: Any) -> tuple[dict[int, Row], list[tuple[int, Row]], list[Row]]:
    tracks: dict[int, Row] = {}
    sequences: dict[int, Interned] = {}
    threads: dict[int, str] = {}
    events, samples = [], []
    for packet in trace.packet:
        assert not UnknownFieldSet(packet) and not UnknownFieldSet(packet.track_event)
        if packet.sequence_flags & TracePacket.SEQ_INCREMENTAL_STATE_CLEARED:
            sequences[packet.trusted_packet_sequence_id] = {}
        interned = sequences[packet.trusted_packet_sequence_id]
        for table, entries in packet.interned_data.ListFields():
            for entry in entries:
                assert not UnknownFieldSet(entry)
                text = entry.str.decode() if hasattr(entry, "str") else None
                interned[table.name, entry.iid] = (
                    getattr(entry, "name", entry) if text is None else text
                )
        if packet.HasField("track_descriptor"):
            assert packet.track_descriptor.uuid not in tracks
            track = tracks[packet.track_descriptor.uuid] = describe_track(packet.track_descriptor)
            if track["type"] == "thread":
                threads[track["tid"]] = track["name"]
            elif "parent" in track and tracks[track["parent"]]["type"] == "thread":
                track["thread"] = tracks[track["parent"]]["name"]
        if packet.HasField("perf_sample"):
            samples.append(describe_sample(packet, interned, threads))
        if packet.HasField("track_event"):
            event = packet.track_event
            row = {"track": tracks[event.track_uuid], "uuid": event.track_uuid}
            if event.type == TrackEvent.TYPE_COUNTER:
                row["value"] = event.double_counter_value
            elif event.type != TrackEvent.TYPE_SLICE_END:
                row |= describe_event(event, interned)
            events.append((event.type, row | {"start": packet.timestamp}))
    return tracks, events, samples


def link_flows(slices: list[Row]) -> None:
    """Gives each slice at which an arrow ends the index of the slice from which it comes."""
    latest: dict[int, int] = {}
    for index, row in enumerate(slices):
        for flow in row.pop("flows"):
            if flow in latest:
                row["arrow_from"] = latest[flow]
            latest[flow] = index


def assert_processor_agrees(
    trace: bytes, slices: list[Row], counters: list[Row], samples: list[Row]
) -> None:
    statements = [
        "SELECT name, value FROM stats WHERE severity != 'info' AND value > 0",
        """SELECT ts, ts + dur AS until, depth, category, coalesce(name, '') AS name,
            (SELECT count(*) FROM args WHERE args.arg_set_id = slice.arg_set_id
                AND key GLOB 'debug.*') AS arguments FROM slice""",
        """SELECT source.ts AS launched, target.ts AS began FROM flow
            JOIN slice source ON source.id = slice_out JOIN slice target ON target.id = slice_in""",
        """SELECT ts, name, value FROM counter JOIN counter_track track ON track.id = track_id
            WHERE track.id NOT IN (SELECT id FROM perf_counter_track)""",
        """SELECT ts, tid, frame.name AS function FROM perf_sample JOIN thread USING (utid)
            LEFT JOIN stack_profile_callsite site ON site.id = callsite_id
            LEFT JOIN stack_profile_frame frame ON frame.id = frame_id""",
    ]
    # This build of the processor is older than the stacks of slices, and counts each as unknown.
    with_stacks = sum(bool(row["stack"]) for row in slices)
    expected: list[list[tuple[Any, ...]]] = [
        [("unknown_extension_fields", with_stacks)] if with_stacks else [],
        [(s["start"], s["end"], s["depth"], s["kind"], s["name"], len(s["args"])) for s in slices],
        [(slices[s["arrow_from"]]["start"], s["start"]) for s in slices if "arrow_from" in s],
        [(row["start"], row["track"]["name"], row["value"]) for row in counters],
        [(row["start"], row["tid"], row["function"]) for row in samples],
    ]
    for found, wanted in zip(query(trace, statements), expected, strict=True):
        extra, missing = Counter(found) - Counter(wanted), Counter(wanted) - Counter(found)
        assert not extra and not missing, (extra.most_common(3), missing.most_common(3))


def main() -> None:
    trace = Path(sys.argv[1]).read_bytes()
    tracks, events, samples = decode(Trace.FromString(trace))
    slices, counters = [], []
    stacks: dict[int, list[Row]] = defaultdict(list)
    for kind, row in sorted(events, key=lambda event: event[1]["start"]):
        stack = stacks[row["uuid"]]
        if kind == TrackEvent.TYPE_COUNTER:
            counters.append(row)
        elif kind == TrackEvent.TYPE_SLICE_END:
            stack.pop()["end"] = row["start"]
        else:
            slices.append(row | {"end": row["start"], "depth": len(stack)})
            if kind == TrackEvent.TYPE_SLICE_BEGIN:
                stack.append(slices[-1])
    assert not any(stacks.values()), "a slice does not end"
    link_flows(slices)
    assert_processor_agrees(trace, slices, counters, samples)
    found = {"slices": slices, "counters": counters, "samples": samples}
    json.dump({"tracks": list(tracks.values())} | found, sys.stdout)


if __name__ == "__main__":
    main()
