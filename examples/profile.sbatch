#!/bin/bash
#SBATCH --job-name=profile
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=00:30:00

# The directory must be on a file system that all nodes share.
out=profile-$SLURM_JOB_ID

srun rocprof-rs -d "$out" -- ./app
status=$?

# This summary covers all ranks. It also works if some of them crashed.
rocprof-rs summary "$out" > "$out/summary.txt"
exit $status
