//! HSA: API calls, kernel dispatches, copies, allocations, code objects and agents.
//!
//! The runtime hands us its table of functions. A slot gets a *hook* where we must change what
//! the function does, and a *wrapper* around that where the call itself is traced. A slot that no
//! context needs is left alone. We call the runtime only through [`calls::real`].

mod agents;
mod blits;
mod calls;
mod code_objects;
mod completion;
mod copies;
mod hooks;
mod launch_site;
mod lists;
mod memory;
mod owners;
pub mod payloads;
mod queue;
mod running;
mod scratch;
mod session;
mod signal;
mod sync;
mod table;

pub use code_objects::{CodeObject, ExecutableId, KernelSymbol, Observer};
pub use code_objects::{KernelRules, rule_kernels};
pub use code_objects::{code_objects_of, executables, observe_executables};
pub use launch_site::LaunchSite;
pub use queue::{GraphLaunch, counting, force_intercept_queues};
pub use running::{HandingOver, attach_to_running, is_sure_to_find_us, set_aside};
pub use session::{attach, attached_runtime, detach};
pub use table::HsaTable;

use rocprof_core::{Polled, Source, Thread, is_kind_selected};
use rocprof_record::Kind;
use session::Session;

const KINDS: [Kind; 4] = [Kind::Hsa, Kind::Kernel, Kind::Copy, Kind::Memory];

pub struct Hsa;

impl Source for Hsa {
    fn selection_changed(&self) {
        Session::current().inspect(|session| session.patch(true));
    }

    fn describe(&self, thread: &mut Thread) {
        Session::current().inspect(|session| session.describe(thread));
    }

    fn poll(&self) -> Polled {
        let poll =
            |session: &'static Session| session.queues.poll().merge(completion::poll(session));
        Session::current().map(poll).unwrap_or_default()
    }
}

/// Whether any context selects one of its kinds.
pub fn is_wanted() -> bool {
    KINDS.into_iter().any(is_kind_selected)
}
