"""Studies: a grid of data, training sizes, repeats and methods, run as stored tasks."""
