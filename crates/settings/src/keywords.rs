//! The enums whose values a user chooses by a word, in a variable or in a flag.

use std::path::{Path, PathBuf};

/// An enum with one word for each of its values.
pub trait Keyword: Copy + PartialEq + Send + Sync + 'static {
    /// Lists the values, in the order in which messages name them.
    const ALL: &'static [Self];

    /// Returns the word, in lower case.
    fn name(self) -> &'static str;

    /// Returns one line for `--help`.
    fn help(self) -> &'static str;

    /// Returns the value that a word names, in any letter case.
    fn named(word: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|value| value.name().eq_ignore_ascii_case(word))
    }
}

macro_rules! keywords {
    ($($(#[$doc:meta])* $type:ident { $($value:ident = $name:literal, $help:literal;)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type {
            $(#[doc = $help] $value,)*
        }

        impl Keyword for $type {
            const ALL: &'static [Self] = &[$(Self::$value),*];

            fn name(self) -> &'static str {
                match self { $(Self::$value => $name,)* }
            }

            fn help(self) -> &'static str {
                match self { $(Self::$value => $help,)* }
            }
        }
    )*};
}

keywords! {
    /// A format to which a trace can be exported.
    Format {
        Pftrace = "pftrace", "Perfetto's own, for ui.perfetto.dev";
        Csv = "csv", "rocprofv3's CSV files, with statistics";
        Json = "json", "rocprofv3's JSON";
        Rocpd = "rocpd", "rocprofv3's SQLite database";
        Parquet = "parquet", "One table of all events, for DuckDB, pandas and Polars";
        Rocprof = "rocprof", "Legacy rocprof's results.csv, results.json and statistics";
        Chrome = "chrome", "Chrome trace JSON, for chrome://tracing";
        Folded = "folded", "Folded stacks with their times, for flame graph tools";
        Counters = "counters", "One CSV table with a row for each counted dispatch and a column for each hardware counter";
        Omnitrace = "omnitrace", "omnitrace's text files, one for each GPU and hardware counter";
    }

    /// How summaries, exports and the kernel filters name a kernel.
    KernelNames {
        Full = "full", "Demangled, with scope, template arguments and parameters";
        Truncated = "truncated", "The bare name of the function";
        Mangled = "mangled", "The symbol";
    }

    /// What a thread does when its ring is full.
    RingPolicy {
        Lossless = "lossless", "Wait until the ring has room";
        Drop = "drop", "Drop the record, and count it";
    }

    /// How much is printed on stderr. Warnings always are.
    LogLevel {
        Off = "off", "No summary";
        Error = "error", "The same as warn";
        Warn = "warn", "The summary and warnings";
        Info = "info", "Diagnostics too";
        Debug = "debug", "Detailed diagnostics too";
    }

    /// One of rocprofv3's groups of OpenMP operations.
    OpenMpGroup {
        All = "all", "Every operation";
        Thread = "thread", "The start and end of threads";
        Parallel = "parallel", "Parallel regions and worksharing";
        Task = "task", "Tasks and their dependences";
        Sync = "sync", "Barriers, flushes and cancellations";
        Mutex = "mutex", "Locks and critical sections";
        Target = "target", "Target regions and their data";
        Device = "device", "The set-up of offload devices";
        Error = "error", "Error directives";
    }

    /// What the launcher does when the counters do not fit in one pass.
    CounterMode {
        Rerun = "rerun", "Run the program once for each pass";
        Rotate = "rotate", "Run it once, and count the next pass on each dispatch of a kernel";
    }

    /// The unit of the times in rocprofv3's summary tables.
    TimeUnit {
        Nanoseconds = "nsec", "Nanoseconds";
        Microseconds = "usec", "Microseconds";
        Milliseconds = "msec", "Milliseconds";
        Seconds = "sec", "Seconds";
    }

    /// How rocprofv3's CSV files number the agents.
    AgentIndex {
        Absolute = "absolute", "By the driver's node number";
        Relative = "relative", "The same as absolute";
        TypeRelative = "type-relative", "Among the agents of the same type, as in GPU 0";
    }
}

impl Format {
    /// Returns what the name of the format's main file ends in.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Pftrace => "_results.pftrace",
            Self::Chrome => "_results.chrome.json",
            Self::Json => "_results.json",
            Self::Csv => "",
            Self::Rocpd => "_results.db",
            Self::Parquet => "_results.parquet",
            Self::Rocprof => ".csv",
            Self::Folded => "_stacks.folded",
            Self::Counters => "_counters.csv",
            Self::Omnitrace => "_rocprof",
        }
    }

    /// Returns the path to export to, for the prefix `DIR/NAME` of rocprofv3's `-d DIR -o NAME`.
    pub fn path_for(self, prefix: &Path) -> PathBuf {
        let mut path = prefix.as_os_str().to_owned();
        path.push(self.suffix());
        path.into()
    }

    /// Returns whether the format holds nothing but hardware counters.
    pub fn needs_counters(self) -> bool {
        matches!(self, Self::Counters | Self::Omnitrace)
    }
}

impl TimeUnit {
    /// Returns the length of the unit in nanoseconds.
    pub fn nanos(self) -> f64 {
        match self {
            Self::Nanoseconds => 1.0,
            Self::Microseconds => 1e3,
            Self::Milliseconds => 1e6,
            Self::Seconds => 1e9,
        }
    }
}
