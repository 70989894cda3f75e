"""A study's data sets and methods. Each has an identity that changes whenever its results would."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators
from sklearn.utils.validation import has_fit_parameter

from rpdask._typing import Floats, Integers
from rpdask._validation import check_choice, check_count, check_flag
from rpdask.data import filling
from rpdask.data.folds import draw_train_and_test
from rpdask.datasets import make_paper_model
from rpdask.estimators.auto import AutoRPEnsembleClassifier
from rpdask.estimators.classifier import RPEnsembleClassifier
from rpdask.estimators.decision import check_risk
from rpdask.estimators.discriminant import DiscriminantAnalysis
from rpdask.estimators.settings import MAX_BLOCKS
from rpdask.execution.fingerprints import describe, digest
from rpdask.studies.versions import current_algorithm
from rpdask.tables.reader import read_table

_OURS = {
    kind.__name__: kind
    for kind in (RPEnsembleClassifier, AutoRPEnsembleClassifier, DiscriminantAnalysis)
}
OPAQUE = "<object>"  # Marks a setting whose text does not tell what it does.
_THE_STUDYS_OWN = ("random_state", "n_jobs", "checkpoint", "progress")
_MAX_SIMULATED_CELLS = 10**9


class Split(NamedTuple):
    """Training and test rows, and the training rows' groups if they have any."""

    X: Floats
    y: Any
    X_test: Floats
    y_test: Any
    groups: Integers | None = None


@dataclass(frozen=True)
class Data:
    """Rows from a file, or the arguments of one of the paper's models."""

    name: str
    identity: str
    most_rows: int
    model: dict[str, Any] | None = None
    X: Any = None
    y: Any = None
    fill: str = ""  # "median" or "mean", if any cell is missing.
    groups: Integers | None = None
    strata: Integers | None = None  # The class indices, if splits are to keep their proportions.

    def split(self, n_train: int, n_test: int, seed: int) -> Split:
        """Draw training and test rows. Missing cells are filled from the training rows alone."""
        rng = np.random.RandomState(seed)
        if self.model is not None:
            train, test = (
                make_paper_model(n_samples=n, random_state=rng, **self.model)
                for n in (n_train, n_test)
            )
            return Split(*train, *test)
        rows, held_out = draw_train_and_test(
            len(self.y), n_train, n_test, rng, self.groups, self.strata
        )
        X, X_test = self.X[rows], self.X[held_out]
        if self.fill:
            values = np.nan_to_num(filling.learn_fill_values(X, self.fill))
            X, X_test = filling.fill(X, values), filling.fill(X_test, values)
        groups = None if self.groups is None else self.groups[rows]
        return Split(X, self.y[rows], X_test, self.y[held_out], groups)


def model_data(
    model: int, name: str | None = None, n_features: int = 100, prior: float = 0.5
) -> Data:
    """Describe one of the paper's models."""
    n_features = check_count("n_features", n_features, 10**6)
    if not isinstance(prior, float) or not 0 < prior < 1:
        raise ValueError(f"prior must be between 0 and 1, not {prior!r}.")
    arguments: dict[str, Any] = {"model": model, "n_features": n_features, "prior": prior}
    make_paper_model(n_samples=1, **arguments)
    return Data(
        str(name or f"Model {model}"),
        json.dumps(arguments),
        _MAX_SIMULATED_CELLS // n_features,
        arguments,
    )


def file_data(
    file: Path,
    name: str | None = None,
    fill: str = "median",
    stratify: bool = False,
    **options: Any,
) -> Data:
    """Read a table."""
    check_choice("fill", fill, ("median", "mean"))
    if "label" in options:
        options["label"] = str(options["label"])
    if options.get("groups") == "none":
        options["groups"] = False
    table = read_table(file, **options)
    assert table.labels is not None
    encoded = [filling.indicators(x, sorted(x.dropna().unique())).T for _, x in table.words.items()]
    X = np.ascontiguousarray(np.hstack([table.numbers, *encoded]))
    classes, labels = np.unique(table.labels, return_inverse=True)
    fill = fill if np.isnan(X).any() else ""
    identity = [digest(X, labels), classes.tolist(), fill]
    groups = None
    if table.groups is not None:
        groups = pd.factorize(table.groups)[0]
        identity.append(digest(groups))
    strata = None
    if check_flag("stratify", stratify):
        strata = labels
        identity.append("stratified")
    name = str(name or file.name.partition(".")[0])
    y = classes.astype(str)[labels]
    return Data(
        name, json.dumps(identity), len(X), X=X, y=y, fill=fill, groups=groups, strata=strata
    )


@dataclass(frozen=True)
class Method:
    """A classifier with its settings."""

    name: str
    identity: str  # The class and its settings, as JSON.
    algorithm: str  # The versions of what it runs.
    estimator: Any
    scaled: bool

    def check_against(self, data: Data) -> None:
        """Refuse priors or costs that do not fit the data's classes."""
        if type(self.estimator) in _OURS.values():
            check_risk(
                self.estimator,
                *np.unique([1, 2] if data.y is None else data.y, return_inverse=True),
            )

    def build(self, seed: int) -> Any:
        """Return a new, seeded classifier."""
        estimator = clone(self.estimator)
        if hasattr(estimator, "random_state"):
            estimator.random_state = seed
        return make_pipeline(StandardScaler(), estimator) if self.scaled else estimator

    def fit(self, split: Split, seed: int) -> Any:
        """Fit a new classifier to a split's training rows, with their groups if it takes them."""
        classifier = self.build(seed)
        if split.groups is None or not has_fit_parameter(self.estimator, "groups"):
            return classifier.fit(split.X, split.y)
        step = f"{classifier.steps[-1][0]}__" if isinstance(classifier, Pipeline) else ""
        return classifier.fit(split.X, split.y, **{f"{step}groups": split.groups})


def method(
    estimator: str = "RPEnsembleClassifier", name: str | None = None, **settings: Any
) -> Method:
    """Build one of our classifiers or scikit-learn's, by its class name, and try its settings."""
    short = str(estimator).rpartition(".")[2]
    kind = _OURS.get(short) or dict(all_estimators("classifier")).get(short)
    if kind is None:
        raise ValueError(
            f"estimator must be one of {list(_OURS)} or a scikit-learn classifier, "
            f"not {estimator!r}."
        )
    identity = json.dumps([short, settings], sort_keys=True, default=_spell_out)
    built = kind()
    own = built.get_params()
    scaled = "standardize" not in own and check_flag(
        "standardize", settings.pop("standardize", False)
    )
    for key in settings:
        if key in _THE_STUDYS_OWN:
            raise ValueError(f"{key} is set by the study, not for each method.")
        if key not in own:
            raise ValueError(
                f"{short} has no setting {key!r}. It has {sorted(set(own) - set(_THE_STUDYS_OWN))}."
            )
    built.set_params(**settings)
    _rehearse(built)
    return Method(str(name or short), identity, current_algorithm(identity), built, scaled)


def _spell_out(setting: Any) -> Any:
    if hasattr(setting, "get_params"):
        return [type(setting).__qualname__, setting.get_params(deep=False)]
    if isinstance(setting, np.ndarray | np.generic | range):
        return np.asarray(setting).tolist()
    return OPAQUE + describe(setting)


def _rehearse(estimator: Any) -> None:
    """Have the estimator check the settings that are wrong whatever the data."""
    if type(estimator) not in _OURS.values():
        estimator._validate_params()
        return
    given = estimator.get_params()
    check_count("n_blocks", given.get("n_blocks", 1), MAX_BLOCKS)
    light = {"n_blocks": 1, "n_jobs": 1, "priors": None, "costs": None}
    if isinstance(given.get("n_components"), int) and given["n_components"] > 0:
        light["n_components"] = 1
    small = clone(estimator).set_params(**{key: light[key] for key in light if key in given})
    small.fit(*make_paper_model(1, 300, 2, random_state=0))
