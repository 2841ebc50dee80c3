//! Holds the code to the layers of `docs/architecture.md`. It reads the manifests and the source,
//! and builds nothing.

mod crates;
mod modules;
mod workspace;
