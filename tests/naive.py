"""Slow and obvious oracles. They really refit for every row that is left out."""

from itertools import pairwise

import numpy as np


def discriminant(train, labels, queries, priors, quadratic):
    groups = [train[labels == g] for g in range(len(priors))]
    scatters = [(rows - rows.mean(axis=0)).T @ (rows - rows.mean(axis=0)) for rows in groups]
    scores = []
    for rows, scatter, prior in zip(groups, scatters, priors, strict=True):
        pooled = sum(scatters) / (len(train) - len(groups))
        covariance = scatter / (len(rows) - 1) if quadratic else pooled
        offsets = queries - rows.mean(axis=0)
        distances = (offsets * np.linalg.solve(covariance, offsets.T).T).sum(axis=1)
        scores.append(np.log(prior) - (distances + np.linalg.slogdet(covariance)[1]) / 2)
    return np.argmax(scores, axis=0)


def neighbors(train, labels, queries, k, precedence):
    """All tied with the k-th vote. A tied vote goes to the nearest class, then by precedence."""
    votes = []
    for query in queries:
        distances = np.linalg.norm(train - query, axis=1).round(8)
        near = distances <= np.sort(distances)[k - 1]
        ranks = [
            (-np.sum(near & (labels == g)), distances[labels == g].min(initial=np.inf), place, g)
            for place, g in enumerate(precedence)
        ]
        votes.append(min(ranks)[-1])
    return np.array(votes)


def classifiers(base, labels, grid, precedence):
    """The functions (train, labels, queries) -> votes among which a block chooses."""
    if base == "knn":
        return [lambda *data, k=k: neighbors(*data, k, precedence) for k in grid]
    if base in ("lda", "qda"):
        priors = np.bincount(labels) / len(labels)
        return [lambda *data: discriminant(*data, priors, base == "qda")]
    return [lambda train, labels, queries: base.fit(train, labels).predict(queries)]


def estimate_votes(classify, estimate, train, labels, validation):
    if estimate in ("training", "split"):
        return classify(train, labels, train if estimate == "training" else validation)
    places = np.argsort(np.argsort(labels, kind="stable"))
    folds = places if estimate == "loo" else places % 5
    votes = np.empty(len(train), int)
    for fold in np.unique(folds):
        out = folds == fold
        votes[out] = classify(train[~out], labels[~out], train[out])
    return votes


def block(projections, options, estimate, X, labels, X_new, X_val=None, val_labels=None):
    """Give the winner's error, its votes on the scored rows, and its votes on new rows."""
    truth, trials = val_labels if estimate == "split" else labels, []
    for projection in projections:
        validation = X_val @ projection if estimate == "split" else None
        for classify in options:
            votes = estimate_votes(classify, estimate, X @ projection, labels, validation)
            trials.append((np.mean(votes != truth), votes, projection, classify))
    error, votes, projection, classify = min(trials, key=lambda trial: trial[0])
    return error, votes, classify(X @ projection, labels, X_new @ projection)


def risk(predicted, labels, priors, costs):
    return sum(prior * costs[g, predicted[labels == g]].mean() for g, prior in enumerate(priors))


def lowest_risk(shares, labels, priors, costs):
    """Try a threshold in every gap between shares."""
    edges = np.unique([0, *shares, 1])
    alphas = [*((low + high) / 2 for low, high in pairwise(edges)), 1]
    return min(risk((shares > alpha).astype(int), labels, priors, costs) for alpha in alphas)
