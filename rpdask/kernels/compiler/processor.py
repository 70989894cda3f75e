"""The constants that depend on the processor. They change the speed, and never a result.

`benchmarks/speed.py` measures their effect, and its `--avx2` option imitates an AVX2 processor.
"""

import platform
from typing import NamedTuple

import numba
from llvmlite import binding


class Tuning(NamedTuple):
    """How the search for neighbours uses one kind of processor."""

    tile_bytes: int  # The width of a tile of queries: 16, 32 or 64.
    n_accumulators: int  # The distances that are summed at once: 2, 4 or 8.
    # A k-d tree beats brute force from this many points, times 1.3 for each dimension.
    min_tree_points: int


# Sorting keeps 11 tiles in registers, and summing 8 distances keeps 10.
TUNINGS = {
    # 32 registers of 64 bytes
    "avx512": Tuning(tile_bytes=64, n_accumulators=8, min_tree_points=700),
    # 16 registers of 32 bytes
    "avx2": Tuning(tile_bytes=32, n_accumulators=8, min_tree_points=600),
    # 32 registers of 16 bytes, so a tile takes two
    "neon": Tuning(tile_bytes=32, n_accumulators=8, min_tree_points=600),
    # 16 registers of 16 bytes
    "other": Tuning(tile_bytes=16, n_accumulators=8, min_tree_points=600),
}


def instruction_set(machine: str, features: str) -> str:
    """Choose a key of `TUNINGS`, given LLVM's list of features, such as "+avx2,-avx512f"."""
    if machine.lower() in ("aarch64", "arm64"):
        return "neon"
    if "+avx512f" in features.split(","):
        return "avx512"
    if "+avx2" in features.split(","):
        return "avx2"
    return "other"


def _features() -> str:
    """List the features that Numba compiles for, which NUMBA_CPU_FEATURES can override."""
    if numba.config.CPU_FEATURES is not None:  # type: ignore[attr-defined]
        return str(numba.config.CPU_FEATURES)  # type: ignore[attr-defined]
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list them on every system.
        return ""


INSTRUCTION_SET = instruction_set(platform.machine(), _features())
TUNING = TUNINGS[INSTRUCTION_SET]
