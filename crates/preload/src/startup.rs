//! Reads the configuration, and starts the core and the tracer, once.
//!
//! Nothing else happens until the first event: there is no thread, no file and no output.

use crate::config::Config;
use crate::{clients, environment, exit, exports, library_names, log, runtime_flags};
use rocprof_client_tracer::{Export, Plugins, Standby, periods};
use rocprof_core::{Setup, Source, current_tid, is_kind_selected};
use rocprof_os::transparently;
use rocprof_record::Kind;
use rocprof_settings::{Job, LogLevel, Variables, vars};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

const SOURCES: &[&dyn Source] = &[
    &rocprof_source_hsa::Hsa,
    &rocprof_source_hip::Hip,
    &rocprof_source_rccl::Rccl,
    &rocprof_source_roctx::Marker,
    &rocprof_source_ompt::Ompt,
    &rocprof_source_mpi::Mpi,
    &rocprof_source_torch::PyTorch,
    &rocprof_stacks::Python,
];

const NOT_STARTED: u32 = 0;
const STARTED: u32 = u32::MAX;
/// Holds [`NOT_STARTED`], [`STARTED`], or the ID of the thread that is starting the library.
static STATE: AtomicU32 = AtomicU32::new(NOT_STARTED);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = construct;

extern "C" fn construct() {
    start();
    // A library that is initialized before this one may have begun our start, whose `dlopen` then
    // runs this constructor. Nothing is selected yet, so no source could attach.
    if STATE.load(Acquire) == STARTED {
        crate::libraries::announce_loaded();
    } else {
        crate::libraries::announce_loaded_later();
    }
}

/// Starts the library, unless its constructor or an earlier call has.
#[inline(always)]
pub(crate) fn ensure_started() {
    if STATE.load(Acquire) != STARTED {
        start();
    }
}

#[cold]
#[inline(never)]
fn start() {
    let this_thread = current_tid().0;
    loop {
        match STATE.compare_exchange(NOT_STARTED, this_thread, Acquire, Acquire) {
            Ok(_) => break,
            // The program's own allocator may call ROCTx from inside our start.
            Err(starter) if starter == STARTED || starter == this_thread => return,
            Err(_) => std::thread::yield_now(),
        }
    }
    transparently(start_library);
    STATE.store(STARTED, Release);
}

fn start_library() -> Option<()> {
    std::panic::set_hook(Box::new(|panic| {
        rocprof_os::warn(format_args!("tracing stops, after a fault of ours: {panic}"))
    }));
    let library = environment::library_path().filter(|_| !environment::is_privileged())?;
    exports::exit::find_next();
    rocprof_os::remember_stderr();
    library_names::claim();
    let variables = environment::snapshot();
    let (config, warnings) = Config::read(|name: &str| variables.raw(name));
    let launch = vars::LAUNCH_DIRECTORY.get(&variables);
    let has_tracer = launch.is_some() || environment::asks_for_tracer(library);
    let has_clients = rocprof_client_sdk::are_clients_expected();
    if has_tracer || has_clients {
        environment::warn_once_per_run(&warnings);
    }
    log::start(config.log_level);
    if config.intercepts_queues {
        rocprof_source_hsa::force_intercept_queues();
    }

    let (ring_bytes, when_full) = (config.ring_bytes, config.when_full);
    rocprof_core::install(Setup {
        ring_bytes,
        when_full,
        sources: SOURCES,
        open_store: rocprof_client_tracer::open_store,
    });
    if has_clients {
        expect_clients();
    }
    if let Some(directory) = &launch {
        runtime_flags::save_at_exit(directory.clone());
    }
    let job = (has_tracer && !config.ops.is_empty()).then(|| Job::find(&variables));
    if let Some(job) = job.filter(Job::is_traced) {
        start_tracer(config, job, library, launch);
    }
    Some(())
}

/// Makes sure that HSA and OpenMP will find this library as their tool, if they have yet to start.
pub(crate) fn expect_clients() {
    rocprof_source_ompt::come_first(exports::ompt::ompt_start_tool);
    if let Some(library) =
        environment::library_path().filter(|_| !rocprof_source_hsa::is_sure_to_find_us())
    {
        environment::offer_to_hsa(library);
    }
}

/// Starts the built-in tracer. `launch` is the launcher's directory, if there is a launcher, which
/// then makes the summary and the exports.
fn start_tracer(config: Config, job: Job, library: &Path, launch: Option<PathBuf>) {
    let (is_launched, is_preloaded) = (launch.is_some(), exports::exit::is_interposed());
    let standby = config.prepared_ops.as_ref().map(|prepared| {
        rocprof_client_sdk::expect_attaching();
        let plugins = Plugins {
            set_attached: rocprof_client_sdk::set_attached,
            have_caught_up: rocprof_client_sdk::has_attaching_caught_up,
        };
        Standby { control: Standby::of(&config.ops, prepared, &config.ranges), plugins }
    });
    let takes_range_name = config.kernel_filter.takes_range_name;
    let settings = rocprof_client_tracer::Settings {
        is_unfiltered: config.is_unfiltered(),
        collection: config.collection(),
        kinds: config.kinds,
        lineage: environment::lineage(&job, is_launched),
        has_launcher: is_launched,
        directory: launch.unwrap_or_else(|| environment::run_directory(config.directory, job)),
        retention: config.retention,
        max_bytes: config.max_bytes,
        slow_steps: config.slow_steps,
        standby,
        kernel_filter: config.kernel_filter,
        ranges: config.ranges,
        backlog_bytes: config.backlog_bytes,
        sees_immediate_exit: is_preloaded,
        export: if is_launched { Export::Never } else { config.export },
        starts_paused: config.starts_paused,
        expects_code: || {
            let [initialized, _] = rocprof_source_ompt::progress();
            let has_started = initialized != 0 || rocprof_source_ompt::has_libgomp_run();
            has_started && rocprof_core::is_kind_selected(Kind::Ompt)
        },
        nests_pauses: config.nests_pauses,
        kernel_names: config.kernel_names,
        prints_summary: config.log_level != LogLevel::Off && !is_launched,
        library: library.into(),
    };
    if settings.kinds.contains(&Kind::Scratch) {
        rocprof_source_hsa::tolerate_missing_scratch_events();
    }
    if let Some(context) = rocprof_client_tracer::start(settings, config.ops) {
        if config.stores_hip_arguments {
            rocprof_source_hip::store_arguments(context);
        }
        if config.stores_stacks {
            rocprof_stacks::enable(context, is_preloaded);
        }
        if takes_range_name {
            exports::roctx::let_marks_name_kernels();
        }
        if let Some(request) = config.counters {
            rocprof_client_tracer::count_for_tracer(context, request);
        }
        if let Some(schedule) = config.schedule {
            periods::set(schedule, context);
        }
    }
    if rocprof_source_hsa::is_wanted() {
        environment::offer_to_hsa(library);
        if !is_preloaded {
            clients::attach_tracer_at_next_call();
        }
    }
    if is_kind_selected(Kind::Ompt) {
        rocprof_source_ompt::come_first(exports::ompt::ompt_start_tool);
    }
    rocprof_os::keep_stacks_for_forks();
    exit::register();
}
