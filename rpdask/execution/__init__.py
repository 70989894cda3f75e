"""Batches of tasks on Dask, with progress and cancellation. Nothing here is statistics."""
