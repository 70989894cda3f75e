#!/bin/bash
# A small, long job that submits the workers which a site config describes, and replaces them.
#     sbatch deploy/driver.sbatch deploy/site.toml samples.csv --label diagnosis -o model.rpd
# Activate the environment that has rpdask before you submit, or add that line here.
#SBATCH --job-name=rpdask-driver
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# A job resumes if it is requeued, or submitted again with the same arguments. While it runs,
# it locks the checkpoint, so a second job stops at once. The file is kept.
checkpoint=rpdask-$(cksum <<< "$*" | cut -d " " -f 1).checkpoint
exec rpdask fit --cluster "$1" --seed 1 --checkpoint "$checkpoint" "${@:2}"
