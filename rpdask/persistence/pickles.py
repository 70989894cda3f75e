"""Open pickles of format version 1, which name classes that have since moved or changed."""

import copyreg
from typing import Any, ClassVar

from joblib.numpy_pickle import NumpyUnpickler
from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap

import rpdask
from rpdask._files import PathLike
from rpdask.ensemble.learners import find_learner
from rpdask.persistence.migrations import part_from_version_1
from rpdask.persistence.schema import MODELS
from rpdask.tables.table import Table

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
        if module.startswith("rpdask.files.") and name == "Table":
            return _OldTable
        found = super().find_class(module, name)
        return _reconstruct if found is vars(copyreg)["_reconstructor"] else found


def _reconstruct(cls: type, base: type, state: Any) -> Any:
    """Make an object as protocols 0 and 1 do, which call the `__new__` of a built-in base."""
    if issubclass(cls, _OldPart) and base is tuple:
        return cls(*state)
    return vars(copyreg)["_reconstructor"](cls, base, state)


class _OldTable:
    """Becomes today's `Table`, with defaults for the fields that it has gained."""

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        _become(self, Table(**attributes))


class _OldPart:
    """Receives what a pickle stored for one part, and becomes today's part."""

    tag: ClassVar[str]

    def __new__(cls, *values: Any) -> Any:
        if cls.tag not in _POSITIONAL:
            return super().__new__(cls)  # Its attributes follow, through `__setstate__`.
        return part_from_version_1(cls.tag, dict(zip(_POSITIONAL[cls.tag], values, strict=True)))

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        _become(self, part_from_version_1(self.tag, attributes))


def _become(old: object, new: object) -> None:
    """Change an object in place, since the pickle may already refer to it."""
    vars(old).update(vars(new))
    old.__class__ = type(new)
