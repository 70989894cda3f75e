"""Fisher's and Bayes's discriminants, on the kernel that scores the ensemble's projections."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)

from rpdask._typing import Floats, Integers, Matrix
from rpdask._validation import check_choice, check_count
from rpdask.data.folds import sort_by_class
from rpdask.data.rows import scale_rows
from rpdask.data.scaling import describe_columns
from rpdask.estimators import inputs
from rpdask.estimators.base import (
    Estimator,
    TakesSparse,
    all_or_nothing,
    by_chunks,
    lazy_on_dask,
    public,
)
from rpdask.estimators.decision import check_costs, check_priors
from rpdask.kernels import discriminants, posteriors
from rpdask.kernels.scoring import ClassBounds

MAX_FEATURES = 3000
_MAX_SPARSE_CELLS = 10**8
_INSTEAD = "Use RPEnsembleClassifier, or put PCA or TruncatedSVD before this in a pipeline."


@public
class DiscriminantAnalysis(
    TakesSparse, ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, Estimator
):
    """Linear or quadratic discriminant analysis, with costs and leave-one-out posteriors.

    Covariances have the unbiased divisors, as in R's MASS.

    Parameters
    ----------
    kind : {"linear", "quadratic"}, default="linear"
    priors, costs
        As in `RPEnsembleClassifier`. Priors enter the posteriors, and `predict` takes the class
        with the least expected loss.
    n_components : int, default=None
        How many of Fisher's directions `transform` keeps. None keeps all.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    loo_proba_ : ndarray of shape (n_rows, n_classes)
        Each training row's posteriors under the fit without it. NaN if it cannot be spared.
    scalings_ : ndarray of shape (n_features, n_components)
        Fisher's directions, scaled to unit variance within classes.
    directions_ : ndarray of shape (n_components, n_features)
        The same, with unit length.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each direction's share of the separation between classes.
    """

    def __init__(
        self,
        kind: str = "linear",
        *,
        priors: Any = None,
        costs: Any = None,
        n_components: int | None = None,
    ) -> None:
        self.kind = kind
        self.priors = priors
        self.costs = costs
        self.n_components = n_components

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        """Fit the discriminants, their leave-one-out posteriors, and Fisher's projection."""
        check_choice("kind", self.kind, ("linear", "quadratic"))
        X, y = inputs.in_memory(X, y)
        X = inputs.check_rows(self, X, reset=True)
        self.classes_, labels = inputs.encode_classes(inputs.check_targets(y, X.shape[0]))
        sizes, quadratic = np.bincount(labels), self.kind == "quadratic"
        self._check_shape(X, sizes)
        self.priors_ = check_priors(self.priors, self.classes_, labels)
        self.costs_ = check_costs(self.costs, self.classes_)
        self.scaling_ = describe_columns(X).scaling(standardize=True)
        order, bounds = sort_by_class(labels)
        columns, layout = self._columns(X, order), ClassBounds(bounds, bounds, True)

        pooled = posteriors.fit(columns, bounds, quadratic=False)
        self.rules_ = (posteriors.fit(columns, bounds, True) if quadratic else pooled)._asdict()
        # The kernel's priors are the classes' shares.
        self.prior_ratios_ = self.priors_ * (len(labels) / sizes)
        spare = (
            sizes - 1 - X.shape[1]
            if quadratic
            else np.minimum(sizes - 1, len(labels) - len(sizes) - X.shape[1])
        )
        scores = posteriors.score(columns, discriminants.Discriminants(**self.rules_), layout)
        scores[(spare < 1).repeat(sizes)] = np.nan
        self.loo_proba_ = self._posteriors(scores)[np.argsort(order)]
        center, factor = self.scaling_
        self.means_ = center + pooled.means[0] / np.where(factor > 0, factor, 1)
        self._fit_projection(pooled.means[0], pooled.whiteners[0, 0])
        return self

    def _check_shape(self, X: Matrix, sizes: Integers) -> None:
        n, p = X.shape
        if p > min(n - len(sizes), MAX_FEATURES):
            raise ValueError(
                f"X has {p} features, and {n} rows in {len(sizes)} classes allow at most "
                f"{min(n - len(sizes), MAX_FEATURES)}. {_INSTEAD}"
            )
        if sparse.issparse(X) and n * p > _MAX_SPARSE_CELLS:
            raise ValueError(f"X would take {8 * n * p / 1e9:.1f} GB as a dense matrix. {_INSTEAD}")
        if self.kind == "quadratic" and sizes.min() <= p:
            raise ValueError(
                f"Class {self.classes_.tolist()[sizes.argmin()]!r} has {sizes.min()} rows, and its "
                f"own covariance of {p} features needs {p + 1}. Use kind='linear'. {_INSTEAD}"
            )

    def _fit_projection(self, means: Floats, whitener: Floats) -> None:
        most = min(len(means) - 1, means.shape[1])
        kept = (
            most
            if self.n_components is None
            else check_count("n_components", self.n_components, most)
        )
        whitened = (means - self.priors_ @ means) @ whitener.T
        _, spreads, axes = np.linalg.svd(np.sqrt(self.priors_)[:, None] * whitened, False)
        scalings = (axes[:kept] @ whitener * self.scaling_.factor).T
        scalings *= np.sign(scalings[(scalings != 0).argmax(axis=0), np.arange(kept)])
        self.scalings_ = np.ascontiguousarray(scalings)
        lengths = np.hypot.reduce(scalings, initial=0)
        self.directions_ = (scalings / np.where(lengths > 0, lengths, 1)).T
        self.explained_variance_ratio_ = spreads[:kept] ** 2 / (spreads @ spreads or 1)

    @property
    def _n_features_out(self) -> int:
        return len(self.directions_)

    def _is_consistent(self) -> bool:
        """Tell whether arrays from a file fit together, since the kernels check no index."""
        g, p = len(self.classes_), len(self.scaling_.center)
        shapes = [(1, g), (1, g, p), (1, g, p), (1, g if self.kind == "quadratic" else 1, p, p)]
        return [part.shape for part in discriminants.Discriminants(**self.rules_)] == shapes

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """Give the posterior probability of each class."""
        rules = discriminants.Discriminants(**self.rules_)

        def of_chunk(rows: Matrix) -> Floats:
            columns = self._columns(rows, np.arange(rows.shape[0]))
            return self._posteriors(posteriors.score(columns, rules))

        p = len(self.scalings_)
        return by_chunks(self, of_chunk, X, 2e-10 * rules.whiteners.size + 1e-8 * p, p)

    @lazy_on_dask
    def expected_loss(self, X: Any) -> Floats:
        """Give the expected cost of predicting each class."""
        return self.predict_proba(X) @ self.costs_

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """Give the class with the least expected loss."""
        cheapest = self.expected_loss(X).argmin(axis=1)
        return self.classes_[cheapest]

    @lazy_on_dask
    def transform(self, X: Any) -> Floats:
        """Project onto Fisher's directions, with the priors' mean of the classes at zero."""
        origin, p = self.priors_ @ self.means_ @ self.scalings_, len(self.scalings_)
        return by_chunks(self, lambda rows: rows @ self.scalings_ - origin, X, 1e-9 * p, 0)

    def _columns(self, X: Matrix, order: Integers) -> Floats:
        rows = scale_rows(X, self.scaling_, order)
        return np.ascontiguousarray(rows.gather(np.arange(rows.n_features)))

    def _posteriors(self, scores: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return special.softmax(np.log(self.prior_ratios_) - scores / 2, axis=1)
