"""Base learners. Each is one subclass of `Learner`, in a file of its own."""

from rpdask.ensemble.learners.base import Learner, TrainingShape
from rpdask.ensemble.learners.discriminant import Linear, Quadratic
from rpdask.ensemble.learners.kmeans import KMeans
from rpdask.ensemble.learners.logistic import Logistic
from rpdask.ensemble.learners.nearest import Nearest
from rpdask.ensemble.learners.tree import Tree

__all__ = ["BUILT_IN", "Learner", "TrainingShape", "find_learner"]

# The one registry. A classifier that is listed here, under its `name`, can be a `base`, in Python
# and on the command line. The automatic ensemble tries it, and `save` stores it.
BUILT_IN: dict[str, type[Learner]] = {
    "lda": Linear,
    "qda": Quadratic,
    "knn": Nearest,
    "logistic": Logistic,
    "tree": Tree,
}


def find_learner(name: str) -> type[Learner]:
    """Look up the class of a learner that a stored model names."""
    # These two are imported late, as they need scikit-learn and a worker's blocks may not.
    if name == "external":
        from rpdask.ensemble.learners.external import External

        return External
    if name == "mixture":
        from rpdask.ensemble.learners.mixture import Clusters

        return Clusters
    if name == "kmeans":
        return KMeans
    if name not in BUILT_IN:
        raise LookupError(f"it needs the base learner {name!r}, which is not registered")
    return BUILT_IN[name]
