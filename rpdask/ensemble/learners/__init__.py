"""Base learners. Each is one subclass of `Learner`, in a file of its own."""

from rpdask.ensemble.learners.base import Learner
from rpdask.ensemble.learners.discriminant import Linear, Quadratic
from rpdask.ensemble.learners.logistic import Logistic
from rpdask.ensemble.learners.nearest import Nearest

BUILT_IN: dict[str, type[Learner]] = {
    "lda": Linear,
    "qda": Quadratic,
    "knn": Nearest,
    "logistic": Logistic,
}
