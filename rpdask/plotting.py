"""Plots in scikit-learn's Display style: `from_estimator` computes, and `plot` draws again.

For ROC curves and confusion matrices, scikit-learn's own displays take our estimators.
"""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.decomposition import PCA
from sklearn.metrics import ConfusionMatrixDisplay, RocCurveDisplay
from sklearn.preprocessing import StandardScaler

from rpdask._typing import Floats
from rpdask.data.sources import spaced_rows
from rpdask.estimators.convergence import error_by_blocks

__all__ = [
    "ClassViewDisplay",
    "ConfusionMatrixDisplay",
    "ConvergenceDisplay",
    "ImportanceDisplay",
    "RocCurveDisplay",
    "StudyDisplay",
    "VoteDisplay",
]

LITERAL_TEXT: Any = {"text.parse_math": False}  # Else a label with dollar signs is a formula.
_MAX_POINTS = 3000


class _Display(ABC):
    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the plot.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        self
            The display, with the plot as `ax_` and `figure_`.

        Examples
        --------
        >>> from rpdask.plotting import ClassViewDisplay
        >>> import numpy as np
        >>> display = ClassViewDisplay(np.eye(2), ["a", "b"]).plot()
        >>> display.ax_.get_xlabel()
        'Component 1'
        """
        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(layout="constrained")
        with mpl.rc_context(LITERAL_TEXT):
            self._draw(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @abstractmethod
    def _draw(self, ax: Axes) -> None: ...


def short(name: Any) -> str:
    """Cut a name to what fits beside a plot."""
    return str(name) if len(str(name)) <= 28 else f"{str(name)[:27]}…"


def add_legend(ax: Axes, handles: list[Any], names: Any, **options: Any) -> None:
    """Add a legend. Left to itself, Matplotlib would drop names that start with "_"."""
    legend = ax.legend(handles, ["x"] * len(handles), fontsize="small", frameon=False, **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)


@dataclass
class VoteDisplay(_Display):
    """The votes on held-out rows by true class, with alpha if there are two classes.

    Parameters
    ----------
    shares : ndarray of shape (n_samples, n_classes)
        The share of blocks that vote for each class.
    y : array-like of shape (n_samples,)
        The true classes.
    classes : array-like of shape (n_classes,)
        The class of each column of `shares`.
    alpha : float, default=None
        The threshold to mark, with two classes.

    Examples
    --------
    >>> from rpdask.plotting import VoteDisplay
    >>> import numpy as np
    >>> shares = np.array([[0.9, 0.1], [0.3, 0.7]])
    >>> display = VoteDisplay(shares, ["a", "b"], ["a", "b"], alpha=0.5).plot()
    """

    shares: Floats
    y: Any
    classes: Any
    alpha: float | None = None

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Self:
        """Plot a classifier's votes on held-out rows.

        Parameters
        ----------
        estimator : RPEnsembleClassifier or AutoRPEnsembleClassifier
            A fitted classifier.
        X : array-like of shape (n_samples, n_features)
            Rows that it was not fitted to. Its training rows would flatter it.
        y : array-like of shape (n_samples,)
            Their classes.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        VoteDisplay
            The display, with the plot as `ax_` and `figure_`.

        Examples
        --------
        >>> from rpdask import RPEnsembleClassifier
        >>> from rpdask.datasets import make_paper_model
        >>> X, y = make_paper_model(2, 200, 20, random_state=0)
        >>> model = RPEnsembleClassifier(n_blocks=20).fit(X[:100], y[:100])
        >>> from rpdask.plotting import VoteDisplay
        >>> display = VoteDisplay.from_estimator(model, X[100:], y[100:])
        """
        return cls(estimator.vote_shares(X), y, estimator.classes_, estimator.alpha_).plot(ax)

    def _draw(self, ax: Axes) -> None:
        members = [np.asarray(self.y) == label for label in self.classes]
        names = list(map(short, self.classes))
        if len(names) > 2:
            own = [self.shares[rows, g] for g, rows in enumerate(members)]
            ax.boxplot(own, orientation="horizontal", flierprops={"markersize": 3})
            ax.set_yticks(range(1, len(names) + 1), names)
            ax.invert_yaxis()
            ax.set(xlabel="Share of votes for the true class", ylabel="True class")
        else:
            bins = np.linspace(0, 1, 31).tolist()
            handles: list[Any] = [ax.hist(self.shares[x, 1], bins, alpha=0.6)[2] for x in members]
            ax.set(xlabel=f"Share of votes for {names[1]}", ylabel="Predictions")
            if self.alpha is not None:
                handles.append(ax.axvline(self.alpha, color="black", linestyle="--"))
                names.append(f"alpha = {self.alpha:.2f}")
            ax.set_ymargin(0.3)  # Room for the legend.
            add_legend(ax, handles, names)
        ax.set_xlim(-0.02, 1.02)


@dataclass
class ConvergenceDisplay(_Display):
    """Held-out error against the number of blocks, within two standard deviations.

    Parameters
    ----------
    curve : DataFrame
        What `rpdask.error_by_blocks` returns: the columns `error` and `spread`, indexed by the
        number of blocks.

    Examples
    --------
    >>> from rpdask.plotting import ConvergenceDisplay
    >>> import pandas as pd
    >>> curve = pd.DataFrame({"error": [0.3, 0.2], "spread": [0.05, 0.01]}, index=[1, 100])
    >>> display = ConvergenceDisplay(curve).plot()
    """

    curve: pd.DataFrame

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Self:
        """Plot how a classifier's held-out error settles as blocks are added.

        Parameters
        ----------
        estimator : RPEnsembleClassifier or AutoRPEnsembleClassifier
            A fitted classifier.
        X : array-like of shape (n_samples, n_features)
            Rows that it was not fitted to. Its training rows would flatter it.
        y : array-like of shape (n_samples,)
            Their classes.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ConvergenceDisplay
            The display, with the plot as `ax_` and `figure_`.

        Examples
        --------
        >>> from rpdask import RPEnsembleClassifier
        >>> from rpdask.datasets import make_paper_model
        >>> X, y = make_paper_model(2, 200, 20, random_state=0)
        >>> model = RPEnsembleClassifier(n_blocks=20).fit(X[:100], y[:100])
        >>> from rpdask.plotting import ConvergenceDisplay
        >>> display = ConvergenceDisplay.from_estimator(model, X[100:], y[100:])
        """
        return cls(error_by_blocks(estimator, X, y)).plot(ax)

    def _draw(self, ax: Axes) -> None:
        sizes = self.curve.index
        error, spread = self.curve["error"], self.curve["spread"]
        ax.fill_between(sizes, (error - 2 * spread).clip(lower=0), error + 2 * spread, alpha=0.25)
        ax.plot(sizes, error, marker=".")
        ax.set(xscale="log", xlabel="Blocks", ylabel="Held-out error", ylim=(0, None))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_major_formatter(PercentFormatter(1))


@dataclass
class ImportanceDisplay(_Display):
    """A bar for each of the most important features.

    Parameters
    ----------
    importances : Series of shape (n_features,)
        Each feature's share of the importance, indexed by its name.
    top : int, default=15
        How many features to show.

    Examples
    --------
    >>> from rpdask.plotting import ImportanceDisplay
    >>> import pandas as pd
    >>> display = ImportanceDisplay(pd.Series({"TP53": 0.7, "MYC": 0.3})).plot()
    """

    importances: "pd.Series[float]"
    top: int = 15

    @classmethod
    def from_estimator(cls, estimator: Any, *, top: int = 15, ax: Axes | None = None) -> Self:
        """Plot the largest of an estimator's `feature_importances_`.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator that has `feature_importances_`.
        top : int, default=15
            How many features to show.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ImportanceDisplay
            The display, with the plot as `ax_` and `figure_`.

        Examples
        --------
        >>> from rpdask import RPEnsembleClassifier
        >>> from rpdask.datasets import make_paper_model
        >>> X, y = make_paper_model(2, 200, 20, random_state=0)
        >>> model = RPEnsembleClassifier(n_blocks=20).fit(X[:100], y[:100])
        >>> from rpdask.plotting import ImportanceDisplay
        >>> display = ImportanceDisplay.from_estimator(model, top=5)
        """
        names = getattr(estimator, "feature_names_in_", None)
        return cls(pd.Series(estimator.feature_importances_, names), top).plot(ax)

    def _draw(self, ax: Axes) -> None:
        best = self.importances.nlargest(self.top)[::-1]
        ax.barh(range(len(best)), best)
        ax.set_yticks(range(len(best)), list(map(short, best.index)), fontsize="small")
        ax.set_xlabel("Share of importance")
        ax.xaxis.set_major_formatter(PercentFormatter(1))


@dataclass
class ClassViewDisplay(_Display):
    """The rows in two dimensions, coloured by class.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_components)
        The rows' coordinates. The first two are shown, or a single one against the class.
    y : array-like of shape (n_samples,)
        The rows' classes.
    axis_name : str, default="Component"
        What the axes are called, before their number.

    Examples
    --------
    >>> from rpdask.plotting import ClassViewDisplay
    >>> import numpy as np
    >>> display = ClassViewDisplay(np.eye(2), ["a", "b"]).plot()
    """

    points: Floats
    y: Any
    axis_name: str = "Component"

    @classmethod
    def from_data(cls, X: Any, y: Any, *, ax: Axes | None = None) -> Self:
        """Plot the first two principal components of at most 3,000 rows.

        The components ignore the classes, so a gap between classes is not a result of fitting.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            The rows' classes.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ClassViewDisplay
            The display, with the plot as `ax_` and `figure_`.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> from rpdask.plotting import ClassViewDisplay
        >>> display = ClassViewDisplay.from_data(X, y)
        """
        rows = spaced_rows(len(y), _MAX_POINTS)
        # Clipping keeps one wild cell from taking a component for itself.
        scaled = np.clip(StandardScaler().fit_transform(np.asarray(X)[rows]), -4, 4)
        with np.errstate(invalid="ignore"):
            points = PCA(min(2, *scaled.shape), random_state=0).fit_transform(scaled)
        return cls(points, np.asarray(y)[rows], "Principal component").plot(ax)

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Self:
        """Plot the first two columns of `estimator.transform(X)`, such as Fisher's projection.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator that has `transform`.
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            The rows' classes.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ClassViewDisplay
            The display, with the plot as `ax_` and `figure_`.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> from rpdask import DiscriminantAnalysis
        >>> from rpdask.plotting import ClassViewDisplay
        >>> display = ClassViewDisplay.from_estimator(DiscriminantAnalysis().fit(X, y), X, y)
        """
        return cls(np.asarray(estimator.transform(X)), y).plot(ax)

    def _draw(self, ax: Axes) -> None:
        classes, labels = np.unique(self.y, return_inverse=True)
        flat = self.points.shape[1] == 1
        heights = labels if flat else self.points[:, 1]
        handles = [
            ax.scatter(
                self.points[labels == g, 0],
                heights[labels == g],
                14,
                alpha=0.7,
                marker="os^Dv"[g // 10 % 5],
            )
            for g in range(len(classes))
        ]
        add_legend(
            ax, handles[:20], map(short, classes[:20]), loc="upper left", bbox_to_anchor=(1, 1)
        )
        ax.set(xlabel=f"{self.axis_name} 1", ylabel="Class" if flat else f"{self.axis_name} 2")


@dataclass
class StudyDisplay(_Display):
    """Mean test error against the number of training rows, within two standard errors.

    Parameters
    ----------
    runs : DataFrame
        A row for each run on one data set, with the columns `data`, `method`, `n` and `error`.

    Examples
    --------
    >>> from rpdask.plotting import StudyDisplay
    >>> import pandas as pd
    >>> runs = pd.DataFrame({"n": [50, 50, 200, 200], "error": [0.3, 0.2, 0.1, 0.12]})
    >>> runs = runs.assign(data="model 2", method="lda")
    >>> display = StudyDisplay(runs).plot()
    """

    runs: pd.DataFrame

    @classmethod
    def from_results(cls, runs: pd.DataFrame, data: str, *, ax: Axes | None = None) -> Self:
        """Plot the runs of a study on one of its data sets.

        Parameters
        ----------
        runs : DataFrame
            What `rpdask.run_study` returns.
        data : str
            The name of the data set.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        StudyDisplay
            The display, with the plot as `ax_` and `figure_`.

        Examples
        --------
        >>> import pandas as pd
        >>> runs = pd.DataFrame({"n": [50, 50, 200, 200], "error": [0.3, 0.2, 0.1, 0.12]})
        >>> runs = runs.assign(data="model 2", method="lda")
        >>> from rpdask.plotting import StudyDisplay
        >>> display = StudyDisplay.from_results(runs, "model 2")
        """
        return cls(runs[runs["data"] == data]).plot(ax)

    def _draw(self, ax: Axes) -> None:
        # A results folder may hold runs of earlier settings or algorithms, which are never pooled.
        identity = [name for name in ("method", "settings", "algorithm") if name in self.runs]
        handles = []
        names = []
        n_seen: Counter[str] = Counter()
        for (method, *_), runs in self.runs.groupby(identity, sort=False, dropna=False):
            n_seen[method] += 1
            suffix = f" ({n_seen[method]})" if n_seen[method] > 1 else ""
            names.append(short(method) + suffix)
            errors = runs.groupby("n")["error"].agg(["mean", "sem"])
            handles.append(ax.errorbar(errors.index, errors["mean"], 2 * errors["sem"], marker="."))
        add_legend(ax, handles, names)
        ax.set(xscale="log", xlabel="Training rows", ylabel="Test error", ylim=(0, None))
        ax.set_title(short(self.runs["data"].iloc[0]))
        sizes = sorted(set(self.runs["n"]))
        ax.set_xticks(sizes, list(map(str, sizes)))
        ax.minorticks_off()
        ax.yaxis.set_major_formatter(PercentFormatter(1))
