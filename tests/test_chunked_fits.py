"""Fits that never gather their rows give what a fit in memory gives."""

import json

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from on_clusters import LOOPBACK
from scipy import sparse
from sklearn.base import clone

from rpdask import AutoRPEnsembleClassifier, RPEnsembleClassifier, RPEnsembleRegressor
from rpdask.automatic import discriminant
from rpdask.data import chunks, sources
from rpdask.data.collections import from_collection
from rpdask.data.scaling import describe_columns
from rpdask.data.sources import ChunkedSource, MemorySource
from rpdask.estimators import inputs, large_inputs
from rpdask.execution import memory
from rpdask.fitting import checkpoint, chunked

rng = np.random.default_rng(0)
y = np.sort(rng.choice(3, 400, p=[0.6, 0.3, 0.1]))  # Sorted, so that most chunks lack a class.
X = (rng.normal(size=(400, 12)) + 0.7 * rng.normal(size=(3, 12))[y]) * (rng.random((400, 12)) < 0.7)
amounts = X[:, :3].sum(axis=1) + rng.normal(size=400)
SMALL = {"n_blocks": 10, "block_size": 6, "n_components": 3, "random_state": 0}
FORMS = {
    "dense": lambda X: da.from_array(X, chunks=((1, 0, 150, len(X) - 151), 5)),
    "sparse": lambda X: da.from_array(X, chunks=(90, -1)).map_blocks(sparse.csr_matrix),
    "frame": lambda X: dd.from_pandas(pd.DataFrame(X), npartitions=3),
}


@pytest.fixture(autouse=True)
def _never_gathered(monkeypatch):
    monkeypatch.setattr(large_inputs, "MAX_GATHERED_CELLS", 0)


@pytest.fixture
def no_gathering(monkeypatch):
    monkeypatch.setattr(inputs, "gather", lambda source: pytest.fail("The rows were gathered."))


@pytest.mark.usefixtures("no_gathering")
@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("dense", {}),
        ("sparse", {"error_estimate": "loo", "standardize": True}),
        ("frame", {"base": "qda"}),
        ("sparse", {"base": "qda", "projection": "axis", "n_rounds": 2}),
        ("dense", {"projection": "sparse", "blocks_per_task": 4, "priors": "equal"}),
        ("dense", {"base": "qda", "error_estimate": "training", "block_size": 1}),
    ],
)
def test_a_classifier_gives_the_votes_of_a_fit_in_memory(form, options):
    expected = RPEnsembleClassifier(**SMALL | options).fit(X, y)
    found = clone(expected).fit(FORMS[form](X), da.from_array(y))
    np.testing.assert_array_equal(found.blocks_.winners, expected.blocks_.winners)
    np.testing.assert_array_equal(found.train_votes_, expected.train_votes_)
    np.testing.assert_array_equal(found.vote_matrix(X + 0.1), expected.vote_matrix(X + 0.1))
    for name in "offsets_", "block_errors_", "feature_importances_":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, FORMS["sparse"]])
def test_validation_rows_choose_the_same_projections(form):
    expected = RPEnsembleClassifier(**SMALL).fit(X[::2], y[::2], X[1::2], y[1::2])
    found = clone(expected).fit(FORMS["dense"](X[::2]), y[::2], form(X[1::2]), y[1::2])
    np.testing.assert_array_equal(found.train_votes_, expected.train_votes_)


def test_constant_collinear_and_distant_features_are_treated_as_in_memory():
    awkward = np.column_stack([X[:, :3] + 1e6, X[:, 0] + 1e6, np.ones(400), y])
    expected = RPEnsembleClassifier("qda", projection="axis", **SMALL).fit(awkward, y)
    found = clone(expected).fit(FORMS["dense"](awkward), y)
    np.testing.assert_array_equal(found.vote_matrix(awkward), expected.vote_matrix(awkward))


def test_of_very_many_rows_a_sample_sets_alpha(monkeypatch):
    monkeypatch.setattr(chunked, "MAX_VOTED_ROWS", 100)
    expected = RPEnsembleClassifier(**SMALL).fit(X, y == 0)
    found = clone(expected).fit(FORMS["dense"](X), y == 0)
    assert 95 <= len(found.train_votes_) <= 100
    np.testing.assert_array_equal(found.vote_matrix(X), expected.vote_matrix(X))
    assert found.score(X, y == 0) == pytest.approx(expected.score(X, y == 0), abs=0.03)


@pytest.mark.usefixtures("no_gathering")
@pytest.mark.parametrize(
    ("form", "options"),
    [("dense", {}), ("sparse", {"projection": "axis"}), ("frame", {"n_components": 12})],
)
def test_a_regressor_gives_the_coefficients_of_a_fit_in_memory(form, options):
    expected = RPEnsembleRegressor(**SMALL | options).fit(X, amounts)
    found = clone(expected).fit(FORMS[form](X), amounts)
    for name in "coef_", "intercept_", "stretch_", "block_errors_":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), 1e-5, 1e-7)


def test_a_base_that_needs_all_rows_gathers_them_or_is_refused_with_the_size(monkeypatch):
    expected = RPEnsembleClassifier("knn", **SMALL).fit(X, y)
    found = clone(expected).fit(FORMS["dense"](X), y)
    np.testing.assert_array_equal(found.train_votes_, expected.train_votes_)
    monkeypatch.setattr(memory, "tightest_limit", lambda: memory.Limit(10**9, "this job has"))
    huge = da.zeros((10**7, 1000), chunks=(10**5, -1))
    with pytest.raises(ValueError, match=r"10,000,000 rows would take 160 GB.*base='lda'"):
        expected.fit(huge, da.zeros(10**7))


def test_faulty_chunks_are_named():
    holed = X.copy()
    holed[200, 7] = np.nan
    for form in FORMS.values():
        with pytest.raises(ValueError, match="NaN or infinity at row 200, column 7"):
            RPEnsembleClassifier(**SMALL).fit(form(holed), y)
    frame = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "site": "a"}), npartitions=2)
    with pytest.raises(ValueError, match="Drop or encode the columns 'site'"):
        RPEnsembleClassifier(**SMALL).fit(frame, y)


def test_a_filtered_frame_keeps_its_names():
    frame = pd.DataFrame(X).add_prefix("x")
    lazy = dd.from_pandas(frame.assign(y=y), npartitions=4).query("x0 > 0")
    found = RPEnsembleClassifier(**SMALL).fit(lazy.drop(columns="y"), lazy["y"])
    expected = clone(found).fit(frame[X[:, 0] > 0], y[X[:, 0] > 0])
    np.testing.assert_array_equal(found.predict(frame), expected.predict(frame))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sets(st.integers(0, 399), min_size=1), st.integers(1, 3), st.booleans())
def test_any_subset_of_a_subset_has_the_right_rows(wanted, step, on_dask):
    rows = np.array(sorted(wanted))
    if on_dask:
        source = from_collection(FORMS["sparse"](X))
    else:
        parts = [chunks.Chunk(X.__getitem__, range(x, x + 50)) for x in range(0, 400, 50)]
        source = ChunkedSource(chunks.Chunks(parts), 12, False)
    subset = source.subset(rows)
    taken = sparse.csr_array(subset.take(np.arange(len(rows))[::step])).toarray()
    np.testing.assert_array_equal(taken, X[rows[::step]])
    for found, expected in zip(subset.column_statistics(), describe_columns(X[rows]), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)


class Counted(np.ndarray):
    """An array that counts how many of its kind are alive."""

    alive = most = 0

    def __array_finalize__(self, _):
        Counted.alive += 1
        Counted.most = max(Counted.most, Counted.alive)

    def __del__(self):
        Counted.alive -= 1


def test_sums_do_not_pile_up_or_depend_on_the_threads(monkeypatch):
    monkeypatch.setattr(sources, "_CELLS_PER_CHUNK", 12)
    monkeypatch.setattr(chunks, "_BYTES_PER_WAVE", 1)

    def products(chunk, numbers, shared):
        return ((chunk.T @ chunk).astype(np.float32).view(Counted),)

    totals = [MemorySource(X, n_jobs).chunks().add_up(products, None)[0] for n_jobs in (1, 3)]
    np.testing.assert_array_equal(*totals)
    np.testing.assert_allclose(np.asarray(totals[0]), X.T @ X, atol=1e-3)
    assert Counted.most < 30  # Of 400 chunks.


@pytest.mark.parametrize("groups", [None, np.arange(400) % 7])
def test_the_discriminant_is_shrunk_lda_on_all_the_rows(groups, monkeypatch):
    monkeypatch.setattr(discriminant, "_SHRINKAGES", (0.3,))
    monkeypatch.setattr(discriminant, "_TEMPERATURES", np.ones(1))
    monkeypatch.setattr(discriminant, "_MAX_HELD_OUT", 20)
    source = from_collection(FORMS["sparse"](X))
    rule, held_out, _ = discriminant.fit_discriminant(source, y, groups, np.random.RandomState(0))
    Z = (X[:, rule.features] - rule.center) / rule.deviations
    means = np.array([Z[y == g].mean(axis=0) for g in range(3)])
    residuals = Z - means[y]
    precision = np.linalg.inv(0.7 * residuals.T @ residuals / 397 + 0.3 * np.eye(12))
    means = discriminant.denoise_means(means, np.bincount(y))
    distances = [np.einsum("ij,jk,ik->i", Z - mean, precision, Z - mean) for mean in means]
    differences = rule.scores(X) + np.transpose(distances) / 2
    np.testing.assert_allclose(np.ptp(differences, axis=1), 0, atol=1e-4)
    assert groups is None or len(set(groups[held_out])) <= 2


def test_denoising_brings_the_means_of_small_classes_nearer_to_the_truth():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(3, 500)).repeat(4, axis=0) + 2 * (rng.random((12, 500)) < 0.005)
    sizes = np.arange(5, 17)
    noisy = truth + rng.normal(size=truth.shape) / np.sqrt(sizes)[:, None]
    denoised = discriminant.denoise_means(noisy, sizes)
    assert np.square(denoised - truth).sum() < 0.75 * np.square(noisy - truth).sum()


@pytest.mark.parametrize(
    "model",
    [
        RPEnsembleClassifier(blocks_per_task=2, **SMALL),
        AutoRPEnsembleClassifier(bases=["discriminant"], random_state=0),
    ],
    ids=["plain", "automatic"],
)
def test_an_interrupted_fit_resumes_and_reads_less(model, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_SECONDS_TO_FIRST_SUM", 0)
    reads = []
    limit = np.inf

    def read(span):
        reads.append(span)
        if len(reads) > limit:
            raise KeyboardInterrupt
        return X[span]

    parts = [chunks.Chunk(read, range(start, start + 20)) for start in range(0, 400, 20)]
    source = ChunkedSource(chunks.Chunks(parts), 12, False)
    model = clone(model).set_params(n_jobs=1)
    expected = clone(model).set_params(checkpoint=tmp_path / "whole").fit(source, y)
    n_reads = len(reads)
    reads.clear()
    limit = n_reads - 10
    with pytest.raises(KeyboardInterrupt):
        model.set_params(checkpoint=tmp_path / "cut").fit(source, y)
    assert all(map(json.loads, (tmp_path / "cut").read_text().splitlines()))
    reads.clear()
    limit = n_reads - 20
    model.fit(source, y)
    np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    # Other labels must find no record.
    limit = np.inf
    other = clone(model).set_params(checkpoint=None).fit(source, y[::-1])
    np.testing.assert_array_equal(model.fit(source, y[::-1]).vote_shares(X), other.vote_shares(X))


def test_a_persisted_collection_is_fitted_where_it_is():
    expected = RPEnsembleClassifier(**SMALL).fit(X, y)
    with Client(n_workers=2, threads_per_worker=1, processes=False, **LOOPBACK):
        for form in FORMS.values():
            persisted = form(X).persist()
            for lazy in persisted, persisted * 1:
                found = clone(expected).set_params(n_jobs=1).fit(lazy, y)
                np.testing.assert_array_equal(found.train_votes_, expected.train_votes_)


def test_a_fit_inside_a_task_computes_its_own_chunks():
    expected = RPEnsembleClassifier(**SMALL).fit(X, y)
    source = from_collection(FORMS["dense"](X))
    whole = MemorySource(X).map_chunks(lambda *_: clone(expected).fit(source, y))[0]
    np.testing.assert_array_equal(whole.train_votes_, expected.train_votes_)
