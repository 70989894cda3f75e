"""The paragraph that a paper's methods section needs."""

from collections.abc import Iterator
from importlib.metadata import version
from platform import python_version

from sklearn.base import clone

import rpdask
from rpdask.evaluation import peers
from rpdask.evaluation.features import N_TOP
from rpdask.evaluation.findings import Findings
from rpdask.evaluation.operating_point import N_INNER_FOLDS
from rpdask.messages import counted
from rpdask.tables.table import Table

_NOT_OF_THE_MODEL = ("n_jobs", "progress", "checkpoint", "random_state")
_NORMALIZED = {
    "log_cpm": "turned into log counts per million",
    "clr": "turned into centred log-ratios",
    "center": "centred on their own mean",
}
_LIBRARIES = {"scikit-learn": "scikit-learn", "NumPy": "numpy", "SciPy": "scipy", "Numba": "numba"}


def describe_methods(findings: Findings) -> str:
    """Describe the data, the model, the scoring and the software."""
    return " ".join(
        [*_model(findings), *_scoring(findings), *_extras(findings), _software(findings)]
    )


def _model(findings: Findings) -> Iterator[str]:
    samples = findings.splits.train
    estimator = clone(findings.estimator)
    present = estimator.get_params(deep=False)
    estimator.set_params(**{name: None for name in _NOT_OF_THE_MODEL if name in present})
    yield (
        f"{samples.label_name!r} was predicted from {counted(len(samples.names), 'feature')} of "
        f"{counted(len(samples), 'sample')} by {' '.join(repr(estimator).split())}."
    )
    if findings.normalization.kind is not None:
        yield f"Each sample's values were {_NORMALIZED[findings.normalization.kind]}."
    if isinstance(samples.X, Table) and samples.X.numbers.isna().to_numpy().any():
        yield "Missing values were filled with the training samples' medians."


def _scoring(findings: Findings) -> Iterator[str]:
    splits = findings.splits
    unit = "samples" if splits.scored.groups is None else "groups"
    if splits.has_test_rows:
        yield f"The model was scored on {counted(len(splits.scored), 'separate test sample')}."
        yield f"The 95% intervals allow for the sampling of test {unit}."
    else:
        stratified = "stratified " if findings.classes else ""
        yield (
            f"The model was scored by {stratified}{splits.describe()}. All scaling, selection and "
            "tuning were repeated within each training set."
        )
        yield (
            f"Scores are averaged over the repeats. Their 95% intervals allow for the sampling of "
            f"{unit}, and for the overlap of the training sets."
        )
    if findings.outcomes[0].has_own_importances:
        yield "A feature's importance is the model's own, averaged over the fits."
    else:
        yield "A feature's importance is its squared correlation with the label in training sets."
    yield f"Its stability is the share of fits that ranked it in their top {N_TOP}."


def _extras(findings: Findings) -> Iterator[str]:
    work = findings.work
    if work.sensitivity is not None:
        yield (
            f"The threshold for a sensitivity of {100 * work.sensitivity:g}% was chosen by "
            f"{N_INNER_FOLDS}-fold cross-validation within each training set."
        )
    if work.panel_sizes:
        yield "Panels were the most important features of each training set, fitted anew."
        if findings.normalization.kind is not None:
            yield "A panel was normalised over its own features, a fifth of them steady references."
    if work.compare:
        yield (
            "The same splits were given to a least-squares elastic net (equal L1 and L2 shares, on "
            f"the {peers.N_SCREENED:,} most correlated features, with its penalty chosen by "
            f"{peers.N_TUNING_FOLDS}-fold cross-validation), a random forest ({peers.N_TREES} "
            "trees) and a linear SVM (C = 1, on standardised features)."
        )
    if (test := findings.permutations) is not None:
        by_group = "" if findings.splits.scored.groups is None else ", shuffled by group"
        yield (
            f"The p-value compares {test.statistic} with the same statistic for "
            f"{counted(len(test.shuffled), 'permutation')} of the labels{by_group}."
        )
    if findings.batches is not None:
        yield f"Each {findings.batches.name!r} was also predicted by a model fitted to the others."


def _software(findings: Findings) -> str:
    libraries = ", ".join(f"{name} {version(package)}" for name, package in _LIBRARIES.items())
    return (
        f"The software was rpdask {rpdask.__version__} (Python {python_version()}, {libraries}), "
        f"with the seed {findings.splits.seed}."
    )
