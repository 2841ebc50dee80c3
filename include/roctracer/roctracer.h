/* Declares roctracer's version. The rest of its interface is in AMD's header of this name, which
 * is included too if it comes later on the include path. */
#ifndef ROCPROF_RS_ROCTRACER_H
#define ROCPROF_RS_ROCTRACER_H

/* -pedantic allows #include_next only in a system header. */
#pragma GCC system_header
#ifdef __has_include_next
#if __has_include_next(<roctracer/roctracer.h>)
#include_next <roctracer/roctracer.h>
#endif
#endif

#include <stdint.h>

#define ROCTRACER_VERSION_MAJOR 4
#define ROCTRACER_VERSION_MINOR 1

#ifdef __cplusplus
extern "C" {
#endif

uint32_t roctracer_version_major(void);
uint32_t roctracer_version_minor(void);

#ifdef __cplusplus
}
#endif

#endif
