"""The calls of R's RPEnsemble, with its defaults, its labels 1 and 2, and its vote matrix.

Names are in snake case, and arguments keep their order. See docs/coming-from-r.md.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from rpdask._typing import Floats, RandomStateLike
from rpdask._validation import check_count
from rpdask.data.seeds import draw_seed
from rpdask.datasets import make_paper_model
from rpdask.ensemble import voting
from rpdask.ensemble.projections import draw_projections
from rpdask.estimators.classifier import RPEnsembleClassifier
from rpdask.kernels.draws import child_keys

PROJECTIONS = ("gaussian", "haar", "axis")  # Those that R has.
__all__ = [
    "Sample",
    "rp_alpha",
    "rp_choose",
    "rp_choose_ss",
    "rp_ensemble_class",
    "rp_generate",
    "rp_model",
    "rp_parallel",
]

Labels = NDArray[np.int64]
# Rows with missing votes have different numbers of them, so their means are put on one fine scale.
_STEPS_WITH_MISSING = 2**20


class Sample(NamedTuple):
    """Rows and their labels, as R's `RPModel` returns them.

    Parameters
    ----------
    x : ndarray of shape (n, p)
        The rows.
    y : ndarray of shape (n,)
        Their labels, 1 or 2.

    Examples
    --------
    >>> from rpdask import rpensemble as rp
    >>> x, y = rp.rp_model(1, 50, 100, seed=1)
    """

    x: NDArray[np.float64]
    y: Labels


def rp_model(
    model_no: int, n: int, p: int, pi: float = 0.5, *, seed: RandomStateLike = None
) -> Sample:
    """Draw a sample from one of the paper's four models, like R's `RPModel`.

    Parameters
    ----------
    model_no : {1, 2, 3, 4}
        The model. `rpdask.datasets.make_paper_model` describes them.
    n : int
        The number of rows.
    p : int
        The number of features.
    pi : float, default=0.5
        The probability of class 1.
    seed : int or RandomState, default=None
        The seed of the random draws. None draws afresh in each call.

    Returns
    -------
    Sample
        The rows `x`, of shape (n, p), and their labels `y`, which are 1 or 2.

    Examples
    --------
    >>> from rpdask import rpensemble as rp
    >>> rp.rp_model(1, 50, 100, seed=1).x.shape
    (50, 100)
    """
    return Sample(*make_paper_model(model_no, _whole(n), _whole(p), pi, seed))


def rp_generate(
    p: int = 100, d: int = 10, method: str = "Haar", B2: int = 10, *, seed: RandomStateLike = None
) -> NDArray[np.float64]:
    """Draw random projections, like R's `RPGenerate`.

    Parameters
    ----------
    p : int, default=100
        The number of features.
    d : int, default=10
        The dimension of each projection.
    method : {"Haar", "Gaussian", "axis"}, default="Haar"
        How projections are drawn.
    B2 : int, default=10
        The number of projections.
    seed : int or RandomState, default=None
        The seed of the random draws. None draws afresh in each call.

    Returns
    -------
    ndarray of shape (p, d * B2)
        The projections side by side, each of shape (p, d).

    Examples
    --------
    >>> from rpdask import rpensemble as rp
    >>> rp.rp_generate(100, 5, B2=3).shape
    (100, 15)
    """
    kind = _choice("method", method, PROJECTIONS)
    p = check_count("p", _whole(p))
    d = check_count("d", _whole(d), p)
    keys = child_keys(np.array(draw_seed(seed), np.uint64), range(check_count("B2", _whole(B2))))
    matrices = draw_projections(kind, keys, d, p).to_matrices(p)
    return matrices.reshape(-1, p).T.astype(np.float64)


def rp_choose(
    XTrain: Any,
    YTrain: ArrayLike,
    XTest: Any,
    d: int,
    B2: int = 10,
    base: Any = "LDA",
    k: ArrayLike = (3, 5),
    projmethod: str = "Haar",
    estmethod: str = "training",
    *,
    seed: RandomStateLike = None,
) -> Labels:
    """Fit one block and return its votes, like R's `RPChoose`.

    Parameters
    ----------
    XTrain : array-like of shape (n, p)
        The training rows.
    YTrain : array-like of shape (n,)
        Their labels, 1 or 2.
    XTest : array-like of shape (n_test, p)
        The rows to classify.
    d : int
        The dimension of each projection.
    B2 : int, default=10
        The number of candidate projections in a block, of which the best is kept.
    base : {"LDA", "QDA", "knn"} or classifier, default="LDA"
        The base classifier, which may be any of scikit-learn's.
    k : int or sequence of int, default=(3, 5)
        The numbers of neighbours to choose from, if `base` is "knn".
    projmethod : {"Haar", "Gaussian", "axis"}, default="Haar"
        How projections are drawn.
    estmethod : {"training", "loo"}, default="training"
        Whether a projection is judged by its training error or its leave-one-out error.
    seed : int or RandomState, default=None
        The seed of the random draws. None draws afresh in each call.

    Returns
    -------
    ndarray of shape (n + n_test,)
        The votes, 1 or 2, on the training rows and then on the test rows.

    Examples
    --------
    >>> from rpdask import rpensemble as rp
    >>> train, test = rp.rp_model(2, 50, 20, seed=1), rp.rp_model(2, 100, 20, seed=2)
    >>> rp.rp_choose(train.x, train.y, test.x, d=2).shape
    (150,)
    """
    votes = rp_parallel(
        XTrain,
        YTrain,
        XTest=XTest,
        d=d,
        B1=1,
        B2=B2,
        base=base,
        projmethod=projmethod,
        estmethod=estmethod,
        k=k,
        cores=1,
        seed=seed,
    )
    return votes[:, 0]


def rp_choose_ss(
    XTrain: Any,
    YTrain: ArrayLike,
    XVal: Any,
    YVal: ArrayLike,
    XTest: Any,
    d: int,
    B2: int = 100,
    base: Any = "LDA",
    k: ArrayLike = (3, 5),
    projmethod: str = "Haar",
    *,
    seed: RandomStateLike = None,
) -> Labels:
    """Fit one block by sample splitting and return its votes, like R's `RPChooseSS`.

    Parameters
    ----------
    XTrain : array-like of shape (n, p)
        The training rows.
    YTrain : array-like of shape (n,)
        Their labels, 1 or 2.
    XVal : array-like of shape (n_val, p)
        The validation rows, on which sample splitting counts errors.
    YVal : array-like of shape (n_val,)
        Their labels, 1 or 2.
    XTest : array-like of shape (n_test, p)
        The rows to classify.
    d : int
        The dimension of each projection.
    B2 : int, default=100
        The number of candidate projections in a block, of which the best is kept.
    base : {"LDA", "QDA", "knn"} or classifier, default="LDA"
        The base classifier, which may be any of scikit-learn's.
    k : int or sequence of int, default=(3, 5)
        The numbers of neighbours to choose from, if `base` is "knn".
    projmethod : {"Haar", "Gaussian", "axis"}, default="Haar"
        How projections are drawn.
    seed : int or RandomState, default=None
        The seed of the random draws. None draws afresh in each call.

    Returns
    -------
    ndarray of shape (n_val + n_test,)
        The votes, 1 or 2, on the validation rows and then on the test rows.

    Examples
    --------
    >>> from rpdask import rpensemble as rp
    >>> train, test = rp.rp_model(2, 50, 20, seed=1), rp.rp_model(2, 100, 20, seed=2)
    >>> val = rp.rp_model(2, 30, 20, seed=3)
    >>> rp.rp_choose_ss(train.x, train.y, val.x, val.y, test.x, d=2).shape
    (130,)
    """
    votes = rp_parallel(
        XTrain,
        YTrain,
        XVal,
        YVal,
        XTest,
        d=d,
        B1=1,
        B2=B2,
        base=base,
        projmethod=projmethod,
        estmethod="samplesplit",
        k=k,
        cores=1,
        seed=seed,
    )
    return votes[:, 0]


def rp_parallel(
    XTrain: Any,
    YTrain: ArrayLike,
    XVal: Any = None,
    YVal: ArrayLike | None = None,
    XTest: Any = None,
    d: int | None = None,
    B1: int = 500,
    B2: int = 50,
    base: Any = "LDA",
    projmethod: str = "Gaussian",
    estmethod: str = "training",
    k: ArrayLike = (3, 5, 9),
    clustertype: str = "Default",
    cores: int | None = None,
    machines: Sequence[str] | None = None,
    seed: RandomStateLike = 1,
    **cluster_options: Any,
) -> Labels:
    """Fit B1 blocks and return their votes, like R's `RPParallel`.

    Parameters
    ----------
    XTrain : array-like of shape (n, p)
        The training rows.
    YTrain : array-like of shape (n,)
        Their labels, 1 or 2.
    XVal : array-like of shape (n_val, p), default=None
        The validation rows, on which sample splitting counts errors.
    YVal : array-like of shape (n_val,), default=None
        Their labels, 1 or 2.
    XTest : array-like of shape (n_test, p)
        The rows to classify.
    d : int
        The dimension of each projection.
    B1 : int, default=500
        The number of blocks.
    B2 : int, default=50
        The number of candidate projections in a block, of which the best is kept.
    base : {"LDA", "QDA", "knn"} or classifier, default="LDA"
        The base classifier, which may be any of scikit-learn's.
    projmethod : {"Haar", "Gaussian", "axis"}, default="Gaussian"
        How projections are drawn.
    estmethod : {"training", "loo", "samplesplit"}, default="training"
        Whether a projection is judged by its training, leave-one-out or validation error.
    k : int or sequence of int, default=(3, 5, 9)
        The numbers of neighbours to choose from, if `base` is "knn".
    clustertype : {"Default", "Fork", "Socket", "SLURM"}, default="Default"
        Where to fit: on the active Dask client or else on threads; on `cores` threads; on
        `machines` through SSH; or in SLURM jobs.
    cores : int, default=None
        The number of threads here, or in each worker. None uses all that are allowed.
    machines : sequence of str, default=None
        The hosts, if `clustertype` is "Socket".
    seed : int or RandomState, default=1
        The seed of the random draws. None draws afresh in each call.
    **cluster_options
        Further arguments of `rpdask.open_cluster`.

    Returns
    -------
    ndarray of shape (n + n_test, B1)
        The votes, 1 or 2, with a column for each block. The training rows are above the test rows.
        With sample splitting, the validation rows take the place of the training rows.

    Examples
    --------
    >>> from rpdask import rpensemble as rp
    >>> train, test = rp.rp_model(2, 50, 20, seed=1), rp.rp_model(2, 100, 20, seed=2)
    >>> out = rp.rp_parallel(train.x, train.y, XTest=test.x, d=2, B1=20, B2=10)
    >>> out.shape
    (150, 20)
    """
    if XTest is None or d is None:
        raise TypeError("XTest and d have no default. Without XVal and YVal, give them by name.")
    estimate = _choice("estmethod", estmethod, ("training", "loo", "samplesplit"))
    kind = _choice("clustertype", clustertype, ("default", "fork", "socket", "slurm"))
    cores = _whole(cores)
    clf = RPEnsembleClassifier(
        base.lower() if isinstance(base, str) else base,
        n_components=_whole(d),
        n_blocks=_whole(B1),
        block_size=_whole(B2),
        projection=_choice("projmethod", projmethod, PROJECTIONS),
        error_estimate=estimate.removeprefix("sample"),
        n_neighbors=[_whole(each) for each in np.ravel(np.array(k, object))],
        random_state=_whole(seed),
    )
    data = [XTrain, _labels("YTrain", YTrain)]
    if estimate == "samplesplit":
        if XVal is None or YVal is None:
            raise ValueError("estmethod='samplesplit' needs XVal and YVal.")
        data += [XVal, _labels("YVal", YVal)]
    if kind in ("default", "fork"):
        if cluster_options or machines:
            unused = ", ".join(cluster_options) or "machines"
            raise TypeError(f"With clustertype={clustertype!r}, there is no argument {unused}.")
        clf.set_params(n_jobs=cores).fit(*data)
    else:
        from rpdask.clusters.opening import open_cluster

        if kind == "socket":
            cluster_options["hosts"] = machines
        if cores is not None:
            cluster_options["threads"] = cores
        with open_cluster("ssh" if kind == "socket" else "slurm", **cluster_options):
            clf.fit(*data)
    return np.vstack([clf.train_votes_, clf.vote_matrix(XTest)]).astype(np.int64) + 1


def rp_alpha(RP_out: ArrayLike, Y: ArrayLike, p1: float) -> float:
    """Find the voting threshold with the least estimated error, like R's `RPalpha`.

    Parameters
    ----------
    RP_out : array-like of shape (n_rows, B1)
        The votes from `rp_parallel`, each 1 or 2. Missing votes (NaN) are left out.
    Y : array-like of shape (n,)
        The labels of the first n rows of `RP_out`: the training or validation rows.
    p1 : float
        The prior probability of class 1.

    Returns
    -------
    float
        The threshold for the mean vote, between 1 and 2.

    Examples
    --------
    >>> from rpdask import rpensemble as rp
    >>> votes = [[1, 1, 1, 1], [1, 2, 1, 1], [2, 2, 1, 1], [2, 2, 2, 2]]
    >>> rp.rp_alpha(votes, [1, 1, 2, 2], p1=0.5)
    1.375
    """
    labels = _labels("Y", Y)
    votes = _votes(RP_out)
    if len(votes) < len(labels):
        raise ValueError(f"RP_out has {len(votes)} rows, which is fewer than Y's {len(labels)}.")
    if not 0 <= p1 <= 1:
        raise ValueError(f"p1 is the probability of class 1, so it cannot be {p1}.")
    n_steps = _STEPS_WITH_MISSING if np.isnan(votes).any() else votes.shape[1]
    for_class_2 = np.rint((_mean_votes(votes, 0, len(labels)) - 1) * n_steps).astype(np.int64)
    counts = np.column_stack([n_steps - for_class_2, for_class_2])
    losses = voting.row_losses(labels - 1, np.array([p1, 1 - p1]), 1 - np.eye(2))
    return 1 + voting.fit_alpha(counts, losses)


def rp_ensemble_class(
    RP_out: ArrayLike,
    n: int | None = None,
    n_val: int | None = None,
    n_test: int | None = None,
    p1: float | None = None,
    samplesplit: bool = False,
    alpha: float | None = None,
    *,
    splitsample: bool = False,
) -> Labels:
    """Classify the test rows by their votes, like R's `RPEnsembleClass`.

    Parameters
    ----------
    RP_out : array-like of shape (n_rows, B1)
        The votes from `rp_parallel`, each 1 or 2. Missing votes (NaN) are left out.
    n : int, default=None
        The number of training rows at the top of `RP_out`. Needed without sample splitting.
    n_val : int, default=None
        The number of validation rows at the top of `RP_out`. Needed with sample splitting.
    n_test : int, default=None
        How many of the rows after those to classify. None takes them all.
    p1 : float, default=None
        Ignored. It is here so that R's calls carry over.
    samplesplit : bool, default=False
        Whether the votes came from sample splitting.
    alpha : float
        The threshold from `rp_alpha`, between 1 and 2.
    splitsample : bool, default=False
        The same as `samplesplit`, as the examples in R's manual spell it.

    Returns
    -------
    ndarray of shape (n_test,)
        The label 2 where a row's mean vote is above `alpha`, and else 1.

    Examples
    --------
    >>> from rpdask import rpensemble as rp
    >>> votes = [[1, 1, 1], [2, 2, 2], [1, 1, 2], [2, 1, 2]]
    >>> rp.rp_ensemble_class(votes, n=2, alpha=1.5)
    array([1, 2])
    """
    votes = _votes(RP_out)
    name, start = ("n_val", _whole(n_val)) if samplesplit or splitsample else ("n", _whole(n))
    if start is None or alpha is None:
        raise TypeError(f"Give alpha, and {name}.")
    if not 1 <= alpha <= 2:
        raise ValueError(f"alpha is a mean of votes 1 and 2, so it cannot be {alpha}.")
    stop = len(votes) if n_test is None else start + _whole(n_test)
    if not (isinstance(stop - start, Integral) and 0 <= start <= stop <= len(votes)):
        raise ValueError(f"RP_out has {len(votes)} rows, not {start} and then {n_test} test rows.")
    return 1 + (_mean_votes(votes, start, stop) > alpha)


def _whole(number: Any) -> Any:
    """Turn a float such as 5.0 into an integer, since R writes every number as a float."""
    return int(number) if isinstance(number, float | np.floating) and number % 1 == 0 else number


def _mean_votes(votes: Floats, start: int, stop: int) -> Floats:
    """Average the votes of each of these rows, leaving out the missing ones."""
    rows = votes[start:stop]
    without_votes = np.flatnonzero(np.isnan(rows).all(axis=1))
    if without_votes.size:
        raise ValueError(f"Row {start + without_votes[0]} of RP_out, counting from 0, has no vote.")
    return np.nanmean(rows, axis=1)


def _choice(name: str, given: str, allowed: Sequence[str]) -> str:
    if str(given).lower() not in allowed:
        raise ValueError(f"{name} must be one of {list(allowed)}, in any case, not {given!r}.")
    return given.lower()


def _labels(name: str, given: ArrayLike) -> Labels:
    labels = np.ravel(given)
    if set(labels.tolist()) != {1, 2}:
        raise ValueError(
            f"{name} must hold both labels 1 and 2, and no others. "
            "RPEnsembleClassifier takes any labels."
        )
    return labels.astype(np.int64)


def _votes(given: ArrayLike) -> Floats:
    cells = np.asarray(given)
    votes = np.where(pd.isna(cells), np.nan, cells)
    if cells.ndim not in (1, 2) or not ((votes == 1) | (votes == 2) | pd.isna(cells)).all():
        raise ValueError("RP_out must be a matrix of votes 1 and 2, with a column for each block.")
    return votes.reshape(len(votes), -1).astype(np.float64)
