"""Threads, batching, progress, Ctrl-C, checkpoints and lazy rows."""

import signal
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from processes import X, count_lines, python, slow_classifier, votes_of, wait_until, y
from samples import BASES, blobs
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_info

import rpdask
from rpdask import RPEnsembleClassifier
from rpdask.ensemble import search
from rpdask.execution import progress


def model(base="lda", **options):
    options = {"n_blocks": 12, "block_size": 4, "random_state": 0, **options}
    return RPEnsembleClassifier(base, **options)


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize(("projection", "width"), [("axis", 8), ("haar", 8), ("haar", 200)])
def test_threads_and_batching_change_no_vote(base, projection, width):
    (X, y), (X_new, _) = blobs(60, width), blobs(50, width, seed=1)
    expected = model(base, projection=projection, n_jobs=1, n_blocks=20).fit(X, y)
    for n_jobs, blocks_per_task in (1, 1), (2, 5), (3, "auto"):
        clf = model(base, projection=projection, n_jobs=n_jobs, blocks_per_task=blocks_per_task)
        np.testing.assert_array_equal(clf.fit(X, y).train_votes_, expected.train_votes_[:, :12])
        np.testing.assert_array_equal(clf.vote_matrix(X_new), expected.vote_matrix(X_new)[:, :12])


@pytest.mark.parametrize(("blocks_per_task", "n_tasks"), [(1, 12), (5, 3), ("auto", 1)])
def test_blocks_are_dask_tasks(blocks_per_task, n_tasks):
    keys = []
    with Callback(posttask=lambda key, *_: keys.append(key)):
        model(blocks_per_task=blocks_per_task).fit(X, y)
    assert sum("blocks" in str(key) for key in keys) == n_tasks


def test_a_configured_scheduler_is_used():
    graphs = []

    def scheduler(graph, keys, **_):
        graphs.append(graph)
        return dask.get(graph, keys)

    with dask.config.set(scheduler=scheduler):
        votes = votes_of(model(blocks_per_task=5))
    assert len(graphs) == 1
    np.testing.assert_array_equal(votes, votes_of(model()))


def test_delayed_blocks_are_the_blocks_of_a_fit():
    clf = model("qda")
    blocks = dask.compute(*rpdask.delayed_blocks(clf, X, y))
    with pytest.raises(NotFittedError):
        clf.predict(X)
    votes = np.vstack([np.hstack([block.votes, block.vote(X + 0.5)]) for block in blocks])
    np.testing.assert_array_equal(votes.T, votes_of(clf))


def test_blas_has_one_thread_inside_a_task_and_is_restored():
    before, seen = threadpool_info(), set()

    def spy(n_features, n_components, rng):
        seen.update(library["num_threads"] for library in threadpool_info())
        return rng.normal(size=(n_features, n_components))

    model(projection=spy, n_blocks=2, block_size=1, blocks_per_task=1).fit(X, y)
    assert max(seen) == 1
    assert threadpool_info() == before


@pytest.mark.parametrize(
    ("place", "expected"),
    [("terminal", "block/s"), ("notebook", "block/s"), ("log", "of 6 blocks")],
)
def test_progress_shows_where_someone_looks(monkeypatch, capsys, place, expected):
    monkeypatch.setattr(progress, "_DELAY", 0.01)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    clf = slow_classifier(0.05, n_blocks=6, n_jobs=1)
    clf.fit(X, y)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    clf.fit(X, y)
    shown = capsys.readouterr().err
    assert expected in shown.replace("s/block", "block/s")
    assert ("\r" in shown) == (place != "log")


def test_ctrl_c_stops_the_tasks_that_are_running(folder):
    script = """
        import pathlib, processes, signal, rpdask
        from sklearn.dummy import DummyClassifier
        signal.signal(signal.SIGINT, signal.default_int_handler)

        class Announcing(DummyClassifier):
            def fit(self, X, y):
                pathlib.Path("started").touch()
                return super().fit(X, y)

        clf = rpdask.RPEnsembleClassifier(Announcing(), block_size=10**6, n_jobs=2)
        clf.fit(processes.X, processes.y)
    """
    with python(script) as driver:
        wait_until((folder / "started").exists)
        driver.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in driver.communicate(timeout=60)[1]  # A block takes hours.


@pytest.mark.parametrize(
    "clf",
    [
        model("knn"),
        model(DecisionTreeClassifier(), n_blocks=4, block_size=2),
        model("qda", projection="axis", n_rounds=2),
        model(random_state=None),
        rpdask.AutoRPEnsembleClassifier(n_blocks=30),
    ],
)
def test_a_checkpoint_resumes_with_the_blocks_that_it_lacks(folder, monkeypatch, clf):
    clf.set_params(checkpoint="fit.checkpoint", blocks_per_task=1, n_jobs=1)
    expected, path = votes_of(clf), folder / "fit.checkpoint"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:-3]) + lines[-3][:-9])
    searched, find = [], search._search
    monkeypatch.setattr(search, "_search", lambda *given: searched.append(1) or find(*given))
    for _ in range(2):
        np.testing.assert_array_equal(votes_of(clf), expected)
        assert len(searched) == 3


def test_a_killed_driver_resumes_with_the_same_votes(folder):
    script = """
        import processes
        clf = processes.slow_classifier(0.2, n_blocks=200, checkpoint="fit.checkpoint")
        processes.votes_of(clf)
    """
    with python(script) as driver:
        wait_until(lambda: count_lines(folder / "fit.checkpoint") > 4)
        driver.kill()
    resumed = votes_of(slow_classifier(0, n_blocks=200, checkpoint="fit.checkpoint"))
    np.testing.assert_array_equal(resumed, votes_of(slow_classifier(0, n_blocks=200)))
    assert count_lines(folder / "fit.checkpoint") == 201


@pytest.mark.parametrize(
    "change",
    [
        {"X": X[::-1]},
        {"y": y[::-1]},
        {"random_state": 1},
        {"block_size": 5},
        {"n_components": 2},
        {"standardize": True},
        {"base__max_depth": 1},
    ],
)
def test_the_records_of_another_fit_are_ignored_and_kept(folder, change):
    clf = model(DecisionTreeClassifier(), n_blocks=4, checkpoint=folder / "fit.checkpoint")
    clf.fit(X, y)
    stored, change = clf.checkpoint.read_bytes(), dict(change)
    data = change.pop("X", X), change.pop("y", y)
    resumed = clf.set_params(**change).fit(*data).blocks_.winners
    after = clf.checkpoint.read_bytes()
    assert after.startswith(stored)
    assert len(after) > len(stored)
    fresh = clf.set_params(checkpoint=None).fit(*data).blocks_.winners
    np.testing.assert_array_equal(resumed, fresh)


def test_another_file_is_not_taken_for_a_checkpoint(folder):
    (folder / "data.csv").write_text("a,b\n")
    with pytest.raises(ValueError, match="is not an rpdask checkpoint"):
        model(checkpoint="data.csv").fit(X, y)
    assert (folder / "data.csv").read_text() == "a,b\n"


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function", "vote_matrix"])
def test_dask_collections_stay_lazy(method):
    labels, frame = np.array(["no", "yes"])[y], pd.DataFrame(X, columns=list("abcdefgh"))
    array, lazy_frame = da.from_array(X, ((25, 0, 35), 3)), dd.from_pandas(frame, npartitions=3)
    expected = getattr(model().fit(X, labels), method)(X)
    for rows in array, lazy_frame:
        clf, keys = model().fit(rows, da.from_array(labels)), []
        with Callback(posttask=lambda key, *_, keys=keys: keys.append(key)):
            lazy = getattr(clf, method)(rows)
        assert all("predict_rows" in str(key) for key in keys)  # Of one made-up row, for its type.
        np.testing.assert_array_equal(lazy.compute(), expected)
    with pytest.raises(ValueError, match="same order"):
        clf.predict(lazy_frame[list("hgfedcba")])


def test_a_checkpoint_knows_a_projection_function_by_its_draws(folder):
    def scaled(size):
        return lambda p, d, rng: rng.normal(size=(p, d)) + size

    model(projection=scaled(0), checkpoint="saved").fit(X, y)
    resumed = votes_of(model(projection=scaled(1), checkpoint="saved"))
    np.testing.assert_array_equal(resumed, votes_of(model(projection=scaled(1))))


def test_a_projection_function_of_unknown_cost_is_spread_over_the_workers():
    keys = []
    with Callback(posttask=lambda key, *_: keys.append(key)):
        slow_classifier(0, n_blocks=100, block_size=1, blocks_per_task="auto", n_jobs=4).fit(X, y)
    assert sum("blocks" in str(key) for key in keys) >= 12
