"""A checkpoint's records serve only the work that produced them."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import numpy as np
import portalocker
import pytest
from processes import X, count_lines, python, wait_until, y
from sklearn.base import clone

from rpdask import AutoRPEnsembleClassifier, RPEnsembleClassifier
from rpdask.automatic.members import BlockMember
from rpdask.execution.journal import JournalFormat
from rpdask.fitting import checkpoint, runner


def model(**options):
    options = {"n_blocks": 12, "block_size": 6, "blocks_per_task": 1, "n_jobs": 1, **options}
    return RPEnsembleClassifier(random_state=0, **options)


def winners(clf, rows=X):
    return clf.fit(rows, y).blocks_.winners.tolist()


@contextmanager
def a_fit_that_is_halfway(monkeypatch, path):
    """Hold a fit after its sixth record. It goes on at the end of the block."""
    halfway, go_on = Event(), Event()
    add = checkpoint.Checkpoint.add

    def add_and_wait(self, key, first_block, found):
        add(self, key, first_block, found)
        if count_lines(path) == 7 and not halfway.is_set():
            halfway.set()
            go_on.wait()

    monkeypatch.setattr(checkpoint.Checkpoint, "add", add_and_wait)
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(winners, model(checkpoint=path))
        try:
            wait_until(halfway.is_set)
            yield
        finally:
            go_on.set()
    assert fitting.result() == winners(model())


def test_deleting_the_file_under_a_running_fit_mixes_nothing(folder, monkeypatch):
    path = folder / "saved"
    with a_fit_that_is_halfway(monkeypatch, path):
        path.unlink()
        winners(model(checkpoint=path, n_blocks=3), X[::-1])
        stored = path.read_bytes()
    assert path.read_bytes() == stored
    assert winners(model(checkpoint=path), X[::-1]) == winners(model(), X[::-1])


def test_a_second_fit_is_refused_and_the_file_stays_whole(folder, monkeypatch):
    path = folder / "saved"
    with (
        a_fit_that_is_halfway(monkeypatch, path),
        pytest.raises(RuntimeError, match="saved is in use by another run"),
    ):
        winners(model(checkpoint=path))
    assert winners(model(checkpoint=path)) == winners(model())
    assert count_lines(path) == 1 + 12


def test_two_fits_on_a_file_system_without_locks_mix_nothing(folder, monkeypatch):
    def refuse(*_):
        raise portalocker.LockException

    monkeypatch.setattr(portalocker, "lock", refuse)
    path = folder / "saved"
    with a_fit_that_is_halfway(monkeypatch, path):
        winners(model(checkpoint=path), X[::-1])
    for rows in X, X[::-1]:
        assert winners(model(checkpoint=path), rows) == winners(model(), rows)
    assert count_lines(path) == 1 + 2 * 12


@pytest.mark.parametrize("method", ["n_components", "n_candidates"])
def test_a_changed_member_gives_the_model_of_a_fresh_fit(folder, monkeypatch, method):
    clf = AutoRPEnsembleClassifier(bases=["qda"], n_blocks=20, n_jobs=1, random_state=0)
    before = clone(clf).set_params(checkpoint="saved").fit(X, y).vote_matrix(X + 0.5)
    original = getattr(BlockMember, method)
    monkeypatch.setattr(BlockMember, method, lambda *given, **named: original(*given, **named) + 1)
    fresh = clone(clf).fit(X, y).vote_matrix(X + 0.5)
    assert not np.array_equal(fresh, before)
    resumed = clf.set_params(checkpoint="saved").fit(X, y).vote_matrix(X + 0.5)
    np.testing.assert_array_equal(resumed, fresh)


def test_a_new_argument_and_a_new_format_version_keep_old_records_in_use(folder, monkeypatch):
    class Later(RPEnsembleClassifier):
        def get_params(self, deep=True):
            return {**super().get_params(deep), "novelty": 1}

    expected = winners(model(checkpoint="saved"))
    stored = (folder / "saved").read_bytes()
    later = JournalFormat("checkpoint", checkpoint.CHECKPOINT_FORMAT.version + 1)
    monkeypatch.setattr(runner, "CHECKPOINT_FORMAT", later)
    clf = model(checkpoint="saved")
    clf.__class__ = Later
    assert winners(clf) == expected
    assert (folder / "saved").read_bytes() == stored


def test_a_new_version_of_the_draws_computes_everything_again(folder, monkeypatch):
    winners(model(checkpoint="saved"))
    monkeypatch.setattr(checkpoint, "DRAWS_VERSION", checkpoint.DRAWS_VERSION + 1)
    winners(model(checkpoint="saved"))
    assert count_lines(folder / "saved") == 1 + 2 * 12


def test_a_file_from_a_newer_release_is_left_alone(folder):
    header = json.dumps({"format": "rpdask checkpoint", "version": 99}) + "\n"
    (folder / "saved").write_text(header)
    with pytest.raises(ValueError, match="from a newer rpdask"):
        winners(model(checkpoint="saved"))
    assert (folder / "saved").read_text() == header


def test_a_full_disk_names_the_file_and_loses_no_record(folder):
    script = """
        import resource, test_checkpoints as tests
        tests.winners(tests.model())
        resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400))
        tests.winners(tests.model(checkpoint="saved"))
    """
    with python(script) as process:
        assert "File too large: 'saved'" in process.communicate()[1]
    assert winners(model(checkpoint="saved")) == winners(model())
    assert count_lines(folder / "saved") == 1 + 12 + 1  # One line was cut short.
