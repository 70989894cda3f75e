import io
import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import stored
from samples import blobs
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

import rpdask
from rpdask import RPEnsembleClassifier, load, save
from rpdask.persistence.schema import MODELS, IfPresent

X, y = blobs(40)
VERSIONS = sorted((Path(__file__).parent / "fixtures/formats").iterdir())


@pytest.fixture
def path(folder):
    save(RPEnsembleClassifier("knn", n_blocks=2, random_state=0).fit(X, y), "model.rpd")
    return folder / "model.rpd"


def rewrite(path, change):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    with path.open("wb") as file:
        np.savez(file, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_every_estimator_comes_back_whole(folder):
    for model in stored.models().values():
        save(model, "model.rpd")
        loaded = load("model.rpd")
        assert (loaded.get_params(), set(vars(loaded))) == (model.get_params(), set(vars(model)))
        assert stored.outputs(loaded) == stored.outputs(model)


def assert_outputs(model, expected):
    found = pd.DataFrame(stored.outputs(model))
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected), atol=2e-6)
    assert type(clone(model)) is type(model)  # It still has every argument.


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_files_of_every_format_version_open(folder, version):
    shutil.copytree(version, folder, dirs_exist_ok=True)
    for name, expected in json.loads(Path("expected.json").read_text()).items():
        before = Path(name).read_bytes()
        if name == "runs.jsonl":
            assert rpdask.run_study(stored.STUDY, folder)["error"].tolist() == expected
        elif name.startswith("models."):
            for model, outputs in zip(rpdask.load_pickle(name), expected, strict=True):
                assert_outputs(model, outputs)
        else:
            assert_outputs(load(name) if ".rpd" in name else stored.checkpointed(name), expected)
        assert Path(name).read_bytes() == before, "something was computed again"


def test_an_automatic_checkpoint_of_version_1_gives_the_result_of_a_fresh_fit(folder):
    shutil.copy(VERSIONS[0] / "auto.checkpoint", folder)
    clf = rpdask.AutoRPEnsembleClassifier(n_blocks=10, bases=["qda"], random_state=0)
    fresh = stored.outputs(clf.fit(stored.ROWS, stored.LABELS))
    clf.set_params(checkpoint="auto.checkpoint")
    assert stored.outputs(clf.fit(stored.ROWS, stored.LABELS)) == fresh


def test_a_checkpoint_of_version_1_is_not_used_for_other_data(folder):
    shutil.copy(VERSIONS[0] / "rounds.checkpoint", folder)
    clf, labels = clone(stored.CHECKPOINTED["rounds.checkpoint"][0]), stored.LABELS[::-1]
    fresh = clf.fit(stored.ROWS, labels).blocks_.winners
    resumed = clf.set_params(checkpoint="rounds.checkpoint").fit(stored.ROWS, labels)
    np.testing.assert_array_equal(resumed.blocks_.winners, fresh)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_text_pickle_of_version_1_opens():
    model, rows, margins = rpdask.load_pickle(VERSIONS[0] / "protocol_0.pickle")
    np.testing.assert_array_equal(model.decision_function(rows), margins)


def test_a_pickled_table_of_version_1_opens(folder):
    Path("rows.csv").write_text("id,dose,class\np1,1.5,ill\np2,2.5,well\np3,0.5,well\n")
    table = rpdask.read_table("rows.csv")
    old_fields = "numbers", "words", "ids", "labels", "groups", "columns", "notes"
    old = object.__new__(type(table))
    vars(old).update({name: getattr(table, name) for name in old_fields})
    text = pickle.dumps(old, protocol=2).replace(b"rpdask.tables.", b"rpdask.files.tables.")
    Path("table.pickle").write_bytes(text)
    loaded = rpdask.load_pickle("table.pickle")
    assert type(loaded) is type(table)
    assert loaded.account.empty
    assert loaded.take([1]).features["dose"].tolist() == [2.5]


def test_a_pickle_names_only_public_classes():
    named = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    models = stored.pickled()
    loaded = Spy(io.BytesIO(pickle.dumps(models))).load()
    ours = {(module, name) for module, name in named if module.startswith("rpdask")}
    assert ours == {("rpdask", type(model).__name__) for model in models}
    assert list(map(stored.outputs, loaded)) == list(map(stored.outputs, models))


def test_the_state_lists_every_fitted_attribute():
    for model in stored.models().values():
        assert set(model.__getstate__()["other"]) == set(model.get_params(deep=False))


def test_a_model_with_a_missing_part_or_nan_is_refused(folder):
    for model in stored.models().values():
        save(model, "whole.rpd")
        path = folder / "model.rpd"
        for place, field in enumerate(model.__getstate__()["fitted"]):
            if not isinstance(MODELS[type(model).__name__][field], IfPresent):
                shutil.copy("whole.rpd", path)
                rewrite(path, lambda header, _, place=place: header["fitted"]["dict"].pop(place))
                with pytest.raises(ValueError, match=f"it lacks its {field}"):
                    load(path)
        for name, array in np.load("whole.rpd").items():
            if array.dtype.kind == "f" and array.size:
                shutil.copy("whole.rpd", path)
                array.flat[0] = np.nan
                rewrite(path, lambda _, arrays, change={name: array}: arrays.update(change))
                try:
                    outputs = stored.outputs(load(path))
                except ValueError as error:
                    outputs = str(error)
                assert "holds NaN" in outputs or outputs == stored.outputs(model)


@pytest.mark.parametrize(
    "names", [[False, True], [-1, 1], [0.0, 1.0], ["é", "b"], np.array(["a", "b"], object)]
)
def test_labels_keep_their_kind(folder, names):
    clf = RPEnsembleClassifier(
        n_blocks=2, priors=np.array([0.5, 0.5]), random_state=np.random.RandomState(0)
    )
    save(clf.fit(X, np.asarray(names)[y]), "model.rpd")
    np.testing.assert_array_equal(load("model.rpd").predict(X), clf.predict(X), strict=True)


def test_a_projection_function_is_not_needed_to_predict(folder):
    clf = RPEnsembleClassifier(n_blocks=3, projection=lambda p, d, rng: rng.random((p, d)))
    save(clf.fit(X, y), "model.rpd")
    np.testing.assert_array_equal(load("model.rpd").vote_matrix(X), clf.vote_matrix(X))


def test_what_cannot_be_saved_leaves_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match=r"own base classifier.*pickle or joblib"):
        save(RPEnsembleClassifier(GaussianNB(), n_blocks=1, block_size=1).fit(X, y), path)
    with pytest.raises(NotFittedError):
        save(RPEnsembleClassifier(), path)
    assert path.read_bytes() == before


def test_a_failed_write_leaves_the_old_file_and_a_good_one_its_permissions(path, monkeypatch):
    def fill_disk(file, **_):
        file.write(b"half")
        raise OSError("No space left on device")

    before, model = path.read_bytes(), load(path)
    path.chmod(0o600)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):  # noqa: PT012
        patch.setattr(np, "savez", fill_disk)
        save(model, path)
    assert (path.read_bytes(), os.listdir()) == (before, ["model.rpd"])
    save(model, path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_damage_anywhere_is_refused_or_harmless(path):
    whole, expected, refused = path.read_bytes(), load(path).vote_matrix(X), 0
    for place in range(0, len(whole), 53):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(load(path).vote_matrix(X), expected)
            except ValueError as error:
                refused += "is damaged, or is not an rpdask model" in str(error)
    assert refused > 1.7 * len(whole) / 53


def test_a_newer_file_asks_for_an_upgrade(path):
    rewrite(path, lambda header, _: header.update(version=99))
    with pytest.raises(ValueError, match="format version 99, from a newer rpdask"):
        load(path)


def test_loading_runs_no_pickle_and_trusts_no_shape(path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    whole = path.read_bytes()
    for change in (
        lambda _, arrays: arrays.update(array_0=np.array([Trap()])),
        lambda _, arrays: arrays.update(
            {k: v[..., :2] for k, v in arrays.items() if v.shape[1:] == (5, 40)}
        ),
        lambda header, _: header.update(estimator="open_cluster"),
    ):
        path.write_bytes(whole)
        rewrite(path, change)
        with pytest.raises(ValueError, match="damaged"):
            load(path)
    assert not Path("sprung").exists()
