"""Place values among their feature's quantiles."""

import numpy as np

from rpdask.kernels.jit import kernel
from rpdask.kernels.lanes import count, first, load_first, width
from rpdask.kernels.scoring import Floats, Integers


def place(values: Floats, features: Integers, knots: Floats) -> Floats:
    """Give each value's place, from 0 to 1, among the sorted `knots[feature]`.

    `features` is repeated as often as the values need. A tie gets the middle of its run.
    """
    places = np.array(values, np.float64, order="C")
    _place(places.reshape(-1, max(len(features), 1)), features.astype(np.int64), knots)
    return places


@kernel
def _place(values: Floats, features: Integers, knots: Floats) -> None:
    last = knots.shape[1] - 1
    for row in values:
        for j in range(len(features)):
            own, value, below, reached = knots[features[j]], row[j], 0, 0
            for k in range(0, len(own), width(own)):
                some, live = load_first(own, k, len(own) - k), first(own, len(own) - k)
                below, reached = (
                    below + count(live & (some < value)),
                    reached + count(live & (some <= value)),
                )
            if reached > below:
                row[j] = (below + reached - 1) / (2 * last)
            elif below == 0 or below > last:
                row[j] = below > 0
            else:
                row[j] = (below - (own[below] - value) / (own[below] - own[below - 1])) / last
