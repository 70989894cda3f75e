#!/bin/bash
# Run a study on worker jobs. Submit it again to resume.
#     sbatch deploy/study.sbatch deploy/site.toml studies/paper_models.toml -o results/
# Activate the environment that has rpdask before you submit, or add that line here.
#SBATCH --job-name=rpdask-study
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

exec rpdask experiment --cluster "$1" "${@:2}"
