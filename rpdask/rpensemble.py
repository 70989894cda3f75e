"""The calls of R's RPEnsemble, with its defaults, its labels 1 and 2, and its vote matrix.

Names are in snake case, and arguments keep their order. See docs/coming-from-r.md.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rpdask._validation import check_count
from rpdask.data.seeds import draw_seed
from rpdask.datasets import make_paper_model
from rpdask.ensemble import voting
from rpdask.ensemble.projections import draw_projections
from rpdask.estimators.classifier import RPEnsembleClassifier
from rpdask.kernels.draws import child_keys

PROJECTIONS = ("gaussian", "haar", "axis")  # Those that R has.
Labels = NDArray[np.int64]


class Sample(NamedTuple):
    """Rows `x` and their labels `y`."""

    x: NDArray[np.float64]
    y: Labels


def rp_model(model_no: int, n: int, p: int, pi: float = 0.5, *, seed: Any = None) -> Sample:
    """Draw n rows of p features from one of the paper's models; `pi` is class 1's probability."""
    return Sample(*make_paper_model(model_no, n, p, pi, seed))


def rp_generate(
    p: int = 100, d: int = 10, method: str = "Haar", B2: int = 10, *, seed: Any = None
) -> NDArray[np.float64]:
    """Draw B2 projections of shape (p, d), side by side in one matrix of shape (p, d * B2)."""
    kind = _choice("method", method, PROJECTIONS)
    d = check_count("d", d, check_count("p", p))
    keys = child_keys(np.array(draw_seed(seed), np.uint64), range(check_count("B2", B2)))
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
    seed: Any = None,
) -> Labels:
    """Fit one block. Give its votes on the training rows, then on the test rows."""
    settings = (d, 1, B2, base, projmethod, estmethod, k)
    return rp_parallel(XTrain, YTrain, None, None, XTest, *settings, cores=1, seed=seed)[:, 0]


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
    seed: Any = None,
) -> Labels:
    """Fit one block by sample splitting. Give its votes on the validation, then the test rows."""
    settings = (d, 1, B2, base, projmethod, "samplesplit", k)
    return rp_parallel(XTrain, YTrain, XVal, YVal, XTest, *settings, cores=1, seed=seed)[:, 0]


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
    seed: Any = 1,
    **cluster_options: Any,
) -> Labels:
    """Fit B1 blocks. Give a column for each: training (or validation) rows above test rows.

    `clustertype` is "Default" (the active Dask client, or else threads), "Fork" (`cores` threads),
    "Socket" (SSH to `machines`) or "SLURM". `cluster_options` go to `open_cluster`.
    """
    if XTest is None or d is None:
        raise TypeError("XTest and d have no default. Without XVal and YVal, give them by name.")
    estimate = _choice("estmethod", estmethod, ("training", "loo", "samplesplit"))
    kind = _choice("clustertype", clustertype, ("default", "fork", "socket", "slurm"))
    clf = RPEnsembleClassifier(
        base.lower() if isinstance(base, str) else base,
        n_components=d,
        n_blocks=B1,
        block_size=B2,
        projection=_choice("projmethod", projmethod, PROJECTIONS),
        error_estimate=estimate.removeprefix("sample"),
        n_neighbors=k,
        random_state=seed,
    )
    data = (XTrain, _labels("YTrain", YTrain))
    if estimate == "samplesplit":
        if XVal is None or YVal is None:
            raise ValueError("estmethod='samplesplit' needs XVal and YVal.")
        data += (XVal, _labels("YVal", YVal))  # type: ignore[assignment]
    if kind in ("default", "fork"):
        if cluster_options or machines:
            unused = ", ".join(cluster_options) or "machines"
            raise TypeError(f"With clustertype={clustertype!r}, there is no argument {unused}.")
        clf.set_params(n_jobs=cores).fit(*data)
    else:
        from rpdask.clusters.opening import open_cluster

        sizes = {"hosts": machines} if kind == "socket" else {}
        sizes |= {} if cores is None else {"threads": cores}  # type: ignore[dict-item]
        with open_cluster("ssh" if kind == "socket" else "slurm", **sizes, **cluster_options):
            clf.fit(*data)
    return np.vstack([clf.train_votes_, clf.vote_matrix(XTest)]).astype(np.int64) + 1


def rp_alpha(RP_out: ArrayLike, Y: ArrayLike, p1: float) -> float:
    """Find the best threshold, between 1 and 2, from the first len(Y) rows of votes."""
    labels, votes = _labels("Y", Y), _votes(RP_out)
    if len(votes) < len(labels):
        raise ValueError(f"RP_out has {len(votes)} rows, which is fewer than Y's {len(labels)}.")
    if not 0 <= p1 <= 1:
        raise ValueError(f"p1 is the probability of class 1, so it cannot be {p1}.")
    losses = voting.row_losses(labels - 1, np.array([p1, 1 - p1]), 1 - np.eye(2))
    return 1 + voting.fit_alpha(voting.count_votes(votes[: len(labels)].T - 1, 2), losses)


def rp_ensemble_class(
    RP_out: ArrayLike,
    n: int | None = None,
    n_val: int | None = None,
    n_test: int | None = None,
    p1: float | None = None,
    samplesplit: bool = False,
    alpha: float | None = None,
) -> Labels:
    """Label the test rows: 2 where the mean vote is above `alpha`. `p1` has no effect."""
    votes, skipped = _votes(RP_out), n_val if samplesplit else n
    if skipped is None or alpha is None:
        raise TypeError(f"Give alpha, and {'n_val' if samplesplit else 'n'}.")
    if not 1 <= alpha <= 2:
        raise ValueError(f"alpha is a mean of votes 1 and 2, so it cannot be {alpha}.")
    if not 0 <= skipped <= len(votes) or n_test not in (None, len(votes) - skipped):
        raise ValueError(
            f"RP_out has {len(votes)} rows, not {skipped} and then {n_test} test rows."
        )
    return 1 + (votes[skipped:].mean(axis=1) > alpha)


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


def _votes(given: ArrayLike) -> NDArray[np.int16]:
    votes = np.asarray(given)
    if votes.ndim not in (1, 2) or not ((votes == 1) | (votes == 2)).all():
        raise ValueError("RP_out must be a matrix of votes 1 and 2, with a column for each block.")
    return votes.reshape(len(votes), -1).astype(np.int16)
