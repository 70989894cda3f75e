#!/bin/bash
# One node is enough for most fits: rpdask takes a thread for each core of the job.
#     sbatch deploy/one_node.sbatch samples.csv --label diagnosis -o model.rpd
# Activate the environment that has rpdask before you submit, or add that line here.
#SBATCH --job-name=rpdask-fit
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# A job resumes if it is requeued, or submitted again with the same arguments. While it runs,
# it locks the checkpoint, so a second job stops at once. The file is kept.
checkpoint=rpdask-$(cksum <<< "$*" | cut -d " " -f 1).checkpoint
exec rpdask fit --seed 1 --checkpoint "$checkpoint" "$@"
