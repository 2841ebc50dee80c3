//! The table of settings: every variable that we read, with its parser, default and help.
//!
//! To add a setting, declare it here, read its constant where it is needed, and give it a row in
//! `docs/configuration.md`. To give it a flag, pass the constant to the launcher's `Flag`.
//!
//! Variables that belong to other programs, such as `LD_PRELOAD` or MPI's, are not settings.

use crate::keywords::*;
use crate::setting::settings;
use crate::{Amount, Numbers, Schedule, parse};
use regex_lite::Regex;
use rocprof_record::Kind;
use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;
use wildmatch::WildMatch;

/// What the names of our own variables and of rocprofv3's begin with.
pub const PREFIX: &str = "ROCPROF_";

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

settings! {
    // What to trace.
    Library {
        TRACE = "ROCPROF_TRACE": Vec<Kind> = parse::kinds,
            help "Trace these kinds, such as kernel,marker, or all";
        INCLUDE = "ROCPROF_INCLUDE": Vec<WildMatch> = parse::operations,
            help "Trace only these operations of their kinds";
        EXCLUDE = "ROCPROF_EXCLUDE": Vec<WildMatch> = parse::operations,
            help "Do not trace these operations";
        RANGE = "ROCPROF_RANGE": String = parse::text,
            help "Record only the work under the ranges of these names, with wildcards and ; between them";
        HIP_ARGUMENTS = "ROCPROF_HIP_ARGUMENTS": bool = parse::switch, default "1",
            help "Store the arguments of HIP calls";
        STACKS = "ROCPROF_STACKS": bool = parse::switch, default "1",
            help "Store the call stack of each launch, copy, allocation, wait and collective";
        INTERCEPT_QUEUES = "ROCPROF_INTERCEPT_QUEUES": bool = parse::switch, default "0",
            help "Trace kernels through ROCr's intercept queues";
        START_PAUSED = "ROCPROF_START_PAUSED": bool = parse::switch, default "0",
            help "Record nothing until roctxProfilerResume(0) or roctracer_start()";
        STANDBY = "ROCPROF_STANDBY": bool = parse::switch, default "0",
            help "Record nothing until rocprof-rs start asks for a capture";
        TOOL_LIBRARIES = "ROCP_TOOL_LIBRARIES": OsString = parse::verbatim,
            help "Load these plugins, with colons between them";
    }

    // rocprofv3's tracing switches. They have no default, since off differs from unset.
    Library {
        KERNEL_TRACE = "ROCPROF_KERNEL_TRACE": bool = parse::switch,
            help "Trace kernels";
        MEMORY_COPY_TRACE = "ROCPROF_MEMORY_COPY_TRACE": bool = parse::switch,
            help "Trace copies";
        MEMORY_ALLOCATION_TRACE = "ROCPROF_MEMORY_ALLOCATION_TRACE": bool = parse::switch,
            help "Trace allocations and frees";
        SCRATCH_MEMORY_TRACE = "ROCPROF_SCRATCH_MEMORY_TRACE": bool = parse::switch,
            help "Trace the scratch memory that queues get";
        MARKER_API_TRACE = "ROCPROF_MARKER_API_TRACE": bool = parse::switch,
            help "Trace ROCTx ranges and marks";
        OMPT_TRACE = "ROCPROF_OMPT_TRACE": bool = parse::switch,
            help "Trace OpenMP";
        OMPT_TRACE_OPERATIONS = "ROCPROF_OMPT_TRACE_OPERATIONS": Vec<OpenMpGroup> = parse::keywords,
            default "all",
            help "Trace only these groups of OpenMP operations";
        HIP_RUNTIME_API_TRACE = "ROCPROF_HIP_RUNTIME_API_TRACE": bool = parse::switch,
            help "Trace the program's own HIP calls";
        HIP_COMPILER_API_TRACE = "ROCPROF_HIP_COMPILER_API_TRACE": bool = parse::switch,
            help "Trace the HIP calls that the compiler adds";
        HIP_GRAPH_TRACE = "ROCPROF_HIP_GRAPH_TRACE": bool = parse::switch,
            help "Trace the launches of HIP graphs";
        RCCL_API_TRACE = "ROCPROF_RCCL_API_TRACE": bool = parse::switch,
            help "Trace RCCL calls";
        HSA_CORE_API_TRACE = "ROCPROF_HSA_CORE_API_TRACE": bool = parse::switch,
            help "Trace the calls of HSA's core API";
        HSA_AMD_EXT_API_TRACE = "ROCPROF_HSA_AMD_EXT_API_TRACE": bool = parse::switch,
            help "Trace the calls of AMD's extension to HSA";
        HSA_IMAGE_EXT_API_TRACE = "ROCPROF_HSA_IMAGE_EXT_API_TRACE": bool = parse::switch,
            help "Trace the calls of HSA's image extension";
        HSA_FINALIZER_EXT_API_TRACE = "ROCPROF_HSA_FINALIZER_EXT_API_TRACE": bool = parse::switch,
            help "Trace the calls of HSA's finalizer extension";
    }

    // Filters.
    Library {
        KERNEL_INCLUDE_REGEX = "ROCPROF_KERNEL_FILTER_INCLUDE_REGEX": Regex = parse::from_str,
            help "Trace only the kernels whose name matches";
        KERNEL_EXCLUDE_REGEX = "ROCPROF_KERNEL_FILTER_EXCLUDE_REGEX": Regex = parse::from_str,
            help "Do not trace the kernels whose name matches";
        KERNEL_ITERATIONS = "ROCPROF_KERNEL_FILTER_RANGE": Numbers = parse::from_str,
            help "Trace only these launches of each kernel, counted from 1";
        COLLECTION_PERIOD = "ROCPROF_COLLECTION_PERIOD": Schedule = parse::from_str,
            help "Record only in these periods, each DELAY:LENGTH:REPEATS in nanoseconds";
        SELECTED_REGIONS = "ROCPROF_SELECTED_REGIONS": bool = parse::switch, default "0",
            help "Record nothing until roctxProfilerResume(0)";
        NESTED_PAUSES = "ROCPROF_SELECTED_REGIONS_REF_COUNT": bool = parse::switch, default "0",
            help "Let pairs of roctxProfilerResume(0) and roctxProfilerPause(0) nest";
        MPI_RANKS = "ROCPROF_MPI_RANKS": Numbers = parse::from_str,
            help "Trace only these ranks, such as 0-3,8";
        MPI_RANK_VAR = "ROCPROF_MPI_RANK_VAR": String = parse::text,
            help "Read the rank from the variable of this name";
        MPI_SIZE_VAR = "ROCPROF_MPI_SIZE_VAR": String = parse::text,
            help "Read the number of ranks from the variable of this name";
    }

    // Memory and storage.
    Library {
        MAX_SIZE = "ROCPROF_MAX_SIZE": u64 =
            |value| parse::size(value, 64 * KIB..=u64::MAX, "64K or more"), default "4G",
            help "Limit each process's trace file to this size";
        KEEP_LAST = "ROCPROF_KEEP_LAST": Amount = parse::amount,
            help "Keep only the last records, such as 64M or 30s of them";
        TOTALS_ONLY = "ROCPROF_TOTALS_ONLY": bool = parse::switch, default "0",
            help "Keep only the totals of the records, for the run and for each step";
        SNAPSHOT_ON_SLOW_STEP = "ROCPROF_SNAPSHOT_ON_SLOW_STEP": f64 = parse::factor,
            help "Take a snapshot when a step takes this many times as long as the median";
        SNAPSHOT_LIMIT = "ROCPROF_SNAPSHOT_LIMIT": NonZero<u32> = parse::positive, default "3",
            help "Let each process take at most this many snapshots of slow steps";
        // Half of the smallest ring must hold the longest text.
        RING_SIZE = "ROCPROF_RING_SIZE": u64 =
            |value| parse::size(value, 64 * KIB..=GIB, "64K to 1G"), default "256K",
            help "Let a busy thread's ring grow to this size";
        RING_POLICY = "ROCPROF_RING_POLICY": RingPolicy = parse::keyword, default "lossless",
            help "Choose whether a thread with a full ring waits or drops records";
        BACKLOG_SIZE = "ROCPROF_BACKLOG_SIZE": u64 =
            |value| parse::size(value, MIB..=u64::MAX, "1M or more"), default "64M",
            help "Hold at most this much in memory while storage is slow";
    }

    // Output. The library reads some of these only to decide whether to run the command at exit.
    Library {
        OUTPUT_PATH = "ROCPROF_OUTPUT_PATH": PathBuf = parse::verbatim,
            help "Put all files in this directory";
        OUTPUT_FILE_NAME = "ROCPROF_OUTPUT_FILE_NAME": OsString = parse::verbatim,
            default "%hostname%/%pid%",
            help "Begin the names of exported files with this, such as run_%rank%";
        OUTPUT_FORMAT = "ROCPROF_OUTPUT_FORMAT": Vec<Format> = parse::formats,
            help "Export these formats: pftrace, csv, json, rocpd, parquet, chrome and others, or none";
        OUTPUT_CONFIG = "ROCPROF_OUTPUT_CONFIG_FILE": bool = parse::switch, default "0",
            help "Write the settings and the command to NAME_config.json";
        STATS = "ROCPROF_STATS": bool = parse::switch, default "0",
            help "Write the CSV files, with statistics, if no format is named";
        TIME_FORMAT = "ROCPROF_TIME_FORMAT": OsString = parse::verbatim, default "%F_%H.%M",
            help "Write %launch_time% in this strftime format";
        DATE_FORMAT = "ROCPROF_DATE_FORMAT": OsString = parse::verbatim, default "%F",
            help "Write %launch_date% in this strftime format";
        KERNEL_NAMES = "ROCPROF_KERNEL_NAMES": KernelNames = parse::keyword, default "full",
            help "Name kernels in this style";
        DEMANGLE_KERNELS = "ROCPROF_DEMANGLE_KERNELS": bool = parse::switch, default "1",
            help "Demangle the names of kernels";
        TRUNCATE_KERNELS = "ROCPROF_TRUNCATE_KERNELS": bool = parse::switch, default "0",
            help "Name kernels by their bare function names";
        KERNEL_RENAME = "ROCPROF_KERNEL_RENAME": bool = parse::switch, default "0",
            help "Name a kernel after the range or the mark under which it was launched";
        LOG = "ROCPROF_LOG": LogLevel = parse::keyword, default "warn",
            help "Choose how much is printed on stderr";
    }
    Command {
        STRICT = "ROCPROF_STRICT": bool = parse::switch, default "0",
            help "Fail if anything that was asked for is missing or dropped";
        SAMPLE_HZ = "ROCPROF_SAMPLE_HZ": u32 = parse::sample_rate,
            help "Sample each thread's stack this often for each second that it runs";
        PRELOAD = "ROCPROF_PRELOAD": OsString = parse::verbatim,
            help "Preload these libraries first";
        MINIMUM_OUTPUT_BYTES = "ROCPROF_MINIMUM_OUTPUT_BYTES": u64 = parse::bytes, default "1",
            help "Export no process that has fewer bytes of records";
        AGENT_INDEX = "ROCPROF_AGENT_INDEX": AgentIndex = parse::keyword, default "relative",
            help "Choose how CSV files number agents; type-relative gives GPU 0 in place of Agent 4";
        GROUP_BY_QUEUE = "ROCPROF_GROUP_BY_QUEUE": bool = parse::switch, default "0",
            help "Give the timeline a track for each queue, and not for each stream";
        SUMMARY = "ROCPROF_STATS_SUMMARY": bool = parse::switch,
            help "Print rocprofv3's table in place of our summary; if off, print neither";
        SUMMARY_PER_DOMAIN = "ROCPROF_STATS_SUMMARY_PER_DOMAIN": bool = parse::switch, default "0",
            help "Print rocprofv3's table for each domain";
        SUMMARY_GROUPS = "ROCPROF_STATS_SUMMARY_GROUPS": Vec<Regex> = parse::patterns,
            help "Print rocprofv3's table for the domains that each pattern matches";
        SUMMARY_UNITS = "ROCPROF_STATS_SUMMARY_UNITS": TimeUnit = parse::keyword, default "nsec",
            help "Give the times of rocprofv3's tables in this unit";
        SUMMARY_OUTPUT = "ROCPROF_STATS_SUMMARY_OUTPUT": OsString = parse::verbatim,
            default "stderr",
            help "Print the summary to stderr, to stdout, or to a file of this name";
    }

    // Hardware counters. The grammar of a list of counters is in `rocprof-counters`, and so is the
    // reader of the configuration files, which may set most of these too.
    Library {
        COUNTERS = "ROCPROF_COUNTERS": String = parse::text,
            help "Collect these hardware counters for each kernel";
        COUNTER_GROUPS = "ROCPROF_COUNTER_GROUPS": String = parse::text,
            help "Rotate these lists of counters over all of a GPU's dispatches";
        COUNTER_INTERVAL = "ROCPROF_COUNTER_GROUPS_INTERVAL": NonZero<u64> = parse::positive,
            default "1",
            help "Rotate to the next pass after this many dispatches";
        COUNTER_COLLECTION = "ROCPROF_COUNTER_COLLECTION": bool = parse::switch, default "1",
            help "Collect the counters that are listed";
        COUNTER_PASS = "ROCPROF_COUNTER_PASS": NonZero<u32> = parse::positive,
            help "Count only this pass, from 1";
        COUNTER_DISPATCHES = "ROCPROF_COUNTER_DISPATCHES": Numbers = parse::from_str,
            help "Count only the dispatches with these IDs, such as 10-20,30";
        COUNTER_TIMEOUT = "ROCPROF_COUNTER_PATIENCE": Duration = parse::seconds, default "10",
            help "Let a counted kernel keep others waiting for at most this many seconds";
        COUNTER_CONFIG_FILE = "ROCPROF_COUNTER_CONFIG_FILE": OsString = parse::verbatim,
            help "Read the counters' settings from these files of KEY = value lines";
        EXTRA_COUNTERS = "ROCPROF_EXTRA_COUNTERS": PathBuf = parse::verbatim,
            help "Add the definitions of a counter_defs.yaml or a metrics.xml";
        EXTRA_COUNTERS_CONTENTS = "ROCPROF_EXTRA_COUNTERS_CONTENTS": OsString = parse::verbatim,
            help "Add the definitions in this YAML text";
        METRICS = "ROCP_METRICS": PathBuf = parse::verbatim,
            help "Add the definitions of legacy rocprof's metrics.xml";
        METRICS_DIRECTORY = "ROCPROFILER_METRICS_PATH": PathBuf = parse::verbatim,
            help "Use the config.yaml or counter_defs.yaml in this directory in place of ROCm's";
        OMNITRACE_EVENTS = "OMNITRACE_ROCM_EVENTS": String = parse::text,
            help "Collect these counters, and export omnitrace's files";
        OMNITRACE_COLLECTION = "OMNITRACE_USE_ROCPROFILER": bool = parse::switch, default "1",
            help "Collect the counters of omnitrace's list";
        OMNITRACE_CONFIG_FILE = "OMNITRACE_CONFIG_FILE": OsString = parse::verbatim,
            help "Read the counters' settings from these omnitrace files";
        ROCPROFSYS_EVENTS = "ROCPROFSYS_ROCM_EVENTS": String = parse::text,
            help "Collect these counters, and export omnitrace's files";
        ROCPROFSYS_COLLECTION = "ROCPROFSYS_USE_ROCPROFILER": bool = parse::switch, default "1",
            help "Collect the counters of rocprof-sys's list";
        ROCPROFSYS_CONFIG_FILE = "ROCPROFSYS_CONFIG_FILE": OsString = parse::verbatim,
            help "Read the counters' settings from these rocprof-sys files";
    }
    Command {
        COUNTER_MODE = "ROCPROF_COUNTER_MODE": CounterMode = parse::keyword,
            help "If the counters need several passes, rerun the program or rotate over each kernel's dispatches";
    }

    Internal {
        LAUNCH_DIRECTORY = "ROCPROF_RS_LAUNCH_DIRECTORY": PathBuf = parse::verbatim,
            help "Store the traces here, and leave the summary and the exports to the launcher";
        LINEAGE = "ROCPROF_RS_LINEAGE": crate::Lineage = parse::from_str,
            help "The processes above this one at which its run and its rank began";
        COUNTER_RUN = "ROCPROF_RS_COUNTER_RUN": NonZero<u32> = parse::positive,
            help "The number of this run among all the passes of all the launcher's jobs";
        COUNTER_PASSES = "ROCPROF_RS_COUNTER_PASSES": NonZero<usize> = parse::positive,
            help "The number of passes that the launcher will run";
        LITERAL_PATH = "ROCPROF_RS_LITERAL_PATH": PathBuf = parse::verbatim,
            help "The leading part of the output path that only looks as if it had placeholders";
        WARNED = "ROCPROF_RS_COMPLAINED": String = parse::text,
            help "A hash of the warnings that an earlier process of this run has printed";
    }
}

/// Lists rocprofv3's variables that turn on a feature that we lack.
pub const UNSUPPORTED: [&str; 14] = [
    "ROCPROF_ROCDECODE_API_TRACE",
    "ROCPROF_ROCJPEG_API_TRACE",
    "ROCPROF_ROCSHMEM_API_TRACE",
    "ROCPROF_HIPFILE_API_TRACE",
    "ROCPROF_HIP_EVENT_TRACE",
    "ROCPROF_KFD_PAGE_MIGRATION_TRACE",
    "ROCPROF_KFD_PAGE_MAPPING_TRACE",
    "ROCPROF_KFD_QUEUE_TRACE",
    "ROCPROF_KFD_DROPPED_EVENTS_TRACE",
    "ROCPROF_PC_SAMPLING_METHOD",
    "ROCPROF_ADVANCED_THREAD_TRACE",
    "ROCPROF_SPM_COUNTER_COLLECTION",
    "ROCPROF_KERNEL_REPLAY",
    "ROCPROF_BENCHMARK_MODE",
];
