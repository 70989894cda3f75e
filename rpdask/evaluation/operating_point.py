"""Choose, from training rows alone, the threshold that gives a wanted sensitivity."""

import numpy as np

from rpdask._typing import Floats
from rpdask.data.folds import deal_folds
from rpdask.data.seeds import derive_seed, shuffler
from rpdask.evaluation.fits import Training, predict
from rpdask.messages import OptionError

N_INNER_FOLDS = 3


def choose_threshold(training: Training, positive: int, sensitivity: float, seed: int) -> float:
    """Find the score of the positive class from which a row is to be called positive."""
    samples = training.samples
    folds = deal_folds(samples.labels, shuffler(seed), samples.group_numbers, N_INNER_FOLDS)
    scores = [np.empty(0)]
    for number, (train, held_out) in enumerate(folds):
        positives = held_out[samples.labels[held_out] == positive]
        if len(positives):
            inner = Training(training.estimator, samples.take(train))
            model = inner.fit(derive_seed(seed, f"inner fold {number}"))
            X = inner.prepare(samples.take(positives))
            scores.append(predict(model, X, samples.classes).scores[:, positive])
    if len(scores) == 1:
        raise OptionError("The positive class is too small to set a threshold for {sensitivity}.")
    return lowest_passing(np.concatenate(scores), sensitivity)


def lowest_passing(scores: Floats, sensitivity: float) -> float:
    """Pick the score that a new positive row reaches with at least the wanted probability.

    A new score is as likely to fall in any of the n + 1 gaps between n others. Where they are too
    few for the wanted sensitivity, the lowest is the best that can be had.
    """
    n_gaps_below = int((1 - sensitivity) * (len(scores) + 1) + 1e-9)
    return float(np.sort(scores)[np.clip(n_gaps_below - 1, 0, len(scores) - 1)])
