#!/bin/bash
# Fit a model to an atlas of cells, and label new cells with it, on the workers of a site config.
#     sbatch deploy/cells.sbatch deploy/site.toml atlas.h5ad cell_type new.h5ad results
# Workers read their own cells, so both files must be on a file system that all nodes share.
# Activate the environment that has rpdask and its extra "cells" before you submit.
#SBATCH --job-name=rpdask-cells
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

set -euo pipefail
site=$1 atlas=$2 label=$3 new=$4 results=$5
mkdir -p "$results"

# A job that is requeued, or submitted again, resumes its fit from the checkpoint.
trap : TERM  # When the job is ended, wait for rpdask to cancel its workers.
rpdask fit "$atlas" --label "$label" --unassigned 0.05 --cluster "$site" --seed 1 \
    --checkpoint "$results/fit.checkpoint" -o "$results/model.rpd"
rpdask predict "$results/model.rpd" "$new" --cluster "$site" -o "$results/predictions.parquet"
