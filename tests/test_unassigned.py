"""Rows that are unlike every class, and the automatic ensemble on many rows."""

import pickle

import dask.array as da
import numpy as np
import pytest
from cell_data import draw_cells
from scipy import sparse

import rpdask
from rpdask import AutoRPEnsembleClassifier, RPEnsembleClassifier
from rpdask.automatic import members
from rpdask.data.sources import MemorySource
from rpdask.ensemble.novelty import fit_novelty
from rpdask.estimators import automatic, large_inputs


def blobs(n_rows, seed, n_classes=3):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    return rng.normal(size=(n_rows, 30)) + 8 * np.eye(30)[y], y


def test_the_rate_of_false_alarms_holds_for_new_groups():
    def donors(seed):
        X, y = blobs(1200, seed)
        groups = np.arange(1200) // 20
        return X + np.random.default_rng(seed + 9).normal(size=(60, 30))[groups], y, groups

    X, y, groups = donors(0)
    novelty = fit_novelty(MemorySource(X), y, groups, seed=0)
    unusualness = np.concatenate([novelty.unusualness(donors(seed)[0]) for seed in (1, 2, 3)])
    for rate in 0.05, 0.2, 0.5:
        assert (unusualness >= 1 - rate).mean() == pytest.approx(rate, rel=0.35)


@pytest.mark.parametrize(
    ("classes", "label"),
    [(list("abc"), "unassigned"), (np.arange(3, dtype=np.uint8), -1), ([-1.0, 0.0, 1.0], -2)],
)
def test_a_new_class_and_wild_rows_are_unassigned(classes, label, tmp_path):
    X, y = blobs(300, 0)
    model = RPEnsembleClassifier(n_blocks=20, unassigned=0.05, random_state=0)
    rpdask.save(model.fit(X, np.array(classes)[y]), tmp_path / "model.rpd")
    model = pickle.loads(pickle.dumps(rpdask.load(tmp_path / "model.rpd")))
    X_new, y_new = blobs(400, 1, n_classes=4)
    X_new[0, 20] = 1e140
    predicted = model.predict(X_new)
    assert predicted[0] == label == model.unassigned_label_
    assert (predicted[y_new == 3] == label).mean() > 0.95
    known = y_new < 3
    assert 0.88 < (predicted[known] == np.array(classes)[y_new[known]]).mean() < 0.99
    np.testing.assert_array_equal(model.predict(da.from_array(X_new, (150, -1))), predicted)
    assert label not in model.set_params(unassigned=0).predict(X_new).tolist()


def test_rates_that_cannot_be_kept_are_refused():
    X, y = blobs(30, 0)
    model = RPEnsembleClassifier(n_blocks=5)
    with pytest.raises(ValueError, match="Fit it with unassigned"):
        model.fit(X, y).unusualness(X)
    with pytest.raises(ValueError, match="needs at least 99 held-out rows, and the fit had 30"):
        model.set_params(unassigned=0.01).fit(X, y)
    with pytest.raises(ValueError, match="rate of false alarms below 1"):
        model.set_params(unassigned=5).fit(X, y)


def test_single_cells_get_only_the_discriminant_wherever_they_are(monkeypatch):
    monkeypatch.setattr(large_inputs, "MAX_GATHERED_CELLS", 0)
    X, y = draw_cells(2100, 0, n_genes=5000)
    y[:2] = ["single", "pair"]
    y[2] = "pair"
    X_new, y_new = draw_cells(300, 1, n_genes=5000, depth=500)
    lazy = da.from_array(X, (700, -1), asarray=False)
    in_memory, on_dask = (AutoRPEnsembleClassifier(random_state=0).fit(x, y) for x in (X, lazy))
    assert in_memory.members_["base"].tolist() == ["discriminant"]
    assert in_memory.score(X_new, y_new) > 0.98
    expected = in_memory.predict_proba(X_new)
    np.testing.assert_allclose(on_dask.predict_proba(X_new), expected, atol=0.01)
    text = sparse.random_array((2000, 6000), density=0.01, format="csr", rng=0)
    assert not members.Shape.of(MemorySource(text), np.zeros(2000, int)).has_cells


def test_on_many_rows_the_discriminant_joins_the_blend(monkeypatch):
    for module in members, automatic:
        monkeypatch.setattr(module, "MAX_ROWS", 300)
    monkeypatch.setattr(large_inputs, "MAX_GATHERED_CELLS", 0)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2400)
    X = rng.normal(size=(2400, 6)) + 0.7 * y[:, None] + 1e9
    model = AutoRPEnsembleClassifier(n_blocks=100, random_state=0)
    model.fit(da.from_array(X[:400], (150, -1)), y[:400], groups=np.arange(400) // 4)
    assert model.members_.set_index("base").loc["discriminant", "n_blocks"] > 0
    assert model.vote_matrix(X[:3]).shape == (3, 100)
    assert model.score(X[400:], y[400:]) > 0.78  # The best possible is 0.804.
