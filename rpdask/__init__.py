"""The random-projection ensemble classifier, on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rpdask import datasets, rpensemble
    from rpdask.clusters.opening import job_script, open_cluster
    from rpdask.estimators.classifier import RPEnsembleClassifier, delayed_blocks
    from rpdask.files.models import load, save
    from rpdask.files.tables.reader import read_table

__version__ = "0.1.0"
__all__ = [
    "RPEnsembleClassifier",
    "datasets",
    "delayed_blocks",
    "job_script",
    "load",
    "open_cluster",
    "read_table",
    "rpensemble",
    "save",
]

# Imported on first use, so that `rpdask --help` and the workers do not pay for scikit-learn.
_HOMES = {
    "RPEnsembleClassifier": "estimators.classifier",
    "delayed_blocks": "estimators.classifier",
    "open_cluster": "clusters.opening",
    "job_script": "clusters.opening",
    "read_table": "files.tables.reader",
    "load": "files.models",
    "save": "files.models",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"rpdask.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"rpdask.{name}")
    raise AttributeError(f"module 'rpdask' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
