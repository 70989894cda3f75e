"""Orthonormal frames, for stacks of matrices too small to repay a LAPACK call each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rpdask.kernels.compiler.jit import vectorized_kernel
from rpdask.kernels.covariance import dot


def orthonormalize(matrices: NDArray[Any]) -> NDArray[np.float64]:
    """Apply Gram-Schmidt to the rows of each matrix, which must be independent."""
    frames = np.array(matrices, np.float64, order="C")
    _gram_schmidt(frames.reshape(-1, *frames.shape[-2:]))
    return frames


@vectorized_kernel
def _gram_schmidt(frames: NDArray[np.float64]) -> None:
    for frame in frames:
        for i in range(len(frame)):
            row = frame[i]
            for earlier in frame[:i]:
                overlap = dot(row, earlier, len(row))
                for j in range(len(row)):
                    row[j] -= overlap * earlier[j]
            shrink = 1 / np.sqrt(dot(row, row, len(row)))
            for j in range(len(row)):
                row[j] *= shrink
