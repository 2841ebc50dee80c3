/* ROCTx, as roctracer has it. Link with -lroctx64, which has the marks and ranges of the header
 * below, but not its functions that pause, resume and name. */
#ifndef ROCPROF_RS_ROCTRACER_ROCTX_H
#define ROCPROF_RS_ROCTRACER_ROCTX_H

#include "../rocprofiler-sdk-roctx/roctx.h"

#define ROCTX_VERSION_MAJOR 4
#define ROCTX_VERSION_MINOR 1

#ifdef __cplusplus
extern "C" {
#endif

uint32_t roctx_version_major(void);
uint32_t roctx_version_minor(void);

#ifdef __cplusplus
}
#endif

#endif
