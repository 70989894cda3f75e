"""The k-nearest-neighbour kernels."""
