"""Find the rows that a projection makes equal, as axis projections of counts or genotypes do."""

from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers

_MIN_ROWS = 300  # With fewer, looking for copies takes longer than it saves.
_ROWS_TO_INSPECT = 150
_MIN_SHARE_OF_COPIES = 0.03


class Copies(NamedTuple):
    """Groups of equal rows."""

    originals: Integers  # (n_groups,): one row of each
    groups: Integers  # (n_rows,): the group of each row


def has_copies(projected: Floats) -> bool:
    """Guess from a sample whether many rows of (..., n_components, n_rows) are equal."""
    if projected.shape[-1] < _MIN_ROWS:
        return False
    step = projected.shape[-1] // _ROWS_TO_INSPECT
    hashes = np.sort(_hash_rows(projected[..., ::step]))
    return bool(np.mean(hashes[..., 1:] == hashes[..., :-1]) > _MIN_SHARE_OF_COPIES)


def find_copies(rows: Floats, classes: Integers | None = None) -> Copies:
    """Group rows of shape (n_components, n_rows). Only equal rows of one class share a group."""
    if classes is not None:
        # The class becomes one more component, as large as the others so that none is lost.
        rows = np.vstack([rows, classes * np.abs(rows).max(initial=1e-300)])
    order = np.argsort(_hash_rows(rows))
    ordered = rows.take(order, axis=1)
    starts = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    groups = np.empty_like(order)
    groups[order] = starts.cumsum() - 1
    return Copies(order[starts], groups)


def _hash_rows(rows: Floats) -> Floats:
    """Reduce each row to one number, which unequal rows seldom share."""
    return np.einsum("j,...jn->...n", np.cos(np.arange(rows.shape[-2])), rows)
