import io
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import blobs

import rpdask
from rpdask.tables.formats import delimited

X, y = blobs(60, 5, gap=4)
FRAME = pd.DataFrame(X, columns=list("abcde")).assign(label=np.array(["ill", "well"])[y])
FRAME.insert(0, "animal", [f"m{i}" for i in range(60)])
QUICK = "--base lda --blocks 20 --seed 1"


def save(frame, name="data.csv", **options):
    frame.to_csv(name, index=False, **options)


@pytest.fixture
def predict(run):
    """Fit FRAME, and give a function that predicts a data frame with that model."""
    save(FRAME)
    run(f"fit data.csv {QUICK} -o model.rpd")

    def of(frame, flags="", status=0, **options):
        save(frame, "new.csv", **options)
        result = run(f"predict model.rpd new.csv {flags}", status=status)
        return result.stderr if status else pd.read_csv(io.StringIO(result.stdout))

    return of


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "rpdask", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Examples:" in result.stdout
    assert not re.search(r"\| +(sklearn|numba|numpy|pandas|dask)\b", result.stderr)


def test_demo(run):
    errors = re.findall(r"rpdask.* ([\d.]+)% +[\d.]+ s", run("demo").stdout)
    assert len(errors) == 2
    assert all(float(error) < 7 for error in errors)


def test_predictions_are_the_estimators(predict):
    clf = rpdask.RPEnsembleClassifier(n_blocks=20, random_state=1).fit(X, FRAME["label"])
    found = predict(FRAME[::-1])
    assert found["animal"].tolist() == FRAME["animal"][::-1].tolist()
    assert found["prediction"].tolist() == clf.predict(X[::-1]).tolist()
    np.testing.assert_allclose(
        found.filter(like="probability"), clf.predict_proba(X[::-1]), atol=1e-6
    )
    np.testing.assert_allclose(found.filter(like="votes"), clf.vote_shares(X[::-1]))


def test_fit_says_what_it_read_and_the_seed_it_drew(run):
    save(FRAME)
    result = run("fit data.csv --blocks 30 -o a.rpd")
    assert result.stdout == ""
    for fact in "60 rows and 5 features", "ID: 'animal'", "Label: 'label'", "'ill' 36, 'well' 24":
        assert fact in result.stderr
    seed = re.search(r"--seed (\d+)", result.stderr)[1]
    assert run(f"fit data.csv --blocks 30 -o b.rpd -q --seed {seed}").output == ""
    assert run("predict a.rpd data.csv").stdout == run("predict b.rpd data.csv").stdout
    assert isinstance(rpdask.load("a.rpd"), rpdask.AutoRPEnsembleClassifier)


def test_columns_are_aligned_by_name_in_any_chunks(predict, monkeypatch):
    expected = predict(FRAME)
    monkeypatch.setattr(delimited, "_FIRST_CHARACTERS", 0)
    monkeypatch.setattr(delimited, "_LATER_CHARACTERS", 0)
    shuffled = (
        FRAME[list("edcba")].rename(columns=str.upper).assign(note="x", animal=FRAME["animal"])
    )
    found = predict(pd.concat([shuffled] * 10), sep=";", decimal=",")
    pd.testing.assert_frame_equal(found, pd.concat([expected] * 10, ignore_index=True))
    for columns in FRAME, FRAME.drop(columns="label"), FRAME[list("abcde")]:
        assert predict(columns, header=False)["votes_ill"].equals(expected["votes_ill"])
    assert predict(FRAME[7:8]).iloc[0].tolist() == expected.iloc[7].tolist()


def test_absent_features_are_refused_with_examples(predict):
    other = FRAME.rename(columns={"a": "v", "b": "w", "c": "x"})
    assert re.search(
        "2 of the model's 5.*lacks 'a', 'b', 'c'.*'v'", predict(other, "--fill-absent", 1)
    )
    assert "--fill-absent" in predict(FRAME.drop(columns="e"), status=1)
    filled = predict(FRAME.drop(columns="e"), "--fill-absent")
    pd.testing.assert_frame_equal(filled, predict(FRAME.assign(e=FRAME["e"].median())))


def test_missing_cells_get_the_training_medians(run, predict):
    holed = FRAME.assign(a=FRAME["a"].mask(FRAME.index < 9), sex=["f", "m"] * 30)
    save(holed)
    assert "Filled 9 missing cells" in run(f"fit data.csv {QUICK} --encode sex -o model.rpd").stderr
    pd.testing.assert_frame_equal(
        predict(holed[:20]), predict(holed.fillna(holed["a"].median())[:20])
    )


def test_repeated_names_are_never_misaligned(run, predict):
    twice = FRAME.set_axis(["animal", "a", "b", "a", "d", "e", "label"], axis=1)
    expected = predict(FRAME)
    save(twice)
    run(f"fit data.csv {QUICK} -o model.rpd")
    pd.testing.assert_frame_equal(predict(twice), expected)
    assert "repeated column names" in predict(twice.iloc[:, ::-1], status=1)


def test_text_stays_text_in_a_spreadsheet(run, folder):
    save(FRAME.assign(label=np.array(["-1", "=1+1"])[y], animal="@" + FRAME["animal"]))
    run(f"fit data.csv {QUICK} -o model.rpd")
    run("predict model.rpd data.csv -o out.tsv.gz")
    found = pd.read_csv("out.tsv.gz", sep="\t", dtype=str)
    assert (set(found["prediction"]), found["animal"][0]) == ({"-1", "'=1+1"}, "'@m0")
    run("predict model.rpd data.csv -o out.parquet")
    assert set(pd.read_parquet("out.parquet")["prediction"]) == {"-1", "=1+1"}


def test_no_output_is_half_written_or_replaces_an_input(run, predict, folder, monkeypatch):
    (folder / "link.csv").symlink_to("data.csv")
    for line in (
        "fit data.csv -o link.csv",
        "predict model.rpd data.csv -o model.rpd",
        "evaluate data.csv --report data.csv",
    ):
        assert "would replace" in run(line, status=1).stderr
    monkeypatch.setattr(delimited, "_FIRST_CHARACTERS", 0)
    monkeypatch.setattr(delimited, "_LATER_CHARACTERS", 0)
    (folder / "out.csv").write_text("earlier")
    spoiled = pd.concat([*[FRAME] * 20, FRAME[:1].assign(b="oops")])
    assert "line 1202, column 3" in predict(spoiled, "-o out.csv", 1)
    assert (folder / "out.csv").read_text() == "earlier"
    assert not list(folder.glob(".*"))


def test_a_model_from_python_and_genes_in_rows(run, predict):
    expected = predict(FRAME)
    FRAME.set_index("animal").drop(columns="label").T.to_csv("genes.csv")
    found = pd.read_csv(io.StringIO(run("predict model.rpd genes.csv --genes-in-rows").stdout))
    assert found.to_numpy().tolist() == expected.to_numpy().tolist()
    clf = rpdask.RPEnsembleClassifier(n_blocks=20, random_state=1).fit(X, FRAME["label"])
    rpdask.save(clf, "model.rpd")
    assert predict(FRAME.drop(columns="animal"))["votes_ill"].equals(expected["votes_ill"])


def test_regression(run, predict):
    save(FRAME.assign(label=X @ np.arange(5)), sep=";", decimal=",")
    run("fit data.csv --regress --base linear --blocks 5 -o model.rpd")
    np.testing.assert_allclose(predict(FRAME)["prediction"], X @ np.arange(5), atol=1e-6)
    scores = json.loads(run("evaluate data.csv --regress --base linear --blocks 5 --json").stdout)
    assert (
        scores["root_mean_squared_error"]["estimate"]
        < 1e-6
        < scores["mean_absolute_error"]["baseline"]
    )


def test_evaluate_is_honest_about_noise_and_groups(run):
    rng, animals = np.random.default_rng(0), np.arange(240) // 4
    rows = rng.normal(size=(60, 30))[animals] + rng.normal(0, 0.1, (240, 30))
    save(pd.DataFrame(rows).add_prefix("g").assign(cage=animals, label=animals % 2))
    line = "evaluate data.csv --base knn --blocks 30 --block-size 5 --seed 1 --json"
    leaky, honest = (json.loads(run(f"{line} --{x} cage").stdout) for x in ("drop", "groups"))
    assert leaky["error"]["high"] < 0.2
    for name in "error", "balanced_error", "auc":
        assert honest[name]["low"] < 0.5 == honest[name]["baseline"] < honest[name]["high"]
    assert honest["error"]["standard_error"] > 0.04


def test_evaluate_on_a_test_file_or_a_cluster(run, predict):
    other = FRAME.assign(a=0, b=0, label=FRAME["label"].str.upper())
    error = np.mean(predict(other)["prediction"] != FRAME["label"])
    assert re.search(
        rf"\nerror +{error:.1%}", run(f"evaluate data.csv {QUICK} --test new.csv").stdout
    )
    line = f"evaluate data.csv {QUICK} --json --panel 3 --permutations 3"
    assert run(f"{line} --cluster local --workers 1").stdout == run(line).stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv -o m", "absent.csv: No such file"),
        ("fit data.csv --label lable -o m", "no column 'lable'"),
        ("fit data.csv --label a --drop label -o m", "60 different values"),
        ("fit data.csv -o nowhere/m", "there is no folder"),
        ("fit data.csv --base qda -o m", "Class 'rare' has 1 row.*--min-class-size"),
        ("fit data.csv --base lda --components 9 -o m", "--components 9 is more"),
        ("fit data.csv --cost sick=2 -o m", "'sick'"),
        ("fit data.csv --regress -o m", "needs numbers"),
        ("evaluate data.csv", "have 1: 'rare'.*--min-class-size"),
        ("predict data.csv data.csv", "is not an rpdask model"),
        ("segment data.csv -o out.png", "is not an image"),
    ],
)
def test_a_failure_is_one_message(run, line, message):
    save(FRAME.assign(label=["rare", *FRAME["label"][1:]]))
    assert re.search(f"Error: .*{message}", run(line, status=1).stderr.splitlines()[-1])


def test_a_label_is_never_taken_for_the_last_feature(run, predict):
    numbered = FRAME.assign(label=y)
    save(numbered)
    run(f"fit data.csv {QUICK} -o model.rpd")
    found = predict(numbered.drop(columns="animal"), header=False)
    assert found["votes_1"].equals(predict(numbered)["votes_1"])


def test_a_marker_is_not_its_opposite(run, predict):
    save(FRAME.rename(columns={"a": "CD4+", "b": "body mass"}))
    run(f"fit data.csv {QUICK} -o model.rpd")
    assert len(predict(FRAME.rename(columns={"a": "CD4.", "b": "Body_mass"}))) == 60
    assert "lacks 'CD4+'" in predict(
        FRAME.rename(columns={"a": "CD4-", "b": "body mass"}), status=1
    )


def test_groups_widen_the_intervals_of_a_test_file(run):
    save(FRAME)
    save(pd.concat([FRAME.assign(a=0, b=0, c=0)] * 9), "test.csv")
    line = f"evaluate data.csv --test test.csv {QUICK} --json"
    alone, grouped = (
        json.loads(run(f"{line} --groups {x}").stdout)["error"] for x in ("none", "animal")
    )
    assert json.loads(run(line).stdout)["error"] == grouped
    assert grouped["standard_error"] == pytest.approx(3 * alone["standard_error"], rel=0.02)


def test_a_class_that_is_left_out_is_left_out_of_the_test_file_too(run):
    rare = FRAME[:2].assign(label="rare", animal=["r1", "r2"])
    save(pd.concat([FRAME, rare]))
    save(pd.concat([FRAME, rare.assign(label="Rare")]), "test.csv")
    result = run(f"evaluate data.csv --test test.csv --min-class-size 3 {QUICK}")
    assert result.stderr.count("Left out 2 rows of small classes: 'rare'") == 2
    assert "Scored by 60 test rows" in result.stdout


def test_an_id_that_repeats_is_taken_for_the_groups(run):
    rng, animals = np.random.default_rng(0), np.arange(120) // 4
    rows = rng.normal(size=(30, 30))[animals] + rng.normal(0, 0.1, (120, 30))
    frame = pd.DataFrame(rows).add_prefix("g").assign(plate_id=animals % 3, label=animals % 2)
    line = "evaluate data.csv --base knn --blocks 20 --block-size 5 --seed 1 --json"
    save(frame.assign(animal=animals))
    assert run(line).stdout == run(f"{line} --groups animal").stdout
    leaky, honest = (json.loads(run(line + x).stdout)["error"] for x in (" --groups none", ""))
    assert leaky["high"] < honest["low"]
    save(frame)
    assert "'plate_id' repeats, but has too few values" in run(line).stderr


def test_fit_keeps_the_groups_out_of_the_features(run):
    save(FRAME.assign(cage=np.arange(60) % 7))
    run(f"fit data.csv --groups cage {QUICK} -o model.rpd")
    assert rpdask.load("model.rpd").feature_names_in_.tolist() == list("abcde")
