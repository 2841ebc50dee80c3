//! Which functions each kind of record needs hooked.

use crate::calls::signature;
use crate::code_objects::{self, CodeObjects};
use crate::session::{self, Session};
use crate::{copies, memory, queue, scratch, timings};
use rocprof_core::is_kind_selected;
use rocprof_record::{HsaFunction, Kind};

/// The cast checks each hook against its function's signature.
macro_rules! hooks {
    ($($function:ident => $hook:path),* $(,)?) => {
        [$((HsaFunction::$function, $hook as signature::$function as *mut ())),*]
    };
}

pub(crate) fn needed(session: &Session) -> Vec<(HsaFunction, *mut ())> {
    let mut needed = hooks![hsa_shut_down => session::shut_down].to_vec();
    if CodeObjects::are_wanted() {
        needed.extend(hooks![
            hsa_executable_freeze => code_objects::freeze,
            hsa_executable_destroy => code_objects::destroy,
        ]);
    }
    if scratch::is_wanted() {
        needed.extend(hooks![hsa_queue_create => queue::hooks::create]);
    }
    if is_kind_selected(Kind::Kernel) {
        needed.extend(hooks![
            hsa_queue_destroy => queue::hooks::destroy,
            hsa_amd_profiling_set_profiler_enabled => queue::hooks::set_profiler_enabled,
            hsa_amd_profiling_get_dispatch_time => timings::get_dispatch_time,
            hsa_queue_create => queue::hooks::create,
            hsa_amd_queue_intercept_create => queue::hooks::create_for_tool,
            hsa_amd_counted_queue_acquire => queue::hooks::acquire_counted,
        ]);
        if session.batches_packets() {
            needed.extend(hooks![
                hsa_signal_store_relaxed => queue::doorbell::store_relaxed,
                hsa_signal_store_screlease => queue::doorbell::store_screlease,
            ]);
        }
    }
    if is_kind_selected(Kind::Copy) {
        needed.extend(hooks![
            hsa_signal_destroy => copies::destroy_signal,
            hsa_amd_profiling_async_copy_enable => copies::enable_timing,
            hsa_amd_profiling_get_async_copy_time => timings::get_copy_time,
            hsa_amd_memory_async_copy => copies::copy,
            hsa_amd_memory_async_copy_on_engine => copies::copy_on_engine,
            hsa_amd_memory_async_copy_rect => copies::copy_rect,
        ]);
    }
    if is_kind_selected(Kind::Memory) {
        needed.extend(hooks![
            hsa_memory_allocate => memory::allocate,
            hsa_memory_free => memory::free,
            hsa_amd_memory_pool_allocate => memory::pool_allocate,
            hsa_amd_memory_pool_free => memory::pool_free,
            hsa_amd_vmem_handle_create => memory::vmem_create,
            hsa_amd_vmem_handle_release => memory::vmem_release,
        ]);
    }
    needed
}
