"""Small data sets for the tests."""

import numpy as np

BASES = ("lda", "qda", "knn", "logistic")
PROJECTIONS = ("gaussian", "haar", "axis", "sparse")


def blobs(n_rows, n_features=8, n_classes=2, gap=1.5, seed=0):
    """Shuffled classes of unequal size and spread, whose centres do not depend on the seed."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.resize([*range(n_classes), *range(n_classes), 0], n_rows))
    centers = np.random.default_rng(99).normal(size=(n_classes, n_features))
    noise = rng.normal(size=(n_rows, n_features)) * (1 + labels[:, None] / 4)
    return noise + gap / 2 * centers[labels], labels
