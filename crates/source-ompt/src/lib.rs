//! The source of OpenMP events: from LLVM's libomp through the OMPT interface, and from GCC's libgomp
//! through wrappers of its functions.
//!
//! For the tracer, a begin and an end callback become one record, on the thread's stack of scopes.
//! OpenMP does not always pair them: an end may be missing, late, or on another thread. All of that
//! is normal. Nothing is allocated for a task, so nothing can leak.
//!
//! OpenMP takes only one tool. Clients and a second OMPT tool therefore get the callbacks from us,
//! through the relay.
//!
//! # Modules
//!
//! Each module uses only those before it.
//!
//! 1. `abi`: OMPT's types and constants.
//! 2. `shared_map`: a lock-free map between threads.
//! 3. `runtime`: what is known of the OpenMP runtime.
//! 4. `scope`: a thread's stack of open scopes.
//! 5. `region`: threads, parallel regions and implicit tasks.
//! 6. `task`: explicit tasks.
//! 7. `work`: worksharing and barriers.
//! 8. `mutex`: locks and critical sections.
//! 9. `offload`: devices and target regions.
//! 10. `relay`: one callback for several tools.
//! 11. `libomp`: workarounds for libomp's faults.
//! 12. `registration`: which function gets each event.
//! 13. `second_tool`: finding and serving another OMPT tool.
//! 14. `libomptarget`: connecting libomptarget to libomp.
//! 15. `restart`: tracing after a hard pause.
//! 16. `libgomp`: the same records from GCC's runtime.
//! 17. `tool`: the entry points that the runtime and the core call.

mod abi;
mod libgomp;
mod libomp;
mod libomptarget;
mod mutex;
mod offload;
mod region;
mod registration;
mod relay;
mod restart;
mod runtime;
mod scope;
mod second_tool;
mod shared_map;
mod task;
mod tool;
mod work;

pub use abi::StartToolResult;
pub use libgomp::{attach_to_libgomp, has_libgomp_run, is_libgomp};
pub use libomptarget::register_images;
pub use relay::tool_data::{FIRST_CLIENT, MAX_TOOLS};
pub use runtime::{has_started_without_us, progress};
pub use tool::{Ompt, client_has_started, come_first, start_tool};
