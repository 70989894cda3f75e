"""Ensemble clustering: its parts against plain oracles, and the whole on known structure."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from rpdask import RPEnsembleClustering, load, save
from rpdask.consensus import fit, merging, significance
from rpdask.consensus.embedding import learn_embedding
from rpdask.kernels.kmeans import kmeans


def subtypes(k, n_rows=90, n_features=600, seed=0):
    """Each cluster is high in 12 features of its own."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % k
    X = rng.normal(size=(n_rows, n_features))
    X[:, : 12 * k] += 3.5 * (np.arange(12 * k) // 12 == labels[:, None])
    return X, labels


def fitted(X, k, **options):
    return RPEnsembleClustering(k, **{"n_blocks": 20, "random_state": 0, **options}).fit(X)


@pytest.mark.parametrize("seed", range(3))
def test_kmeans_finds_scikit_learns_optimum(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 3)) + 4 * rng.normal(size=(4, 3))[np.arange(80) % 4]
    centers, unexplained = kmeans(X.T, 4, 30, np.uint64(seed))
    reference = KMeans(4, n_init=30, tol=0, random_state=0).fit(X)
    assert unexplained * 80 * X.var(axis=0).sum() == pytest.approx(reference.inertia_)
    np.testing.assert_allclose(np.sort(centers, 0), np.sort(reference.cluster_centers_, 0))


@pytest.mark.parametrize("shape", [(30, 80), (80, 12)])
def test_the_embedding_of_narrow_rows_is_their_principal_components(shape):
    X = np.random.default_rng(0).normal(size=shape)
    embedding = learn_embedding(X, 5, "auto", False)
    components = embedding.components(X) / embedding.scaling.factor[0]
    expected = PCA(5, svd_solver="full").fit_transform(X)
    np.testing.assert_allclose(abs(components), abs(expected), atol=1e-9)


def test_consensus_and_stability_match_their_definitions():
    votes = np.random.default_rng(0).integers(3, size=(7, 25)).astype(np.int16)
    together = (votes[:, :, None] == votes[:, None, :]).mean(axis=0)
    np.testing.assert_allclose(merging.consensus_matrix(votes), together)

    def best_match(block, inside):
        return max(((block == c) & inside).sum() / ((block == c) | inside).sum() for c in range(3))

    expected = [np.mean([best_match(block, votes[0] == c) for block in votes]) for c in range(3)]
    np.testing.assert_allclose(merging.cluster_stabilities(votes, votes[0], 3), expected)


def test_merging_undoes_each_blocks_own_numbering():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [12, 8, 5])
    votes = np.array([rng.permutation(3)[labels] for _ in range(9)], np.int16)
    shares = merging.vote_shares(votes, merging.merge(votes, 3, seed=0))
    np.testing.assert_array_equal(shares, np.eye(3)[labels])


def test_a_rotation_keeps_the_mean_and_the_covariance():
    rows = np.random.default_rng(0).gamma(2, size=(30, 4))
    rotated = significance._rotate(rows, np.uint64(1))
    np.testing.assert_allclose(rotated.mean(axis=0), rows.mean(axis=0))
    np.testing.assert_allclose(np.cov(rotated.T), np.cov(rows.T), atol=1e-12)
    assert abs(rotated - rows).mean() > 0.5


@pytest.mark.parametrize("k", [2, 4, 7])
def test_it_finds_the_number_of_clusters_and_assigns_new_rows(k):
    X, labels = subtypes(k)
    model = fitted(X, None)
    assert model.n_clusters_ == k
    assert adjusted_rand_score(labels, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_array_equal(model.predict(subtypes(k, seed=1)[0]), model.labels_)


def test_clusters_along_a_line_are_told_apart():
    X = np.random.default_rng(0).normal(size=(100, 500))
    labels = np.arange(100) % 5
    X[:, :20] += 3 * labels[:, None]
    assert adjusted_rand_score(labels, fitted(X, None).labels_) == 1


@pytest.mark.parametrize("n_features", [10, 500])
def test_one_correlated_normal_has_no_clusters_although_its_split_is_stable(n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, n_features)) + rng.normal(size=(80, 1)) * rng.normal(0, 3, n_features)
    model = fitted(X, None, max_clusters=5)
    assert model.selection_["stability"][0] > 0.75
    assert model.n_clusters_ == 1
    assert not model.predict(X).any()
    assert model.markers(X).empty


@pytest.mark.parametrize("kind", ["counts", "sparse counts", "intensities", "logarithms"])
def test_a_rows_own_level_makes_no_cluster(kind):
    rng = np.random.default_rng(0)
    noise, labels = subtypes(3)
    logs = 0.4 * noise + rng.normal(0, 1.5, 600) + rng.choice([0, 2.5], (90, 1))
    X = {
        "counts": rng.poisson(5 * np.exp(logs)),
        "sparse counts": sparse.csr_array(rng.poisson(np.exp(logs))),
        "intensities": np.exp(logs),
        "logarithms": logs,
    }[kind]
    assert adjusted_rand_score(labels, fitted(X, 3).labels_) > 0.9
    assert adjusted_rand_score(labels, fitted(X, 3, normalize=None).labels_) < 0.6


@pytest.mark.parametrize(
    "options",
    [
        *({"covariance": name} for name in ("diag", "tied", "full")),
        *({"projection": name} for name in ("gaussian", "axis", "sparse")),
        {"projection": lambda p, d, rng: rng.normal(size=(p, d))},
        {"n_components": 40},
        {"standardize": True, "block_size": 1},
    ],
)
def test_each_argument_still_finds_the_clusters(options):
    X, labels = subtypes(3)
    model = fitted(X, 3, n_blocks=10, **options)
    assert adjusted_rand_score(labels, model.labels_) > 0.9
    assert model.n_components_ == options.get("n_components", 8)


def test_tasks_checkpoints_and_storage_leave_the_result_unchanged(tmp_path):
    X = subtypes(3)[0] + np.random.default_rng(1).normal(0, 2, (90, 600))
    first = fitted(X, None, max_clusters=4, n_jobs=1, checkpoint=tmp_path / "fit")
    save(first, tmp_path / "model.rpd")
    for other in (
        fitted(X, None, max_clusters=4, n_jobs=2, blocks_per_task=3),
        fitted(X, None, max_clusters=4, checkpoint=tmp_path / "fit"),
        load(tmp_path / "model.rpd"),
        pickle.loads(pickle.dumps(first)),
    ):
        np.testing.assert_array_equal(other.vote_shares(X), first.vote_shares(X))
        np.testing.assert_equal(other.selection_, first.selection_)


def test_rows_beyond_the_sample_are_assigned():
    X, labels = subtypes(3, n_rows=fit.MAX_ROWS + 500, n_features=40)
    model = fitted(X, 3)
    assert model.blocks_.votes.shape[1] == fit.MAX_ROWS
    assert adjusted_rand_score(labels, model.labels_) == 1


@pytest.mark.parametrize("shape", [(12, 3), (12, 300)])
def test_equal_rows_have_no_clusters(shape):
    assert fitted(np.ones(shape), None).n_clusters_ == 1


def test_markers_are_the_features_that_were_raised():
    X, labels = subtypes(3)
    frame = pd.DataFrame(X).add_prefix("g")
    model = fitted(frame, 3)
    for cluster, markers in model.markers(frame, 12).groupby("cluster"):
        first = 12 * labels[model.labels_ == cluster][0]
        assert set(markers.feature) == {f"g{j}" for j in range(first, first + 12)}
        assert (markers.effect > 2).all()


def test_the_command_chooses_k_and_reports(run, folder):
    X, labels = subtypes(3, n_rows=45, n_features=250)
    names = pd.Index([f"<b>s{i}" for i in range(45)], name="id")
    frame = pd.DataFrame(X, names).add_prefix("<i>g").assign(kind=labels)
    frame.to_csv("data.csv")
    result = run("mixture data.csv --label kind --seed 1 --report r.html -o c.csv --save m.rpd")
    assert "3 clusters, chosen by stability" in result.stdout
    assert "Adjusted Rand index: 1.000" in result.stdout
    assert run("predict m.rpd data.csv").stdout == (folder / "c.csv").read_text()
    page = (folder / "r.html").read_text()
    assert page.count("<img") == 2
    assert "carry no\np-value" in page
    assert "&lt;b&gt;s44" in page
    assert "&lt;i&gt;g" in page
    assert "<i>" not in page

    frame.iloc[:, 40:-1].to_csv("noise.csv")
    assert "no clusters" in run("mixture noise.csv --seed 1 --report r.html").stdout
    assert "Marker features" not in (folder / "r.html").read_text()
