"""Rows of features: their sources, scaling, missing cells, folds and seeds."""
