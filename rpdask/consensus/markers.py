"""Find the features that set each cluster apart."""

import numpy as np

from rpdask._typing import Floats, Integers, Matrix
from rpdask.data.normalizing import reciprocals
from rpdask.data.scaling import describe_columns


def marker_effects(X: Matrix, labels: Integers, cluster: int) -> Floats:
    """Compute how far each feature's mean in a cluster lies above that of the other rows.

    The unit is the feature's deviation within the two sides. A tenth of the typical deviation is
    added to it, or features that hardly vary would lead by chance.
    """
    inside = describe_columns(X[labels == cluster])
    outside = describe_columns(X[labels != cluster])
    deviations = np.hypot(inside.deviations, outside.deviations) / np.sqrt(2)
    differences = inside.means - outside.means
    varying = deviations[deviations > 0]
    floor = 0.1 * (np.median(varying) if varying.size else np.abs(differences).max())
    return differences * reciprocals(deviations + floor)
