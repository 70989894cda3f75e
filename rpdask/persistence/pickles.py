"""Open pickles of format version 1, which name classes that have since moved or changed."""

from typing import Any, ClassVar

from joblib.numpy_pickle import NumpyUnpickler
from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap

import rpdask
from rpdask._files import PathLike
from rpdask.ensemble.learners import find_learner
from rpdask.persistence.migrations import part_from_version_1
from rpdask.persistence.schema import MODELS

# The classes that a version 1 model held. A learner's attributes were today's settings.
_LEARNERS = {
    "Linear": "lda",
    "Quadratic": "qda",
    "Nearest": "knn",
    "Logistic": "logistic",
    "Tree": "tree",
    "External": "external",
    "Clusters": "mixture",
}
_TAGS = {
    "Blocks": "blocks",
    "Scaling": "scaling",
    "Mixture": "mixture",
    "Family": "family",
    "Encoding": "encoding",
    "Preparation": "preparation",
    "Schema": "schema",
}
# The attributes of those that were tuples, in order.
_POSITIONAL = {
    "scaling": ("center", "factor"),
    "mixture": ("weights", "means", "covariances", "chances"),
    "family": ("covariance", "floors", "level_counts"),
}


def load_pickle(path: PathLike) -> Any:
    """Open a file that pickle or joblib wrote, with models of any release of rpdask in it.

    Pickles written by rpdask 0.2.0 or earlier need this function. Later ones also open with
    `pickle.load` or `joblib.load`. A pickle can run any code, so open only files that you trust.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    object
        What was pickled, such as an estimator, a pipeline or a list.

    Examples
    --------
    >>> import pathlib, pickle, rpdask
    >>> model = rpdask.RPEnsembleClassifier("qda")
    >>> _ = pathlib.Path("model.pickle").write_bytes(pickle.dumps(model))
    >>> rpdask.load_pickle("model.pickle")
    RPEnsembleClassifier(base='qda')
    """
    # joblib's reader also reads plain pickles, and undoes any compression.
    with open(path, "rb") as file, _validate_fileobject_and_memmap(file, path) as (contents, _):
        return _MigratingUnpickler(str(path), contents, ensure_native_byte_order=True).load()


class _MigratingUnpickler(NumpyUnpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("rpdask."):
            if name in MODELS:
                return getattr(rpdask, name)
            if name in _LEARNERS:
                return find_learner(_LEARNERS[name])
            if name in _TAGS:
                return type(name, (_OldPart,), {"tag": _TAGS[name]})
        return super().find_class(module, name)


class _OldPart:
    """Receives what a pickle stored for one part, and becomes today's part."""

    tag: ClassVar[str]

    def __new__(cls, *values: Any) -> Any:
        if cls.tag not in _POSITIONAL:
            return super().__new__(cls)  # Its attributes follow, through `__setstate__`.
        return part_from_version_1(cls.tag, dict(zip(_POSITIONAL[cls.tag], values, strict=True)))

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        # The pickle may already refer to this very object, so it changes in place.
        part = part_from_version_1(self.tag, attributes)
        vars(self).update(vars(part))
        self.__class__ = type(part)
