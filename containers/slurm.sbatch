#!/usr/bin/env bash
#SBATCH --job-name=gradfold
#SBATCH --ntasks=32
#SBATCH --cpus-per-task=1
#SBATCH --time=04:00:00

# sbatch containers/slurm.sbatch case.toml
# If time runs out, submit it again: it carries on, on any number of tasks.
# Without MPI, as an array:  sbatch --ntasks=1 --array=0-99 containers/slurm.sbatch case.toml
# To run some of its tasks again, change only --array, as in --array=7,42.
set -euo pipefail
case=${1:?give a case file}
gradfold=(apptainer exec "${GRADFOLD_IMAGE:-gradfold.sif}" gradfold)

if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
  # Slurm counts only this submission's tasks. If they are part of an earlier array, the run
  # folder knows how many that had.
  shard=$SLURM_ARRAY_TASK_ID
  first=${SLURM_ARRAY_TASK_MIN:-0} last=${SLURM_ARRAY_TASK_MAX:-$shard}
  if ((first <= 1 && last - first < SLURM_ARRAY_TASK_COUNT)); then
    shard+=/$SLURM_ARRAY_TASK_COUNT
  fi
  "${gradfold[@]}" generate "$case" --shard "$shard"
else
  srun --mpi=pmi2 --kill-on-bad-exit "${gradfold[@]}" generate "$case"
  "${gradfold[@]}" train "$case"
fi
