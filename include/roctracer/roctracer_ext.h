/* Starting and stopping collection. Link with -lroctracer64. AMD's header of this name is included
 * too if it comes later on the include path. */
#ifndef ROCPROF_RS_ROCTRACER_EXT_H
#define ROCPROF_RS_ROCTRACER_EXT_H

/* -pedantic allows #include_next only in a system header. */
#pragma GCC system_header
#ifdef __has_include_next
#if __has_include_next(<roctracer/roctracer_ext.h>)
#include_next <roctracer/roctracer_ext.h>
#endif
#endif

#include "roctracer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These act as roctxProfilerResume(0) and roctxProfilerPause(0): on the whole process, and without
 * nesting. With ROCPROF_START_PAUSED=1, nothing is recorded before the first start. */
void roctracer_start(void);
void roctracer_stop(void);

#ifdef __cplusplus
}
#endif

#endif
