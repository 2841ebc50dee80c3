/* The macros that clients of rocprofiler-sdk use for versions, attributes and linkage, and HIP's
 * declarations. */
#ifndef ROCPROF_RS_SDK_DEFINES_H
#define ROCPROF_RS_SDK_DEFINES_H

#define ROCPROFILER_ATTRIBUTE(...) __attribute__((__VA_ARGS__))
#define ROCPROFILER_HIDDEN_API __attribute__((visibility("hidden")))
#define ROCPROFILER_EXPORT __attribute__((visibility("default")))
#define ROCPROFILER_API
#define ROCPROFILER_NONNULL(...) __attribute__((nonnull(__VA_ARGS__)))

#ifdef __cplusplus
#define ROCPROFILER_EXTERN_C_INIT extern "C" {
#define ROCPROFILER_EXTERN_C_FINI }
#define ROCPROFILER_HANDLE_LITERAL(type, value) (type{value})
#else
#define ROCPROFILER_EXTERN_C_INIT
#define ROCPROFILER_EXTERN_C_FINI
#define ROCPROFILER_HANDLE_LITERAL(type, value) ((type){value})
#endif

/* Packs a version into a number that compares with ROCPROFILER_SDK_VERSION. */
#define ROCPROFILER_SDK_COMPUTE_VERSION(major, minor, patch) (10000 * (major) + 100 * (minor) + (patch))

#define ROCPROFILER_SDK_VERSION ROCPROFILER_VERSION
#define ROCPROFILER_SDK_VERSION_MAJOR ROCPROFILER_VERSION_MAJOR
#define ROCPROFILER_SDK_VERSION_MINOR ROCPROFILER_VERSION_MINOR
#define ROCPROFILER_SDK_VERSION_PATCH ROCPROFILER_VERSION_PATCH
#define ROCPROFILER_SDK_VERSION_STRING ROCPROFILER_VERSION_STRING
#define ROCPROFILER_SDK_SOVERSION ROCPROFILER_VERSION_MAJOR
#define ROCPROFILER_SOVERSION ROCPROFILER_VERSION_MAJOR

/* Legacy rocprofiler's header has the same name for its version, so clients test for this one. */
#define ROCPROFILER_IS_ROCPROFILER_SDK (ROCPROFILER_SDK_VERSION > 0)

/* AMD's headers include HIP's, and clients such as rocmProfileData count on that. HIP's can be
 * included only if the build has chosen its platform. */
#if defined(__HIP_PLATFORM_AMD__) && defined(__has_include)
#if __has_include(<hip/hip_runtime_api.h>)
#include <hip/hip_runtime_api.h>
#endif
#endif

#include "rocprofiler.h"

#endif
