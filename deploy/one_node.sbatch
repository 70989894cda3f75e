#!/bin/bash
# One node is enough for most fits: rpdask takes a thread for each core of the job.
#     sbatch deploy/one_node.sbatch samples.csv --label diagnosis -o model.rpd
# Activate the environment that has rpdask before you submit, or add that line here.
#SBATCH --job-name=rpdask-fit
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue

# A job that is requeued keeps its ID, and so resumes.
checkpoint=rpdask-$SLURM_JOB_ID.checkpoint
rpdask fit --seed 1 --checkpoint "$checkpoint" "$@" && rm -f "$checkpoint"
