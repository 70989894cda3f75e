"""Numba functions over arrays."""
