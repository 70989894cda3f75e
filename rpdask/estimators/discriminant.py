"""Linear and quadratic discriminant analysis on all the features."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from rpdask._typing import Floats, Integers, Matrix
from rpdask._validation import check_choice, check_count
from rpdask.discriminant import Rule, fit_discriminant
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
from rpdask.kernels.discriminants import Discriminants

MAX_FEATURES = 3000
_MAX_SPARSE_CELLS = 10**8
_INSTEAD = "Use RPEnsembleClassifier, or put PCA or TruncatedSVD before this in a pipeline."


@public
class DiscriminantAnalysis(
    TakesSparse, ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, Estimator
):
    """Linear or quadratic discriminant analysis, with costs and leave-one-out posteriors.

    Each class is modelled as a normal distribution. The covariances have the unbiased divisors,
    as in R's MASS [2]_. `transform` projects rows onto Fisher's directions [1]_.

    Parameters
    ----------
    kind : {"linear", "quadratic"}, default="linear"
        Whether the classes share one covariance matrix, or each has its own.
    priors : array-like of shape (n_classes,), dict or "equal", default=None
        The classes' prior probabilities. None takes their shares of `y`.
    costs : array-like of shape (n_classes,) or (n_classes, n_classes), or dict, default=None
        The cost of an error in each true class, or a matrix by true and then predicted class.
        They change `predict`, and not the posteriors. None gives every error the cost 1.
    n_components : int, default=None
        How many of Fisher's directions `transform` keeps. None keeps them all, which is the
        lesser of n_classes - 1 and n_features.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, in sorted order.
    priors_ : ndarray of shape (n_classes,)
        Their prior probabilities.
    costs_ : ndarray of shape (n_classes, n_classes)
        The costs, by true and then predicted class.
    means_ : ndarray of shape (n_classes, n_features)
        Each class's mean.
    loo_proba_ : ndarray of shape (n_samples, n_classes)
        Each training row's posteriors under the fit without that row. They are NaN if too few
        rows would be left for such a fit.
    scalings_ : ndarray of shape (n_features, n_components)
        Fisher's directions, scaled to unit variance within classes.
    directions_ : ndarray of shape (n_components, n_features)
        The same, with unit length.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each direction's share of the separation between classes.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had any.

    See Also
    --------
    RPEnsembleClassifier : An ensemble of discriminants, for more features than rows.

    References
    ----------
    .. [1] Fisher (1936), "The use of multiple measurements in taxonomic problems", Annals of
       Eugenics 7.
    .. [2] Venables and Ripley (2002), "Modern Applied Statistics with S", 4th edition, Springer.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from rpdask import DiscriminantAnalysis
    >>> X, y = load_iris(return_X_y=True)
    >>> model = DiscriminantAnalysis().fit(X, y)
    >>> print((model.loo_proba_.argmax(axis=1) != y).sum())  # Leave-one-out errors.
    3
    """

    def __init__(
        self,
        kind: str = "linear",
        *,
        priors: ArrayLike | Mapping[Any, float] | None = None,
        costs: ArrayLike | Mapping[Any, float] | None = None,
        n_components: int | None = None,
    ) -> None:
        self.kind = kind
        self.priors = priors
        self.costs = costs
        self.n_components = n_components

    @all_or_nothing
    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit the discriminants, their leave-one-out posteriors, and Fisher's directions.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The training rows, with at most 3,000 features.
        y : array-like of shape (n_samples,)
            Their classes.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from rpdask import DiscriminantAnalysis
        >>> X, y = [[0], [1], [2], [4], [5], [6]], ["a", "a", "a", "b", "b", "b"]
        >>> model = DiscriminantAnalysis(costs=[1, 10]).fit(X, y)
        >>> model.means_.round(1).tolist()
        [[1.0], [5.0]]
        """
        check_choice("kind", self.kind, ("linear", "quadratic"))
        X, y = inputs.in_memory(X, y)
        X = inputs.check_rows(self, X, reset=True)
        self.classes_, labels = inputs.encode_classes(inputs.check_targets(y, X.shape[0]))
        self._check_shape(X, np.bincount(labels))
        self.priors_ = check_priors(self.priors, self.classes_, labels)
        self.costs_ = check_costs(self.costs, self.classes_)
        n_directions = min(len(self.classes_) - 1, X.shape[1])
        if self.n_components is not None:
            n_directions = check_count("n_components", self.n_components, n_directions)

        fitted = fit_discriminant(X, labels, self.priors_, self.kind == "quadratic", n_directions)
        self.scaling_ = fitted.rule.scaling
        self.rules_ = fitted.rule.discriminants._asdict()
        self.prior_ratios_ = fitted.rule.prior_ratios
        self.means_ = fitted.means
        self.loo_proba_ = fitted.left_out_posteriors
        self.scalings_ = fitted.projection.scalings
        self.directions_ = fitted.projection.directions
        self.explained_variance_ratio_ = fitted.projection.explained_variance_ratio
        return self

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """Compute the posterior probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy result.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> from rpdask import DiscriminantAnalysis
        >>> X, y = [[0], [1], [2], [4], [5], [6]], ["a", "a", "a", "b", "b", "b"]
        >>> model = DiscriminantAnalysis(costs=[1, 10]).fit(X, y)
        >>> model.predict_proba([[3]]).round(2)
        array([[0.5, 0.5]])
        """
        rule = Rule(self.scaling_, Discriminants(**self.rules_), self.prior_ratios_)
        return by_chunks(self, rule.posteriors, X, rule.seconds_per_row, self.n_features_in_)

    @lazy_on_dask
    def expected_loss(self, X: Any) -> Floats:
        """Compute the expected cost of predicting each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy result.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The posteriors times `costs_`, in the order of `classes_`.

        Examples
        --------
        >>> from rpdask import DiscriminantAnalysis
        >>> X, y = [[0], [1], [2], [4], [5], [6]], ["a", "a", "a", "b", "b", "b"]
        >>> model = DiscriminantAnalysis(costs=[1, 10]).fit(X, y)
        >>> model.expected_loss([[3]]).round(2)
        array([[5. , 0.5]])
        """
        return self.predict_proba(X) @ self.costs_

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class with the least expected cost.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy result.

        Returns
        -------
        ndarray of shape (n_samples,)
            One of `classes_` for each row.

        Examples
        --------
        >>> from rpdask import DiscriminantAnalysis
        >>> X, y = [[0], [1], [2], [4], [5], [6]], ["a", "a", "a", "b", "b", "b"]
        >>> model = DiscriminantAnalysis(costs=[1, 10]).fit(X, y)
        >>> model.predict([[0], [3]]).tolist()
        ['a', 'b']
        """
        cheapest = self.expected_loss(X).argmin(axis=1)
        return self.classes_[cheapest]

    @lazy_on_dask
    def transform(self, X: Any) -> Floats:
        """Project rows onto Fisher's directions.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask collection} of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy result.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The coordinates. Their origin is the mean of the classes' means, weighted by the priors.

        Examples
        --------
        >>> from rpdask import DiscriminantAnalysis
        >>> X, y = [[0], [1], [2], [4], [5], [6]], ["a", "a", "a", "b", "b", "b"]
        >>> model = DiscriminantAnalysis(costs=[1, 10]).fit(X, y)
        >>> model.transform([[1], [5]]).round(1).tolist()
        [[-2.0], [2.0]]
        """
        origin = self.priors_ @ self.means_ @ self.scalings_
        seconds_per_row = 1e-9 * self.n_features_in_
        return by_chunks(self, lambda rows: rows @ self.scalings_ - origin, X, seconds_per_row, 0)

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

    @property
    def _n_features_out(self) -> int:
        return len(self.directions_)

    def _is_consistent(self) -> bool:
        """Tell whether arrays from a file fit together, since the kernels check no index."""
        g, p = len(self.classes_), len(self.scaling_.center)
        shapes = [(1, g), (1, g, p), (1, g, p), (1, g if self.kind == "quadratic" else 1, p, p)]
        return [part.shape for part in Discriminants(**self.rules_)] == shapes
