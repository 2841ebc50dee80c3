//! HIP calls, and the GPU work under them.
