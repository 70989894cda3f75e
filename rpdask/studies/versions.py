"""The version of each method's algorithm, which keeps old and new runs of a study apart."""

import json
from collections.abc import Iterator, Mapping

import sklearn

# Raise a class's number when the same data, settings and seed come to give other predictions.
ALGORITHM_VERSIONS = {
    "RPEnsembleClassifier": 1,
    "RPEnsembleRegressor": 1,
    "AutoRPEnsembleClassifier": 2,
    "AutoRPEnsembleRegressor": 1,
    "RPEnsembleClustering": 2,
    "DiscriminantAnalysis": 1,
    "MixtureModel": 1,
}


def current_algorithm(settings: str) -> str:
    """Name the algorithms that a method with these settings uses today, with their versions."""
    return _describe(settings, ALGORITHM_VERSIONS, sklearn.__version__)


def first_algorithm(settings: str, sklearn_version: str) -> str:
    """Name the algorithms of a run that was stored before they had versions."""
    return _describe(settings, dict.fromkeys(ALGORITHM_VERSIONS, 1), sklearn_version)


def _describe(settings: str, versions: Mapping[str, int], sklearn_version: str) -> str:
    algorithms = [
        f"{name} {versions[name]}" if name in versions else f"scikit-learn {sklearn_version}"
        for name in _class_names(json.loads(settings))
    ]
    return ", ".join(dict.fromkeys(algorithms))


def _class_names(setting: object) -> Iterator[str]:
    """Find every estimator in a method's settings, such as an ensemble and its base learner."""
    match setting:
        case [str(name), dict(arguments)]:
            yield name
            yield from _class_names(list(arguments.values()))
        case list(items):
            for item in items:
                yield from _class_names(item)
