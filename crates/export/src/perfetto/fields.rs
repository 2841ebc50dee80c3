//! The numbers of the fields of `perfetto_trace.proto` that we use.

pub(super) const TRACE_PACKET: u32 = 1;

pub(super) mod packet {
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK_DESCRIPTOR: u32 = 60;
    pub const PERF_SAMPLE: u32 = 66;

    pub const STATE_CLEARED: u64 = 1;
    pub const NEEDS_STATE: u64 = 2;
}

pub(super) mod event {
    pub const CATEGORY_IIDS: u32 = 3;
    pub const ANNOTATIONS: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const DOUBLE_COUNTER_VALUE: u32 = 44;
    pub const FLOW_IDS: u32 = 47;
    pub const CALLSTACK_IID: u32 = 56;

    pub const SLICE_BEGIN: u64 = 1;
    pub const SLICE_END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}

pub(super) mod annotation {
    pub const NAME_IID: u32 = 1;
    pub const BOOL: u32 = 2;
    pub const UINT: u32 = 3;
    pub const INT: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const POINTER: u32 = 7;
    pub const STRING_IID: u32 = 17;
}

pub(super) mod interned {
    pub const CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const FUNCTION_NAMES: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const CALLSTACKS: u32 = 7;
    pub const MAPPING_PATHS: u32 = 17;
    pub const SOURCE_PATHS: u32 = 18;
    pub const MAPPINGS: u32 = 19;
    pub const ANNOTATION_STRINGS: u32 = 29;

    pub const IID: u32 = 1;
    pub const TEXT: u32 = 2;
}

pub(super) mod callstack {
    pub const FRAME_IDS: u32 = 2;

    /// In a frame.
    pub const FUNCTION_NAME_ID: u32 = 2;
    pub const MAPPING_ID: u32 = 3;
    pub const RELATIVE_ADDRESS: u32 = 4;
    pub const SOURCE_PATH_ID: u32 = 5;
    pub const LINE: u32 = 6;
    /// In a mapping.
    pub const PATH_IDS: u32 = 7;
}

pub(super) mod sample {
    pub const PID: u32 = 2;
    pub const TID: u32 = 3;
    pub const CALLSTACK_IID: u32 = 4;
    pub const COUNT: u32 = 6;

    /// In the defaults of packets.
    pub const DEFAULTS: u32 = 12;
    /// In the defaults of samples.
    pub const TIMEBASE: u32 = 1;
    /// In the timebase.
    pub const PERIOD: u32 = 1;
    pub const COUNTER: u32 = 4;

    pub const TASK_CLOCK: u64 = 3;
}

pub(super) mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT_UUID: u32 = 5;
    pub const COUNTER: u32 = 8;

    /// In a process's descriptor, and in a thread's.
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;
    pub const PROCESS_LABELS: u32 = 8;
    /// In a counter's.
    pub const UNIT_NAME: u32 = 6;
}
