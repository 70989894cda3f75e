"""The random-projection ensemble classifier, on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rpdask import datasets, rpensemble
    from rpdask.estimators.classifier import RPEnsembleClassifier, delayed_blocks
    from rpdask.files.models import load, save

__version__ = "0.1.0"
__all__ = ["RPEnsembleClassifier", "datasets", "delayed_blocks", "load", "rpensemble", "save"]

# Imported on first use, so that `rpdask --help` and the workers do not pay for scikit-learn.
_HOMES = {
    "RPEnsembleClassifier": "estimators.classifier",
    "delayed_blocks": "estimators.classifier",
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
