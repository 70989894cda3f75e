"""Ensemble clustering: embed the rows, cluster them in blocks, merge the blocks, and choose k."""
