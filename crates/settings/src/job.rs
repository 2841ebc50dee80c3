//! Finds this process's rank and job, from the variables that MPI and the schedulers set.

use crate::{Membership, Numbers, Setting, Variables, host_name, vars};
use std::time::{SystemTime, UNIX_EPOCH};
use xxhash_rust::xxh3::xxh3_64;

/// Names the variables that one launcher of ranks, such as `mpirun` or `srun`, sets.
struct RankLauncher {
    rank: &'static str,
    sizes: &'static [&'static str],
    /// The variables whose values together are equal in the ranks of one job, and differ between
    /// jobs.
    identity: &'static [&'static str],
}

const SLURM_RANK: &str = "SLURM_PROCID";
const SLURM_SIZES: [&str; 2] = ["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"];
/// Step numbers from this one up belong to a batch script or to `salloc`'s shell, which are not
/// ranks.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;
/// The variables that identify a Slurm job step.
const STEP: &[&str] = &["SLURM_JOB_ID", "SLURM_STEP_ID"];

/// torchrun, DeepSpeed and Accelerate set these. Its ID is the same in every run of torchrun, unless
/// the user gives one.
const TORCH: RankLauncher = RankLauncher {
    rank: "RANK",
    sizes: &["WORLD_SIZE"],
    identity: &[TORCHRUN_ID, "MASTER_ADDR", "MASTER_PORT", "SLURM_JOB_ID"],
};
const TORCHRUN_ID: &str = "TORCHELASTIC_RUN_ID";

/// Lists the launchers. Ranks inherit the variables of any launcher further out, so the one that is
/// usually innermost comes first. torchrun itself comes before them all.
const LAUNCHERS: [RankLauncher; 10] = [
    RankLauncher {
        rank: "OMPI_COMM_WORLD_RANK",
        sizes: &["OMPI_COMM_WORLD_SIZE"],
        identity: &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"],
    },
    RankLauncher { rank: "MV2_COMM_WORLD_RANK", sizes: &["MV2_COMM_WORLD_SIZE"], identity: &[] },
    TORCH,
    RankLauncher { rank: "PALS_RANKID", sizes: &["PMI_SIZE"], identity: &["PALS_APID"] },
    RankLauncher { rank: "PMIX_RANK", sizes: &SLURM_SIZES, identity: &["PMIX_NAMESPACE"] },
    RankLauncher { rank: "PMI_RANK", sizes: &["PMI_SIZE"], identity: &["PMI_JOBID"] },
    RankLauncher { rank: "FLUX_TASK_RANK", sizes: &["FLUX_JOB_SIZE"], identity: &["FLUX_JOB_ID"] },
    RankLauncher { rank: "MPI_RANKID", sizes: &["MPI_NRANKS"], identity: &[] },
    RankLauncher { rank: "MPI_RANK", sizes: &["MPI_SIZE"], identity: &[] },
    RankLauncher { rank: SLURM_RANK, sizes: &SLURM_SIZES, identity: STEP },
];

/// Describes this process's part in a parallel job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    /// The process's rank, if it is one.
    pub rank: Option<u32>,
    /// The number of ranks, if it is known.
    pub size: Option<u32>,
    name: Option<String>,
    /// The ranks to trace, if not all.
    selected: Option<Numbers>,
}

impl Job {
    /// Reads the job from the environment. Our own settings win over the launchers' variables.
    pub fn find(variables: &impl Variables) -> Self {
        let number = |name: &str| variables.text(name)?.parse::<u32>().ok();
        let is_in_step = number("SLURM_STEP_ID").is_some_and(|step| step < FIRST_SPECIAL_STEP);
        let from_launcher = |launcher: &RankLauncher| {
            let rank = number(launcher.rank)?;
            let size = launcher.sizes.iter().find_map(|name| number(name));
            let is_rank = match launcher.rank {
                // A batch script has this variable too.
                SLURM_RANK => rank > 0 || is_in_step,
                // The name is so plain that it may mean something else.
                name if name == TORCH.rank => size.is_some_and(|size| rank < size),
                _ => true,
            };
            is_rank.then(|| Self {
                rank: Some(rank),
                size,
                name: launcher.job_name(variables),
                selected: None,
            })
        };
        let torchrun = variables.get(TORCHRUN_ID).map(|_| &TORCH);
        let job =
            torchrun.into_iter().chain(&LAUNCHERS).find_map(from_launcher).unwrap_or_default();
        let named_by = |setting: Setting<String>| number(&setting.get(variables)?);
        Self {
            rank: named_by(vars::MPI_RANK_VAR).or(job.rank),
            size: named_by(vars::MPI_SIZE_VAR).or(job.size),
            name: job.name,
            selected: vars::MPI_RANKS.get(variables),
        }
    }

    /// Returns whether this process is to be traced. One that is not a rank always is, since it may
    /// be the one that starts the ranks.
    pub fn is_traced(&self) -> bool {
        self.rank
            .zip(self.selected.as_ref())
            .is_none_or(|(rank, ranks)| ranks.contains(rank.into()))
    }

    /// Returns whether the job is known to have none of the ranks that are to be traced.
    pub fn has_no_traced_rank(&self) -> bool {
        let lowest = self.selected.as_ref().map(Numbers::lowest);
        self.rank.and(self.size).zip(lowest).is_some_and(|(size, lowest)| lowest >= size.into())
    }

    /// Returns whether no lower rank is traced. The first rank prints the messages for the whole
    /// job.
    pub fn is_first(&self) -> bool {
        let lowest = self.selected.as_ref().map_or(0, Numbers::lowest);
        self.rank.is_none_or(|rank| u64::from(rank) == lowest)
    }

    /// Returns the rank, unless it is known to be the only one.
    pub fn rank_among_others(&self) -> Option<u32> {
        self.rank.filter(|&rank| rank > 0 || self.size != Some(1))
    }

    /// Returns the ranks that are to be traced, if not all.
    pub fn traced_ranks(&self) -> Option<&Numbers> {
        self.selected.as_ref()
    }

    /// Returns the process's rank, with all that tells its job from others.
    pub fn membership(&self) -> Option<Membership> {
        let (rank, size) = (self.rank?, self.size.unwrap_or(0));
        let selected = self.selected.as_ref().map(Numbers::to_string).unwrap_or_default();
        let facts = format!("{} {size} {selected}", self.name.as_deref().unwrap_or_default());
        Some(Membership { job: xxh3_64(facts.as_bytes()), rank, size })
    }

    /// Returns a directory name that all of the job's ranks arrive at without communicating, if the
    /// job has a name.
    pub fn shared_directory(&self) -> Option<String> {
        self.rank_among_others().and(self.name.as_ref()).map(|name| format!("rocprof-{name}"))
    }

    /// Returns a directory name for a run that this process begins.
    pub fn own_directory() -> String {
        let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        format!("rocprof-{seconds}-{}", std::process::id())
    }
}

impl RankLauncher {
    fn job_name(&self, variables: &impl Variables) -> Option<String> {
        let mut values: Vec<_> =
            self.identity.iter().filter_map(|name| variables.text(name)).collect();
        if self.identity == STEP {
            let numbers = values.iter().map(|value| value.parse::<u64>().ok());
            let [job, step] = numbers.collect::<Option<Vec<_>>>()?[..] else { return None };
            return Some(format!("slurm-{job}.{step}"));
        }
        let is_torch = self.rank == TORCH.rank;
        if is_torch && !values.is_empty() {
            let [local, all] =
                ["LOCAL_WORLD_SIZE", TORCH.sizes[0]].map(|name| variables.text(name));
            // Jobs that each have one host all meet at the same port of `127.0.0.1`.
            values.extend((local == all).then(host_name).into_iter().chain(all));
        } else if values.is_empty() {
            values.extend(hydra_address(variables));
        }
        let hash = xxh3_64(values.join("\n").as_bytes()) as u32;
        let family = if is_torch { "torch" } else { "mpi" };
        (!values.is_empty()).then(|| format!("{family}-{hash:08x}"))
    }
}

/// Returns the address of the job's `mpiexec`, if that is Hydra, as with MPICH. Hydra sets no
/// variable that names the job. But the rank inherits a socket to its host's proxy, which has the
/// address on its command line.
fn hydra_address(variables: &impl Variables) -> Option<String> {
    let socket = variables.text("PMI_FD")?.parse().ok()?;
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (place, mut bytes) = ((&raw mut peer).cast(), size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the place has that many bytes. After a failure the pid is zero, which names no file.
    unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut bytes) };
    let command = std::fs::read(format!("/proc/{}/cmdline", peer.pid)).ok()?;
    let mut words = command.split(|&byte| byte == 0).skip_while(|word| word != b"--control-port");
    Some(String::from_utf8_lossy(words.nth(1)?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::variables;

    fn find(words: &str) -> Job {
        Job::find(&variables(words))
    }

    #[test]
    fn a_batch_script_and_an_allocations_shell_are_no_ranks() {
        assert_eq!(find("SLURM_PROCID=0,SLURM_NTASKS=8").rank, None);
        assert_eq!(find("SLURM_PROCID=0,SLURM_STEP_ID=4294967290").rank, None);
        assert_eq!(find("SLURM_PROCID=0,SLURM_STEP_ID=0").rank, Some(0));
        assert_eq!(find("SLURM_PROCID=3").rank, Some(3));
    }

    #[test]
    fn mpirun_outranks_the_step_of_its_daemon_and_a_named_variable_outranks_both() {
        let words = "SLURM_PROCID=1,SLURM_STEP_ID=0,OMPI_COMM_WORLD_RANK=9,OMPI_COMM_WORLD_SIZE=16";
        assert_eq!((find(words).rank, find(words).size), (Some(9), Some(16)));
        assert_eq!(find(&format!("{words},ROCPROF_MPI_RANK_VAR=RANK,RANK=4")).rank, Some(4));
    }

    #[test]
    fn torchrun_outranks_every_launcher_and_its_bare_variables_outrank_slurms() {
        let slurm = "SLURM_PROCID=1,SLURM_STEP_ID=0,SLURM_NTASKS=2,PMIX_RANK=1,PMI_RANK=1";
        let job = |more: &str| find(&format!("{slurm},{more}"));
        assert_eq!(
            [job("RANK=9,WORLD_SIZE=16").rank, job("RANK=9,WORLD_SIZE=16").size],
            [9, 16].map(Some)
        );
        assert_eq!([job("RANK=9").rank, job("RANK=9,WORLD_SIZE=9").rank], [Some(1); 2]);
        let both = "RANK=9,WORLD_SIZE=16,OMPI_COMM_WORLD_RANK=3";
        let by_torchrun = job(&format!("{both},TORCHELASTIC_RUN_ID=none"));
        assert_eq!([job(both).rank, by_torchrun.rank], [3, 9].map(Some));
    }

    #[test]
    fn only_ranks_with_peers_share_a_directory() {
        let step = |tasks| {
            let words = "SLURM_JOB_ID=77,SLURM_STEP_ID=2,SLURM_PROCID=0,SLURM_STEP_NUM_TASKS=";
            find(&format!("{words}{tasks}")).shared_directory()
        };
        assert_eq!([step(4), step(1)], [Some("rocprof-slurm-77.2".into()), None]);
        assert_eq!(find("PMI_RANK=1").shared_directory(), None);
    }
}
