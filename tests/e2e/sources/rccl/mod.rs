//! RCCL: the real library on two simulated GPUs, in one process and in two.

mod simulator;
