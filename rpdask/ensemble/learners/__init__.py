"""Base learners. Each is one subclass of `Learner`, in a file of its own."""

from rpdask.ensemble.learners.base import Learner
from rpdask.ensemble.learners.discriminant import Linear, Quadratic
from rpdask.ensemble.learners.logistic import Logistic
from rpdask.ensemble.learners.nearest import Nearest
from rpdask.ensemble.learners.tree import Tree

BUILT_IN: dict[str, type[Learner]] = {
    "lda": Linear,
    "qda": Quadratic,
    "knn": Nearest,
    "logistic": Logistic,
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
    return Tree if name == "tree" else BUILT_IN[name]
