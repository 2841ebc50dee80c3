//! Each source of events, on its real runtime.

mod copies;
pub mod hip;
mod hsa_table;
mod kernels;
mod libgomp;
mod libomp;
mod llama;
mod mpi;
mod newer_runtime;
mod offload;
mod openmp;
mod queues;
mod rccl;
mod register;
mod roctx;
pub mod signals;
