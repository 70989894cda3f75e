"""What format version 2 stores of each kind of model, and of each part of a model.

These two tables are the format. Classes may move and gain attributes freely, but a change to a
table needs a new version and a migration, unless it only adds a field that has a default.
"""

from dataclasses import dataclass
from typing import NamedTuple

from rpdask.automatic.model import Blend, RidgeBlocks
from rpdask.automatic.ridge import Ridge
from rpdask.automatic.views import LevelRange, View
from rpdask.consensus.embedding import Embedding
from rpdask.data.normalizing import Normalization
from rpdask.data.scaling import Scaling
from rpdask.ensemble.blocks import Blocks
from rpdask.ensemble.learners import Learner
from rpdask.ensemble.novelty import Centroids, Novelty
from rpdask.ensemble.projections import Projections
from rpdask.mixtures.em import Family, Mixture
from rpdask.mixtures.encoding import Encoding
from rpdask.tables.alignment import Schema
from rpdask.tables.preparation import Preparation

FORMAT_VERSION = 2


class Array:
    """An array. Axes with the same name have the same length throughout a model."""

    def __init__(self, *axes: str, may_hold_nan: bool = False) -> None:
        self.axes = axes
        self.may_hold_nan = may_hold_nan


@dataclass(frozen=True)
class IfPresent:
    """A field that only some models have."""

    kind: "Array | type"


Fields = dict[str, Array | IfPresent | type]

# The field "x" of a model is the estimator's attribute `x_`.
_EVERY_MODEL: Fields = {
    "n_features_in": int,
    "feature_names_in": IfPresent(Array("features")),
    "preparation": IfPresent(Preparation),
    "value_summary": IfPresent(Array("least, median and greatest")),
}
_VOTING_MODEL: Fields = {
    **_EVERY_MODEL,
    "classes": Array("classes"),
    "offsets": Array("classes"),
    "sharpness": float,
    "novelty": IfPresent(Novelty),
    "feature_importances": Array("features"),
}
MODELS: dict[str, Fields] = {
    "RPEnsembleClassifier": {
        **_VOTING_MODEL,
        "blocks": Blocks,
        "n_components": int,
        "error_estimate": str,
    },
    "AutoRPEnsembleClassifier": {
        **_VOTING_MODEL,
        "normalization": Normalization,
        "blend": Blend,
        "table": dict,
    },
    "AutoRPEnsembleRegressor": {
        **_EVERY_MODEL,
        "normalization": Normalization,
        "blend": Blend,
        "table": dict,
        "feature_importances": Array("features"),
        "target_mean": float,
        "target_unit": float,
        "residuals": Array("held-out rows"),
        "n_independent": float,
    },
    "RPEnsembleRegressor": {
        **_EVERY_MODEL,
        "coef": Array("features"),
        "intercept": float,
        "stretch": float,
        "block_errors": Array("blocks", may_hold_nan=True),
        "n_components": int,
    },
    "DiscriminantAnalysis": {
        **_EVERY_MODEL,
        "classes": Array("classes"),
        "priors": Array("classes"),
        "prior_ratios": Array("classes"),
        "costs": Array("classes", "classes"),
        "scaling": Scaling,
        "rules": dict,
        "means": Array("classes", "features"),
        "loo_proba": Array("rows", "classes", may_hold_nan=True),
        "scalings": Array("features", "directions"),
        "directions": Array("directions", "features"),
        "explained_variance_ratio": Array("directions"),
    },
    "MixtureModel": {
        **_EVERY_MODEL,
        "encoding": Encoding,
        "family": Family,
        "mixture": Mixture,
        "scores": dict,
        "n_components": int,
        "n_passes": int,
        "n_iter": int,
        "converged": bool,
        "lower_bound": float,
    },
    "RPEnsembleClustering": {
        **_EVERY_MODEL,
        "blocks": Blocks,
        "numbering": Array("blocks", "clusters"),
        # A model from version 1 lacks these three.
        "embedding": IfPresent(Embedding),
        "stabilities": IfPresent(Array("clusters")),
        "selection": IfPresent(dict),
        "labels": Array("rows"),
        "n_components": int,
    },
}


class Part(NamedTuple):
    """A class within a model. Each field is an attribute, and an argument of the constructor."""

    cls: type
    fields: tuple[str, ...]


PARTS: dict[str, Part] = {
    "scaling": Part(Scaling, ("center", "factor")),
    "blocks": Part(
        Blocks, ("scaling", "learner", "projections", "rules", "votes", "errors", "winners")
    ),
    "projections": Part(Projections, ("features", "weights")),
    "learner": Part(Learner, ("name", "settings")),
    "normalization": Part(Normalization, ("kind", "total")),
    "blend": Part(Blend, ("views", "parts", "view_names", "level_range")),
    "view": Part(View, ("name", "knots", "compresses", "centers", "features")),
    "level range": Part(LevelRange, ("typical", "lowest", "highest")),
    "ridge blocks": Part(RidgeBlocks, ("scaling", "ridges", "n_blocks", "features", "support")),
    "ridge": Part(Ridge, ("coefficients", "intercepts", "precisions")),
    "embedding": Part(
        Embedding, ("normalization", "view", "features", "scaling", "axes", "deviations")
    ),
    "novelty": Part(Novelty, ("centroids", "usual", "spreads", "reference")),
    "centroids": Part(Centroids, ("features", "center", "deviations", "means", "directions")),
    "mixture": Part(Mixture, ("weights", "means", "covariances", "chances")),
    "family": Part(Family, ("covariance", "floors", "level_counts")),
    "encoding": Part(Encoding, ("scaling", "floors", "search_floors", "levels")),
    "preparation": Part(Preparation, ("schema", "medians", "levels", "normalize")),
    "schema": Part(Schema, ("numeric", "text", "ids", "label", "columns", "missing")),
}
