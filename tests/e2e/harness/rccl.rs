//! Runs programs that use the real RCCL on simulated GPUs.

use super::Job;

impl Job {
    /// Gives the job ROCm 7, that many GPUs, and the settings with which RCCL runs on them.
    pub fn with_rccl(self, gpus: u32) -> Self {
        // Kernels meet through shared memory, and RCCL's sockets stay on the loopback interface.
        let settings = [
            ("NCCL_P2P_DISABLE", "1"),
            ("NCCL_SOCKET_IFNAME", "lo"),
            ("NCCL_IB_DISABLE", "1"),
            ("NCCL_RAS_ENABLE", "0"),
            ("NCCL_MAX_NCHANNELS", "2"),
            ("NCCL_BUFFSIZE", "262144"),
            ("NCCL_WORK_FIFO_BYTES", "1048576"),
            ("HSA_NO_SCRATCH_RECLAIM", "1"),
            ("DEBUG_HIP_MEM_POOL_VMHEAP", "0"),
        ];
        let job = self.rocm(7).env("SIMGPU_DEVICES", gpus);
        settings.into_iter().fold(job, |job, (name, value)| job.env(name, value))
    }
}

/// Returns a job with two ranks. `tests/programs/rccl_ranks.hip` explains the arguments, such as
/// `processes slow=1` or `threads mismatch=0`.
pub fn rccl_ranks(arguments: &str) -> Job {
    Job::new(&format!("rccl_ranks {arguments}")).with_rccl(2)
}
