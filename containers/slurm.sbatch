#!/usr/bin/env bash
#SBATCH --job-name=gradfold
#SBATCH --ntasks=32
#SBATCH --cpus-per-task=1
#SBATCH --time=04:00:00

# sbatch containers/slurm.sbatch case.toml
# If time runs out, submit it again: it carries on, on any number of tasks.
# Without MPI, as an array:  sbatch --ntasks=1 --array=0-99 containers/slurm.sbatch case.toml
set -euo pipefail
case=${1:?give a case file}
gradfold=(apptainer exec "${GRADFOLD_IMAGE:-gradfold.sif}" gradfold)

if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
  "${gradfold[@]}" generate "$case" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
else
  srun --mpi=pmi2 --kill-on-bad-exit "${gradfold[@]}" generate "$case"
  "${gradfold[@]}" train "$case"
fi
