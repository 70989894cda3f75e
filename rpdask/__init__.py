"""The random-projection ensemble classifier, on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rpdask import datasets, plotting, rpensemble
    from rpdask.clusters.opening import job_script, open_cluster
    from rpdask.estimators.auto import AutoRPEnsembleClassifier
    from rpdask.estimators.classifier import RPEnsembleClassifier, delayed_blocks
    from rpdask.estimators.clustering import RPEnsembleClustering
    from rpdask.estimators.convergence import error_by_blocks
    from rpdask.estimators.discriminant import DiscriminantAnalysis
    from rpdask.estimators.mixture import MixtureModel
    from rpdask.estimators.regressor import RPEnsembleRegressor
    from rpdask.files.models import load, save
    from rpdask.files.tables.reader import read_table
    from rpdask.jobs.studies.running import load_study, run_study

__version__ = "0.2.0"
__all__ = [
    "AutoRPEnsembleClassifier",
    "DiscriminantAnalysis",
    "MixtureModel",
    "RPEnsembleClassifier",
    "RPEnsembleClustering",
    "RPEnsembleRegressor",
    "datasets",
    "delayed_blocks",
    "error_by_blocks",
    "job_script",
    "load",
    "load_study",
    "open_cluster",
    "plotting",
    "read_table",
    "rpensemble",
    "run_study",
    "save",
]

# Imported on first use, so that `rpdask --help` and the workers do not pay for scikit-learn.
_HOMES = {
    "AutoRPEnsembleClassifier": "estimators.auto",
    "DiscriminantAnalysis": "estimators.discriminant",
    "MixtureModel": "estimators.mixture",
    "RPEnsembleClassifier": "estimators.classifier",
    "RPEnsembleClustering": "estimators.clustering",
    "RPEnsembleRegressor": "estimators.regressor",
    "delayed_blocks": "estimators.classifier",
    "error_by_blocks": "estimators.convergence",
    "job_script": "clusters.opening",
    "load": "files.models",
    "load_study": "jobs.studies.running",
    "open_cluster": "clusters.opening",
    "read_table": "files.tables.reader",
    "run_study": "jobs.studies.running",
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
