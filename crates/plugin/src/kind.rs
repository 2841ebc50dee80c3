//! The kinds of event that a plugin can trace, with their numbers in the C interface.

use crate::abi::*;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident $callback:ident $buffer:ident;)*) => {
        /// A kind of event that a plugin can trace.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Kind {
            $($(#[$doc])* $kind,)*
        }

        impl Kind {
            pub(crate) const ALL: &[Self] = &[$(Self::$kind),*];

            pub(crate) fn of_callbacks(self) -> rocprofiler_callback_tracing_kind_t {
                match self {
                    $(Self::$kind => $callback,)*
                }
            }

            pub(crate) fn of_buffers(self) -> rocprofiler_buffer_tracing_kind_t {
                match self {
                    $(Self::$kind => $buffer,)*
                }
            }
        }
    };
}

kinds! {
    HsaCore ROCPROFILER_CALLBACK_TRACING_HSA_CORE_API ROCPROFILER_BUFFER_TRACING_HSA_CORE_API;
    HsaAmd ROCPROFILER_CALLBACK_TRACING_HSA_AMD_EXT_API ROCPROFILER_BUFFER_TRACING_HSA_AMD_EXT_API;
    /// Each call of ROCTx's marks, pushes and pops.
    MarkerCalls ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_API ROCPROFILER_BUFFER_TRACING_MARKER_CORE_API;
    /// ROCTx's pause and resume.
    MarkerControl ROCPROFILER_CALLBACK_TRACING_MARKER_CONTROL_API ROCPROFILER_BUFFER_TRACING_MARKER_CONTROL_API;
    /// Each ROCTx range as a whole.
    Ranges ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_RANGE_API ROCPROFILER_BUFFER_TRACING_MARKER_CORE_RANGE_API;
    OpenMp ROCPROFILER_CALLBACK_TRACING_OMPT ROCPROFILER_BUFFER_TRACING_OMPT;
    Kernels ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH;
    Copies ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY ROCPROFILER_BUFFER_TRACING_MEMORY_COPY;
    Allocations ROCPROFILER_CALLBACK_TRACING_MEMORY_ALLOCATION ROCPROFILER_BUFFER_TRACING_MEMORY_ALLOCATION;
}
