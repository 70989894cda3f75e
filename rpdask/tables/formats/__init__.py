"""The first step of reading: each file format gives a `Grid`. Start at `opening`."""
