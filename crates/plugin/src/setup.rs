//! The calls that a plugin can make only while it is being initialized.

use crate::abi::*;
use crate::status::{Result, check, text};
use crate::{Batch, Buffer, Call, Context, KernelSymbol, Kind, catch_panic};
use std::ffi::c_void;
use std::ptr::null;

/// The means to make contexts and buffers, which only [`crate::Plugin::initialize`] has.
pub struct Setup(());

impl Setup {
    pub(crate) fn new() -> Self {
        Self(())
    }

    /// Makes a context, which does nothing until it is started.
    pub fn context(&self) -> Result<Context> {
        let mut id = rocprofiler_context_id_t { handle: 0 };
        // SAFETY: it only writes the handle.
        check(unsafe { rocprofiler_create_context(&mut id) }).map(|()| Context(id))
    }

    /// Calls `callback` on the thread of each event. Its second argument is user data, which lasts
    /// from an operation's enter to its exit.
    pub fn on_calls<F>(&self, context: Context, kind: Kind, callback: F) -> Result
    where
        F: Fn(&Call, &mut u64) + Send + Sync + 'static,
    {
        listen(context, kind.of_callbacks(), &[], callback)
    }

    /// Calls `callback` for each kernel as it is loaded, before any record has its ID.
    pub fn on_kernels<F>(&self, context: Context, callback: F) -> Result
    where
        F: Fn(KernelSymbol) + Send + Sync + 'static,
    {
        type Symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
        let operations = [ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER as i32];
        listen(context, ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, &operations, move |call, _| {
            if call.0.phase == ROCPROFILER_CALLBACK_PHASE_LOAD {
                // SAFETY: that is the operation's payload, and its name lasts for the callback.
                let (id, name) = unsafe {
                    let symbol = &*call.0.payload.cast::<Symbol>();
                    (symbol.kernel_id, text(symbol.kernel_name))
                };
                callback(KernelSymbol { id, name: name.strip_suffix(".kd").unwrap_or(name) });
            }
        })
    }

    /// Gathers records of those kinds, and gives `callback` up to `bytes` of them at a time, on a
    /// thread of the runtime's. If it falls behind, the program waits.
    pub fn buffer<F>(
        &self,
        context: Context,
        kinds: &[Kind],
        bytes: usize,
        callback: F,
    ) -> Result<Buffer>
    where
        F: Fn(Batch) + Send + Sync + 'static,
    {
        unsafe extern "C" fn deliver<F: Fn(Batch)>(
            _: rocprofiler_context_id_t,
            _: rocprofiler_buffer_id_t,
            headers: *mut *mut rocprofiler_record_header_t,
            count: usize,
            callback: *mut c_void,
            dropped: u64,
        ) {
            // SAFETY: the runtime passes that many headers, and the closure that was leaked for it.
            let (headers, callback) =
                unsafe { (std::slice::from_raw_parts(headers, count), &*callback.cast::<F>()) };
            catch_panic(|| callback(Batch { headers, dropped }));
        }

        let (mut id, policy) =
            (rocprofiler_buffer_id_t { handle: 0 }, ROCPROFILER_BUFFER_POLICY_LOSSLESS);
        let callback = Box::into_raw(Box::new(callback)).cast();
        // SAFETY: the function is instantiated for that closure, which is never freed.
        check(unsafe {
            rocprofiler_create_buffer(
                context.0,
                bytes,
                bytes / 2,
                policy,
                Some(deliver::<F>),
                callback,
                &mut id,
            )
        })?;
        for kind in kinds {
            // SAFETY: no operations are listed.
            check(unsafe {
                rocprofiler_configure_buffer_tracing_service(
                    context.0,
                    kind.of_buffers(),
                    null(),
                    0,
                    id,
                )
            })?;
        }
        Ok(Buffer(id))
    }
}

fn listen<F>(context: Context, kind: u32, operations: &[i32], callback: F) -> Result
where
    F: Fn(&Call, &mut u64) + Send + Sync + 'static,
{
    unsafe extern "C" fn invoke<F: Fn(&Call, &mut u64)>(
        record: rocprofiler_callback_tracing_record_t,
        user_data: *mut rocprofiler_user_data_t,
        callback: *mut c_void,
    ) {
        // SAFETY: the runtime passes the call's user data or null, and the closure that was leaked
        // for it.
        let (user_data, callback) =
            unsafe { (user_data.cast::<u64>().as_mut(), &*callback.cast::<F>()) };
        catch_panic(|| callback(&Call(record), user_data.unwrap_or(&mut 0)));
    }

    let (list, callback) = (
        if operations.is_empty() { null() } else { operations.as_ptr() },
        Box::into_raw(Box::new(callback)),
    );
    // SAFETY: the function is instantiated for that closure, which is never freed.
    check(unsafe {
        rocprofiler_configure_callback_tracing_service(
            context.0,
            kind,
            list,
            operations.len(),
            Some(invoke::<F>),
            callback.cast(),
        )
    })
}
