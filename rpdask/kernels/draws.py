"""Random draws that depend on nothing but a 64-bit key.

The bits are SplitMix64's (Steele, Lea and Flood 2014), which can be read at any position. So any
worker can draw any candidate, and normals come ten times as fast as from NumPy's generators.
"""

import numpy as np
from numpy.typing import NDArray

from rpdask._typing import Keys
from rpdask.kernels.compiler.jit import kernel, subroutine, vectorized_kernel
from rpdask.kernels.compiler.lanes import log, sqrt
from rpdask.kernels.compiler.tiles import MAX_LANES, load, store


@subroutine
def _bits(key: np.uint64, position: int) -> np.uint64:
    bits = key + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@subroutine
def uniform(key: np.uint64, position: int) -> float:
    """Return the key's draw at `position`, uniform from 0 up to but not including 1."""
    return (_bits(key, position) >> np.uint64(11)) * 2.0**-53


def child_keys(keys: Keys, positions: range) -> Keys:
    """Derive from each key an independent one for each position, along a new last axis."""
    children = np.empty((keys.size, len(positions)), np.uint64)
    _fill_keys(keys.flatten(), positions.start, children)
    return children.reshape(*keys.shape, -1)


@kernel
def _fill_keys(keys: Keys, start: int, children: Keys) -> None:
    for i in range(children.shape[0]):
        for j in range(children.shape[1]):
            children[i, j] = _bits(keys[i], start + j)


def normals(keys: Keys, shape: tuple[int, int], deviation: float) -> NDArray[np.float32]:
    """Draw a matrix of independent, centred normals for each key."""
    size = shape[0] * shape[1]
    # The last matrix spills over its end, as each of the others spills into the next.
    draws = np.empty(keys.size * size + 2 * MAX_LANES, np.float32)
    bits = np.empty(-(-size // (2 * MAX_LANES)) * MAX_LANES, np.uint64)
    _fill_normals(keys.flatten(), size, deviation, bits, bits.view(np.int32), draws)
    return draws[: keys.size * size].reshape(*keys.shape, *shape)


@vectorized_kernel
def _fill_normals(
    keys: Keys,
    size: int,
    deviation: float,
    bits: Keys,
    halves: NDArray[np.int32],
    draws: NDArray[np.float32],
) -> None:
    for i in range(len(keys)):
        key = keys[i]
        matrix = draws[i * size :]
        for position in range(len(bits)):
            bits[position] = _bits(key, position)
        for position in range(len(halves)):  # Uniform on (-1, 1), and never 0.
            matrix[position] = np.float32(halves[position] | 1) * np.float32(2.0**-31)
        # Which draws pair up depends on MAX_LANES, which is the same on every processor.
        for start in range(0, size, 2 * MAX_LANES):
            # Box and Muller's transform, with the sine and cosine doubled from half the angle.
            u = load(matrix, start)
            angle = load(matrix, start + MAX_LANES) * (np.pi / 2)
            radius = deviation * sqrt(0.0 - log(u * u))
            t = angle * angle
            sine = -1 / 5040 + t * (1 / 362880 - t * (1 / 39916800))
            sine = angle * (1 + t * (-1 / 6 + t * (1 / 120 + t * sine)))
            cosine = -1 / 720 + t * (1 / 40320 - t * (1 / 3628800))
            cosine = 1 + t * (-1 / 2 + t * (1 / 24 + t * cosine))
            store(matrix, start, radius * (1 - 2 * sine * sine))
            store(matrix, start + MAX_LANES, radius * (2 * sine * cosine))


def subsets(
    keys: Keys, size: int, population: int, cumulative_weights: NDArray[np.float64] | None = None
) -> NDArray[np.int64]:
    """Draw `size` different integers below `population` for each key, in random order.

    Each is as likely as any other, unless `cumulative_weights` sums up their positive weights.
    """
    if cumulative_weights is None:
        cumulative_weights = np.empty(0)
    chosen = np.empty((keys.size, size), np.int64)
    taken = np.zeros(population, np.bool_)
    _fill_subsets(keys.flatten(), cumulative_weights, taken, chosen)
    return chosen.reshape(*keys.shape, size)


@kernel
def _fill_subsets(
    keys: Keys,
    cumulative_weights: NDArray[np.float64],
    taken: NDArray[np.bool_],
    chosen: NDArray[np.int64],
) -> None:
    for i in range(len(keys)):
        position = n_chosen = 0
        while n_chosen < chosen.shape[1]:
            draw = uniform(keys[i], position)
            if len(cumulative_weights):
                pick = _first_above(cumulative_weights, draw * cumulative_weights[-1])
            else:
                pick = int(draw * len(taken))
            position += 1
            if not taken[pick]:
                taken[pick] = True
                chosen[i, n_chosen] = pick
                n_chosen += 1
        for member in chosen[i]:
            taken[member] = False


@subroutine
def _first_above(ascending: NDArray[np.float64], value: float) -> int:
    """Find the first entry above `value`, by bisection without branches."""
    low = 0
    length = len(ascending)
    while length > 1:
        half = length // 2
        low += half * (ascending[low + half - 1] <= value)
        length -= half
    return low
