// What the RCCL programs share.
#pragma once

#include <hip/hip_runtime.h>
#include <rccl/rccl.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call) \
	do { \
		if (int error = (call)) \
			exit(fprintf(stderr, "%s:%d: %s: error %d\n", __FILE__, __LINE__, #call, error) > 0); \
	} while (0)
