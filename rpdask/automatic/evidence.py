"""Choose a ridge's penalty by marginal likelihood, which is steadier than cross-validation.

The penalty is the ratio of the noise's variance to the signal's, in a normal model with random
coefficients. It is in units of the rows' total variance.
"""

import numpy as np

from rpdask._typing import Floats
from rpdask.data.sources import spaced_rows

_PENALTIES = np.logspace(-5, 2, 29)
_MAX_ROWS = 600  # The ratio does not depend on the number of rows, so some are enough.


def penalty_from_kernel(kernel: Floats, targets: Floats) -> float:
    """Find the likeliest penalty, from the rows' inner products in units of their variance."""
    some = spaced_rows(len(kernel), _MAX_ROWS)
    kernel = kernel[np.ix_(some, some)]
    means = kernel.mean(axis=0)
    spectrum, axes = np.linalg.eigh(kernel - means - means[:, None] + means.mean())
    centered = targets[some] - targets[some].mean(axis=0)
    return _likeliest(spectrum, np.square(axes.T @ centered).sum(axis=1), centered)


def penalty_from_scatter(scatter: Floats, overlaps: Floats, centered_targets: Floats) -> float:
    """Find the same from X'X and X'y, for centred features X whose total variance is 1."""
    spectrum, axes = np.linalg.eigh(scatter)
    explained = np.square(axes.T @ overlaps).sum(axis=1) / np.maximum(spectrum, 1e-12)
    return _likeliest(spectrum, explained, centered_targets)


def _likeliest(spectrum: Floats, explained: Floats, centered_targets: Floats) -> float:
    """Try each penalty. `explained` is the targets' sum of squares along each eigenvector."""
    ratios = np.maximum(spectrum, 0) / _PENALTIES[:, None]
    left = np.square(centered_targets).sum() - (ratios / (1 + ratios)) @ explained
    n_free = len(centered_targets) - 1
    # This is -2 log L, with the noise's variance and the intercept taken out.
    deviances = np.log1p(ratios).sum(axis=1) + n_free * np.log(np.maximum(left, 1e-300))
    return float(_PENALTIES[deviances.argmin()])
