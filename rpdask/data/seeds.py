"""Where every random draw of a fit comes from.

A fit draws one seed from the user's `random_state`. All else is derived from that seed and from
names or indices, never from the order in which tasks run.
"""

import zlib

import numpy as np

from rpdask._typing import RandomStateLike

# Raise this when a seed comes to give other candidates, so that no checkpoint is misread.
DRAWS_VERSION = 1


def draw_seed(random_state: RandomStateLike) -> int:
    """Draw the number from which all of a fit's draws follow."""
    from sklearn.utils import check_random_state  # Workers use this module without scikit-learn.

    return int(check_random_state(random_state).randint(2**63 - 1, dtype=np.int64))


def derive_seed(seed: int, part: str | int) -> int:
    """Derive the seed of a named or numbered part of a fit.

    Seeds that differ by one give independent draws, since the kernels hash them.
    """
    step = zlib.crc32(part.encode()) if isinstance(part, str) else part
    return seed + step


def shuffler(seed: int) -> np.random.RandomState:
    """Make the generator that shuffles rows. NumPy never changes this one's stream."""
    return np.random.RandomState(seed % 2**32)
