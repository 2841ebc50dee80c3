//! Runs programs under the real Open MPI and MPICH, on this host alone.

use super::{Job, built};

/// Names an MPI for which the programs of `tests/mpi` are built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MpiAbi {
    OpenMpi,
    Mpich,
    /// MPICH's library with the ABI of the MPI 5 standard.
    Standard,
}

impl MpiAbi {
    /// Returns the path of one of the programs that are built for it, or of its `mpirun`.
    pub fn path(self, name: &str) -> String {
        let directory = match self {
            Self::OpenMpi => "open_mpi",
            Self::Mpich => "mpich",
            Self::Standard => "mpi_abi",
        };
        built(directory).join(name).display().to_string()
    }
}

impl Job {
    /// Gives the job the settings with which each MPI uses only shared memory and the loopback
    /// interface.
    pub fn with_mpi(self) -> Self {
        let settings = [
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
            ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
            ("OMPI_MCA_hwloc_base_binding_policy", "none"),
            // There is no remote shell to look for.
            ("OMPI_MCA_plm", "isolated"),
            ("OMPI_MCA_oob_tcp_if_include", "lo"),
            ("OMPI_MCA_pml", "ob1"),
            ("OMPI_MCA_btl", "self,vader"),
            ("OMPI_MCA_osc", "sm,pt2pt"),
            // Other tests share the cores.
            ("OMPI_MCA_mpi_yield_when_idle", "1"),
            ("OMPI_MCA_odls_base_sigkill_timeout", "0"),
            ("MPIR_CVAR_CH4_NETMOD", "ucx"),
            ("UCX_TLS", "self,sm"),
        ];
        settings.into_iter().fold(self, |job, (name, value)| job.env(name, value))
    }
}

/// Returns a job that runs a line on that many ranks. The line begins with a program of `tests/mpi`
/// or an absolute path. `mpi_planted.c` explains its arguments, such as `slow=1` or `cycle`.
pub fn mpi_job(mpi: MpiAbi, ranks: u32, line: &str) -> Job {
    let (program, arguments) = line.split_at(line.find(' ').unwrap_or(line.len()));
    let (mpirun, program) = (mpi.path("mpirun"), mpi.path(program));
    Job::new(&format!("{mpirun} -n {ranks} {program}{arguments}")).with_mpi()
}
