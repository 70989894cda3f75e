"""Rows in a Dask array, which a mixture visits chunk by chunk without gathering them."""

from typing import Any

import dask
import numpy as np
from sklearn.utils.validation import check_array

from rpdask._typing import Floats
from rpdask.kernels.expectation import Densities, Sums
from rpdask.mixtures.em import expectation_over
from rpdask.mixtures.encoding import Encoding


class TallRows:
    """A numeric Dask array. Each pass computes its chunks again, unless it was persisted."""

    def __init__(self, X: Any) -> None:
        if X.ndim != 2:
            raise ValueError(f"X must have two axes, and it has {X.ndim}.")
        self._chunks = X.rechunk({1: -1}).to_delayed().ravel().tolist()

    def sample(self, n_rows: int, seed: int) -> tuple[Floats, Floats]:
        """Give about `n_rows` random rows, and rows that hold each feature's extremes."""
        sizes = dask.compute(*map(dask.delayed(len), self._chunks))
        share, take = n_rows / max(sum(sizes), 1), dask.delayed(_sample)
        parts = dask.compute(
            *(take(x, share, [seed, i]) for i, x in enumerate(self._chunks) if sizes[i])
        )
        if not parts:
            raise ValueError("X has no rows.")
        rows, extremes = map(np.concatenate, zip(*parts, strict=True))
        return rows, extremes

    def expect(self, encoding: Encoding, densities: Densities) -> tuple[float, Sums]:
        """Take the E step, with a task for each chunk."""
        shared = dask.delayed((encoding, densities), traverse=False)
        totals, sums = zip(
            *dask.compute(*(dask.delayed(_expect)(chunk, shared) for chunk in self._chunks)),
            strict=True,
        )
        return sum(totals), Sums._make(np.sum(part, axis=0) for part in zip(*sums, strict=True))


def _sample(chunk: Any, share: float, seed: list[int]) -> tuple[Floats, Floats]:
    rows = check_array(chunk, dtype=np.float64, ensure_all_finite="allow-nan")
    # The minimum shows a NaN anywhere in the column, and the other two pass over it.
    extremes = np.array([rows.min(axis=0), np.fmin.reduce(rows), np.fmax.reduce(rows)])
    return rows[np.random.default_rng(seed).random(len(rows)) < share], extremes


def _expect(chunk: Any, shared: tuple[Encoding, Densities]) -> tuple[float, Sums]:
    encoding, densities = shared
    return expectation_over(encoding.columns(np.asarray(chunk), {}))(densities)
