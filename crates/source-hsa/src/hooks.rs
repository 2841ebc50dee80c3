//! Says which functions must be hooked for each kind of record.

use crate::calls::signature;
use crate::code_objects::{self, CodeObjects};
use crate::queue::creation;
use crate::queue::held::{doorbell, index};
use crate::waits;
use crate::{copies, memory, scratch};
use rocprof_core::is_kind_selected;
use rocprof_record::{HsaFunction, Kind};

/// Pairs functions with their hooks. The cast checks each hook against its function's signature.
macro_rules! hooks {
    ($module:ident::{$($function:ident),* $(,)?}) => {
        hooks![$($function => $module::$function),*]
    };
    ($($function:ident => $hook:path),* $(,)?) => {
        [$((HsaFunction::$function, $hook as signature::$function as *mut ())),*]
    };
}

/// Returns whether kernels or copies are selected. Either needs us to follow the queues, since any
/// packet can complete a signal that a copy has had. So do graph launches, which count their kernels.
pub(crate) fn is_gpu_work_selected() -> bool {
    is_kind_selected(Kind::Kernel) || is_kind_selected(Kind::Graph) || copies::are_selected()
}

/// Returns the functions that the contexts now need hooked, with their hooks.
pub(crate) fn needed(is_told_of_internal_queues: bool) -> Vec<(HsaFunction, *mut ())> {
    let mut needed = Vec::new();
    if CodeObjects::are_wanted() {
        needed.extend(hooks![
            hsa_executable_freeze => code_objects::freeze,
            hsa_executable_destroy => code_objects::destroy,
        ]);
    }
    if is_gpu_work_selected() {
        needed.extend(hooks!(waits::{
            hsa_signal_destroy,
            hsa_signal_load_relaxed,
            hsa_signal_load_scacquire,
            hsa_signal_wait_relaxed,
            hsa_signal_wait_scacquire,
            hsa_signal_group_wait_any_relaxed,
            hsa_signal_group_wait_any_scacquire,
            hsa_amd_signal_wait_any,
            hsa_amd_signal_wait_all,
            hsa_amd_signal_async_handler,
            hsa_amd_profiling_get_dispatch_time,
            hsa_amd_profiling_get_async_copy_time,
        }));
        needed.extend(hooks!(doorbell::{hsa_signal_store_relaxed, hsa_signal_store_screlease}));
        needed.extend(hooks!(index::{
            hsa_queue_load_write_index_scacquire,
            hsa_queue_load_write_index_relaxed,
            hsa_queue_store_write_index_relaxed,
            hsa_queue_store_write_index_screlease,
            hsa_queue_cas_write_index_scacq_screl,
            hsa_queue_cas_write_index_scacquire,
            hsa_queue_cas_write_index_relaxed,
            hsa_queue_cas_write_index_screlease,
            hsa_queue_add_write_index_scacq_screl,
            hsa_queue_add_write_index_scacquire,
            hsa_queue_add_write_index_relaxed,
            hsa_queue_add_write_index_screlease,
        }));
        needed.extend(hooks!(creation::{
            hsa_queue_destroy,
            hsa_amd_queue_get_info,
            hsa_amd_profiling_set_profiler_enabled,
            hsa_amd_queue_intercept_create,
            hsa_amd_counted_queue_acquire,
        }));
        // A copy that is not traced can overwrite the times of a kernel that had its signal.
        needed.extend(hooks!(copies::{
            hsa_amd_memory_async_copy,
            hsa_amd_memory_async_copy_on_engine,
            hsa_amd_memory_async_copy_rect,
            hsa_amd_memory_async_batch_copy,
        }));
    }
    if is_gpu_work_selected() || scratch::is_wanted() {
        needed.extend(hooks!(creation::{hsa_queue_create, hsa_amd_queue_create}));
    }
    if copies::are_selected() {
        needed.extend(hooks!(copies::{hsa_memory_copy, hsa_amd_profiling_async_copy_enable}));
    }
    if is_told_of_internal_queues {
        needed.extend(hooks!(creation::{hsa_amd_runtime_queue_create_register}));
    }
    if is_gpu_work_selected() || is_kind_selected(Kind::Memory) {
        needed.extend(hooks![
            hsa_memory_free => memory::free,
            hsa_amd_memory_pool_free => memory::pool_free,
        ]);
    }
    if is_kind_selected(Kind::Memory) {
        needed.extend(hooks![
            hsa_memory_allocate => memory::allocate,
            hsa_amd_memory_pool_allocate => memory::pool_allocate,
            hsa_amd_vmem_handle_create => memory::vmem_create,
            hsa_amd_vmem_handle_release => memory::vmem_release,
        ]);
    }
    needed
}
