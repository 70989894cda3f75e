"""One fold's work. Everything that is learnt is learnt here, from the fold's training rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from rpdask._typing import Floats, Integers
from rpdask.estimators.convergence import error_by_blocks
from rpdask.estimators.voter import Voter
from rpdask.evaluation.features import feature_importances
from rpdask.evaluation.fits import Predicted, Training, predict
from rpdask.evaluation.operating_point import choose_threshold
from rpdask.evaluation.panels import try_panels
from rpdask.evaluation.peers import predict_with_peers
from rpdask.evaluation.samples import Features, Samples

_MAX_ROWS_FOR_CURVE = 2000


class Votes(NamedTuple):
    """What only an ensemble of voters has to show."""

    shares: Floats
    alpha: float | None
    convergence: pd.DataFrame


class Outcome(NamedTuple):
    """What one fold's models made of its held-out rows."""

    predicted: Predicted
    has_probabilities: bool
    importances: Floats
    has_own_importances: bool
    votes: Votes | None
    panels: dict[int, tuple[Integers, Predicted]]
    peers: dict[str, Predicted]
    threshold: float | None


@dataclass(frozen=True)
class FoldWork:
    """What to do in each fold besides fitting the model."""

    panel_sizes: list[int]
    compare: bool
    positive: int | None
    sensitivity: float | None

    def __call__(self, training: Training, held_out: Samples, seed: int) -> Outcome:
        model = training.fit(seed)
        X = training.prepare(held_out)
        importances, has_own_importances = feature_importances(model, training)
        peers = {}
        if self.compare:
            X_new = training.to_numbers(held_out)
            peers = predict_with_peers(training.samples, training.numbers, X_new, seed)
        threshold = None
        if self.positive is not None and self.sensitivity is not None:
            threshold = choose_threshold(training, self.positive, self.sensitivity, seed)
        return Outcome(
            predicted=predict(model, X, held_out.classes),
            has_probabilities=hasattr(model, "predict_proba"),
            importances=importances,
            has_own_importances=has_own_importances,
            votes=_votes(model, X, held_out) if isinstance(model, Voter) else None,
            panels=try_panels(training, held_out, importances, self.panel_sizes, seed),
            peers=peers,
            threshold=threshold,
        )


def _votes(model: Voter, X: Features, held_out: Samples) -> Votes:
    some = np.arange(0, len(held_out), len(held_out) // _MAX_ROWS_FOR_CURVE + 1)
    curve = error_by_blocks(model, X[some], held_out.y[some])
    return Votes(model.vote_shares(X), model.alpha_, curve)
