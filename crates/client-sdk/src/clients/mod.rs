//! Manages a client's life: it is found, configured, initialized and finalized, once each.

mod attach;
mod discovery;
mod end;
pub(crate) mod notifications;

pub use attach::{expect_attaching, has_attaching_caught_up, set_attached};
pub use discovery::are_clients_expected;

use crate::contexts::Context;
use crate::known_ids::KnownIds;
use crate::services::runtimes::notify_of_runtimes;
use crate::status::{Result, Status, require, run_exported, write_output};
use discovery::Configure;
use rocprof_os::List;
use rocprof_os::ReentrantLock;
use rocprof_sdk_sys::*;
use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64};

pub(crate) const VERSION: &CStr = match CStr::from_bytes_with_nul(ROCPROFILER_VERSION_STRING) {
    Ok(version) => version,
    Err(_) => panic!("it is a C string"),
};
const FIRST_HANDLE: u32 = 0x10;

static CLIENTS: List<Client> = List::new();
static STARTING: ReentrantLock = ReentrantLock::new();
/// The client whose `configure` or `initialize` is running, or null.
static CURRENT: AtomicPtr<Client> = AtomicPtr::new(std::ptr::null_mut());
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Stage {
    Configured,
    /// Its initializer has been called.
    Running,
    Finalizing,
    Finalized,
}

pub(crate) struct Client {
    pub(crate) core: rocprof_core::Client,
    configure: Configure,
    /// The client writes its name here.
    id: UnsafeCell<rocprofiler_client_id_t>,
    handle: u32,
    tool: OnceLock<rocprofiler_tool_configure_result_t>,
    /// What its `rocprofiler_configure_attach` has returned, if the process is on standby.
    attach_functions: OnceLock<rocprofiler_tool_configure_attach_result_t>,
    /// This is set once such a client has been initialized.
    attachment: OnceLock<attach::Attachment>,
    /// Whether its `rocprofiler_configure` has returned null.
    pub(crate) has_declined: AtomicBool,
    stage: AtomicU8,
    finalizing_thread: AtomicU32,
    /// Whether it may get no more calls other than that of its finalizer.
    is_closed_to_calls: AtomicBool,
    /// Whether it has made any call that configures something.
    has_called_us: AtomicBool,
    /// Its index in the array of user data that each OpenMP object has.
    pub(crate) ompt_cell: OnceLock<Option<usize>>,
    /// The sum of the drop counts that its buffers' callbacks were last given.
    pub(crate) drops_reported: AtomicU64,
}

// SAFETY: the pointers are the client's own, and are only given back to it.
unsafe impl Sync for Client {}

impl Client {
    pub(crate) fn is(&self, stage: Stage) -> bool {
        self.stage.load(SeqCst) == stage as u8
    }

    /// Returns the kinds and operations that the client's code can be given unasked.
    pub(crate) fn known_ids(&self) -> KnownIds {
        KnownIds::of_code_at(self.configure as usize)
    }

    fn advance(&self, from: Stage, to: Stage) -> bool {
        self.stage.compare_exchange(from as u8, to as u8, SeqCst, SeqCst).is_ok()
    }

    /// Fails if the client's finalizer has returned, after which its handles are invalid.
    pub(crate) fn require_alive(&self) -> Result {
        require(!self.is(Stage::Finalized), ROCPROFILER_STATUS_ERROR_FINALIZED)
    }

    pub(crate) fn name(&self) -> String {
        // SAFETY: the client has set it to a C string, or left it null.
        let name = unsafe { (*self.id.get()).name.as_ref().map(|name| CStr::from_ptr(name)) };
        name.unwrap_or(c"with no name").to_string_lossy().into_owned()
    }

    fn as_current<R>(&'static self, work: impl FnOnce() -> R) -> R {
        let outer = CURRENT.swap(std::ptr::from_ref(self).cast_mut(), SeqCst);
        let result = work();
        CURRENT.store(outer, SeqCst);
        result
    }

    fn configure((configure, configure_attach): (Configure, Option<usize>)) -> &'static Self {
        let earlier = CLIENTS.iter().count() as u32;
        // A client that needs the counters, as Tracy does, declines unless it comes first.
        let priority = earlier + u32::from(rocprof_source_hsa::counting::is_tracer_counting());
        let handle = FIRST_HANDLE + earlier;
        let size = size_of::<rocprofiler_client_id_t>();
        let client = CLIENTS.push(Self {
            core: rocprof_core::Client::default(),
            configure,
            id: UnsafeCell::new(rocprofiler_client_id_t { size, name: std::ptr::null(), handle }),
            handle,
            tool: OnceLock::new(),
            attach_functions: OnceLock::new(),
            attachment: OnceLock::new(),
            has_declined: AtomicBool::new(false),
            stage: AtomicU8::new(Stage::Configured as u8),
            finalizing_thread: AtomicU32::new(0),
            is_closed_to_calls: AtomicBool::new(false),
            has_called_us: AtomicBool::new(false),
            ompt_cell: OnceLock::new(),
            drops_reported: AtomicU64::new(0),
        });
        // SAFETY: the ABI fixes the function's signature, and its result is null or that structure.
        let tool = client.as_current(|| unsafe {
            configure(ROCPROFILER_VERSION, VERSION.as_ptr(), priority, client.id.get())
                .as_ref()
                .copied()
        });
        tracing::info!(
            priority,
            takes_part = tool.is_some(),
            "configured the client {}",
            client.name()
        );
        if let Some(tool) = tool {
            _ = client.tool.set(tool);
            let functions = configure_attach.and_then(|it| client.configure_attach(it, priority));
            _ = functions.map(|functions| client.attach_functions.set(functions));
        } else {
            client.has_declined.store(true, SeqCst);
            if !client.core.contexts().is_empty() {
                client.core.close();
            }
        }
        client
    }

    fn initialize(&'static self) {
        let Some(tool) = self.tool.get() else { return };
        if let Some(initialize) =
            tool.initialize.filter(|_| self.advance(Stage::Configured, Stage::Running))
        {
            // SAFETY: the client's own function, with its own data. What it returns means nothing.
            self.as_current(|| unsafe { initialize(Some(end::finalize_early), tool.tool_data) });
        }
        self.advance(Stage::Configured, Stage::Running);
        let own = Context::all().filter(|context| std::ptr::eq(context.client, self));
        own.for_each(Context::expect_counting_if_unused);
        self.attach_functions.get().inspect(|&&functions| self.wait_for_attach(functions));
    }

    fn takes_part(&self) -> bool {
        !self.is(Stage::Configured)
    }
}

/// Returns the client that may configure services now.
pub(crate) fn configuring() -> Result<&'static Client> {
    // SAFETY: the pointer is null, or to one of the clients.
    let current = unsafe { CURRENT.load(SeqCst).as_ref() };
    if let Some(client) = current {
        client.has_called_us.store(true, SeqCst);
    }
    match current {
        Some(client) if client.is(Stage::Finalizing) => {
            Err(ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED)
        }
        Some(client) => client.require_alive().map(|()| client),
        None if end::finalization_status() == 1 => Err(ROCPROFILER_STATUS_ERROR_FINALIZED),
        None => Err(ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED),
    }
}

/// Returns the client that may configure now, or `None` if no client has started yet. Some calls
/// are allowed then too.
pub(crate) fn configuring_or_earlier() -> Result<Option<&'static Client>> {
    configuring()
        .map(Some)
        .or_else(|status| require(!HAS_STARTED.load(SeqCst), status).map(|()| None))
}

/// Returns whether any client has been initialized.
pub fn has_clients() -> bool {
    CLIENTS.iter().any(Client::takes_part)
}

/// Returns the names of the clients that have been initialized, and have configured nothing with
/// this library.
pub fn idle_clients() -> Vec<String> {
    let is_idle = |client: &&Client| {
        client.tool.get().is_some()
            && client.is(Stage::Running)
            && !client.has_called_us.load(SeqCst)
    };
    // One whose initializer is running may still call.
    let is_settled = CURRENT.load(SeqCst).is_null();
    CLIENTS.iter().filter(|_| is_settled).filter(is_idle).map(Client::name).collect()
}

/// Starts the clients that have not started yet: the forced one first, then all that can be found.
/// `Some(None)` is a forced start with no function. `prepare` runs before any client is configured.
pub fn start_clients(forced: Option<rocprofiler_configure_func_t>, prepare: fn()) -> Status {
    run_exported(|| {
        require(!end::has_exit_begun(), ROCPROFILER_STATUS_ERROR_FINALIZED)?;
        // Discovery takes the loader's lock, so it comes before our own: a constructor may hold the
        // loader's while it waits for ours.
        let found = discovery::find(forced.flatten()).into_iter();
        let found: Vec<_> = found.map(|configure| (configure, attach::find(configure))).collect();
        let is_new = |(configure, _): &(Configure, _)| {
            !CLIENTS.iter().any(|known| std::ptr::fn_addr_eq(known.configure, *configure))
        };
        if found.iter().any(is_new) {
            prepare();
        }
        // The lock is taken even with no new client, so that clients that another thread is
        // starting see this thread's event.
        let guard = STARTING.take().ok_or(ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED)?;
        let group = found.iter().any(is_new).then(end::Group::finalized_at_exit);
        let clients: Vec<&Client> =
            found.into_iter().filter(is_new).map(Client::configure).collect();
        for client in clients.iter() {
            client.initialize();
        }
        if let Some(group) = group {
            group.complete(&clients);
        }
        if !guard.is_nested {
            HAS_STARTED.fetch_or(forced.is_some() || !clients.is_empty(), SeqCst);
            drop(guard);
            if clients.iter().any(|client| client.takes_part()) {
                rocprof_core::Client::start_threads();
            }
            notify_of_runtimes();
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_is_initialized(status: Option<&mut c_int>) -> Status {
    write_output(
        status,
        if CURRENT.load(SeqCst).is_null() { HAS_STARTED.load(SeqCst).into() } else { -1 },
    )
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_is_finalized(status: Option<&mut c_int>) -> Status {
    write_output(status, end::finalization_status())
}
