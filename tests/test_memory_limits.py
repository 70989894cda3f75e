"""The limit that applies is found, and named."""

import pickle

import numpy as np
import pytest
from processes import python
from scipy import sparse

from rpdask import AutoRPEnsembleClassifier, RPEnsembleClassifier
from rpdask.estimators.footprint import fit_bytes
from rpdask.execution import memory


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"MEM_PER_NODE": "300"}, 300),
        ({"MEM_PER_CPU": "100", "CPUS_ON_NODE": "4"}, 400),
        ({"MEM_PER_NODE": "0"}, None),
    ],
)
def test_slurms_allocation(monkeypatch, variables, expected):
    outside = memory.memory_limit()
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert memory.memory_limit() == (expected * 2**20 if expected else outside)
    if expected:
        memory.check_memory(expected * 2**20, "It", "Shrink it.")
        with pytest.raises(ValueError, match=r"take 16.0 GB, and this SLURM job .* MB. Shrink it"):
            memory.check_memory(16e9, "It", "Shrink it.")


@pytest.mark.parametrize(("kind", "flag"), [("AS", "-v"), ("DATA", "-d")])
def test_ulimit(kind, flag):
    script = f"""
        import resource
        from rpdask.execution.memory import check_memory
        resource.setrlimit(resource.RLIMIT_{kind}, (500_000_000, resource.RLIM_INFINITY))
        check_memory(6e8, "It", "")
    """
    with python(script) as process:
        assert f"take 600 MB, and ulimit {flag} allows 500 MB" in process.communicate()[1]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "4000", "job/step/memory.max": "max"}),
        ("0::/", {"memory.max": "4000"}),
        ("3:cpu:/\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": "4000"}),
        ("4:memory:/docker/hidden", {"memory/memory.limit_in_bytes": "4000"}),
    ],
)
def test_cgroups_of_both_versions(tmp_path, membership, files):
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    (limit,) = memory._cgroup_limits(tmp_path / "cgroup", tmp_path)
    assert limit.n_bytes == 4000
    assert "cgroup" in limit.source


def test_a_prediction_whose_result_cannot_fit_is_refused(monkeypatch):
    y = np.arange(200) % 100
    clf = RPEnsembleClassifier(n_blocks=100, block_size=1).fit(y[:, None] + np.eye(200, 2), y)
    X = np.full((20_000, 2), 50.0)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "5")
    for method in clf.vote_matrix, clf.vote_shares, clf.predict_proba, clf.decision_function:
        with pytest.raises(ValueError, match=r"result for 20,000 rows would take (8|32) MB"):
            method(X)
    assert clf.predict(X).shape == (20_000,)  # It never holds a number for each row and class.


@pytest.mark.parametrize(
    ("base", "shape", "n_classes"),
    [("lda", (40, 2000), 10), ("knn", (500, 6), 2), ("qda", (5000, 6), 2)],
)
def test_the_estimate_of_a_fit_grows_as_its_model_does(base, shape, n_classes):
    X = np.random.default_rng(0).normal(size=shape)
    sizes = []
    estimates = []
    for n_blocks in 2, 12:
        clf = RPEnsembleClassifier(base, n_blocks=n_blocks, block_size=1)
        estimates.append(fit_bytes(clf, X, n_classes))
        sizes.append(len(pickle.dumps(clf.fit(X, np.arange(len(X)) % n_classes))))
    assert 1 < np.ptp(estimates) / np.ptp(sizes) < 2


def test_sparse_rows_that_centring_fills_count_as_dense(monkeypatch):
    X = sparse.eye_array(1000, 20_000, format="csr")
    centring = AutoRPEnsembleClassifier(normalize="center", bases=["ridge"], n_jobs=1)
    assert fit_bytes(centring, X) > fit_bytes(AutoRPEnsembleClassifier(), X) + 50e6
    centring.fit(X[:10], np.arange(10) % 2)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "70")
    assert centring.predict(X[:500]).shape == (500,)
