"""Orthonormal frames, for stacks of matrices too small to repay a LAPACK call each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpdask.kernels.jit import kernel, subroutine
from rpdask.kernels.lanes import full, load_first, total, width


def orthonormalize(matrices: NDArray[Any]) -> NDArray[np.float64]:
    """Apply Gram-Schmidt to the rows of each matrix, which must be independent."""
    frames = np.array(matrices, np.float64, order="C")
    _gram_schmidt(frames.reshape(-1, *frames.shape[-2:]))
    return frames


@subroutine
def _dot(left: NDArray[np.float64], right: NDArray[np.float64]) -> float:
    sums = full(left, 0.0)
    for start in range(0, len(left), width(left)):
        remaining = len(left) - start
        sums += load_first(left, start, remaining) * load_first(right, start, remaining)
    return total(sums)


@kernel
def _gram_schmidt(frames: NDArray[np.float64]) -> None:
    for frame in frames:
        for i in range(len(frame)):
            row = frame[i]
            for earlier in frame[:i]:
                overlap = _dot(row, earlier)
                for j in range(len(row)):
                    row[j] -= overlap * earlier[j]
            shrink = 1 / np.sqrt(_dot(row, row))
            for j in range(len(row)):
                row[j] *= shrink
