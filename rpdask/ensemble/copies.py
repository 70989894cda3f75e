"""Find the rows that a projection makes equal, as axis projections of counts or genotypes do."""

from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers

_MIN_ROWS = 300  # Fewer cannot repay the search.
_SAMPLE = 150


class Copies(NamedTuple):
    """Groups of equal rows."""

    originals: Integers  # (n_groups,): one row of each
    groups: Integers  # (n_rows,)


def has_copies(projected: Floats) -> bool:
    """Guess from a sample whether many rows of (..., n_components, n_rows) are equal."""
    if projected.shape[-1] < _MIN_ROWS:
        return False
    keys = np.sort(_mix(projected[..., :: projected.shape[-1] // _SAMPLE]))
    return bool(np.mean(keys[..., 1:] == keys[..., :-1]) > 0.03)


def find_copies(rows: Floats, classes: Integers | None = None) -> Copies:
    """Group rows of shape (n_components, n_rows). Only equal rows of one class share a group."""
    if classes is not None:
        rows = np.vstack([rows, classes * np.abs(rows).max(initial=1e-300)])
    order = np.argsort(_mix(rows))
    ordered = rows.take(order, axis=1)
    starts = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    groups = np.empty_like(order)
    groups[order] = starts.cumsum() - 1
    return Copies(order[starts], groups)


def _mix(rows: Floats) -> Floats:
    """Give each row one number, which unequal rows seldom share."""
    return np.einsum("j,...jn->...n", np.cos(np.arange(rows.shape[-2])), rows)
