"""From a plan to Dask tasks, and the checkpoints that record their results."""
