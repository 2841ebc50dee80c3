//! OpenMP target regions, and the GPU work under them.
