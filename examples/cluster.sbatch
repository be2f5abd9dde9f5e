#!/usr/bin/env bash
# Compares algorithms on a Slurm cluster, with a task for each GPU. From the top of the checkout:
#
#   sbatch --nodes 4 examples/cluster.sbatch [more flags for tutti run]
#
#SBATCH --job-name=tutti
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --exclusive
#SBATCH --time=30
set -euo pipefail
tutti=${TUTTI:-build/tutti}

# Every task must see all its node's GPUs, or they cannot reach each other's memory.
srun --ntasks-per-node=1 --ntasks="$SLURM_JOB_NUM_NODES" --label "$tutti" doctor

# SQLite is unsafe on NFS with several writers, so each job has a store of its own.
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" "$tutti" run --size 1K..1G \
    --algo ring,tree,nvls_tree,rack_ring --name "slurm-$SLURM_JOB_ID" --db "tutti-$SLURM_JOB_ID.db" "$@"
