"""A study from the command line: its folder, its report, and the panel that `fit` saves."""

import json
import shlex
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import rpdask

QUICK = "--base lda --blocks 20 --block-size 5"
LABELS = np.array(["ill", "control", "other"]).repeat([20, 30, 10])
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 12))).add_prefix("g")
FRAME.loc[LABELS == "ill", ["g0", "g1"]] += 2.5
FRAME = FRAME.assign(patient=[f"p{i}" for i in range(60)], label=LABELS)


def read_page(path):
    return BeautifulSoup(path.read_bytes(), "html.parser")


def test_one_command_writes_the_whole_study(run, folder):
    frame = FRAME.assign(study=np.arange(60) % 3, sex=["f", "m"] * 30)
    frame.loc[3, "g5"] = np.nan
    frame.to_csv("data.csv", index=False)
    line = f"evaluate data.csv --classes ILL,control --batch study --encode sex {QUICK} --json"
    more = "--folds 2 --repeats 2 --compare --panel 2,4 --permutations 2 --sensitivity 0.9 -o study"
    printed = run(f"{line} {more}").stdout
    assert printed == (folder / "study/scores.json").read_text()
    scores = json.loads(printed)
    assert (scores["rows"], scores["positive"], scores["p_value"]) == (50, "ill", 1 / 3)
    assert scores["verdict"][0].startswith("The model beats chance.")
    assert {"comparison", "panels", "batches", "operating_point"} <= set(scores)
    predictions = pd.read_csv("study/predictions.csv")
    assert list(predictions)[:7] == [
        *("patient", "repeat", "fold", "label", "prediction"),
        *("probability_control", "probability_ill"),
    ]
    features = pd.read_csv("study/features.csv")
    assert list(features)[:4] == ["feature", "importance", "top_share", "higher_in"]
    assert set(features["feature"]) == {*FRAME.columns[:12], "sex"}
    assert features[:2][["higher_in", "panel_4"]].to_numpy().tolist() == [["ill", 1]] * 2
    figures = {path.stem for path in folder.glob("study/figures/*.svg")}
    assert {"roc", "calibration", "confusion", "panels", "comparison", "permutations"} <= figures

    # The report's command repeats the run, and an unrelated figure does not outlive it.
    command = shlex.split(read_page(folder / "study/report.html").pre.text)
    assert command[-2:] == ["--seed", str(scores["seed"])]
    again = json.loads(run(f"{line} --folds 2 --repeats 2 -o study", *command[-2:]).stdout)
    assert again["error"] == scores["error"]
    assert not (folder / "study/figures/panels.svg").exists()


@pytest.mark.parametrize("n_classes", [2, 4])
def test_users_text_stays_text(run, folder, n_classes):
    names = np.array(["<script>alert(1)</script>", "$\\frac{$", "_b", "=1+1"])
    frame = FRAME.assign(label=names[np.arange(60) % n_classes], patient=FRAME["patient"] + "<b>")
    frame["g2"] += 3 * (np.arange(60) % n_classes)
    frame.rename(columns={"g2": "=$x^$<i>"}).to_csv("data.csv", index=False)
    run(f"evaluate data.csv {QUICK} --repeats 1 --seed 0 -o study --report page.html")
    page = read_page(folder / "page.html")
    assert len(page("script")) == 1
    assert not page(["b", "i", "a", "link"])
    assert names[0] in page.main.text
    assert "=$x^$<i>" in [cell.text for cell in page("td")]
    assert {image["src"][:18] for image in page("img")} == {"data:image/svg+xml"}
    assert "=$x^$<i>" in ElementTree.parse("study/figures/features.svg").getroot().itertext()
    assert pd.read_csv("study/features.csv")["feature"][0] == "'=$x^$<i>"


def test_a_regression_gets_a_report(run, folder):
    frame = FRAME.assign(label=FRAME["g3"] + FRAME["g4"] ** 2 / 4)
    frame.drop(columns="patient").to_csv("data.csv", index=False)
    printed = run("evaluate data.csv --regress --blocks 10 --repeats 1 --seed 0 -o study").stdout
    assert printed.startswith("The model beats chance. Its R squared")
    assert pd.read_csv("study/predictions.csv")["line"].tolist() == list(range(2, 62))
    assert "Residuals" in read_page(folder / "study/report.html").text


def test_a_study_never_replaces_its_input(run, folder):
    FRAME.to_csv("features.csv", index=False)
    assert "would replace" in run("evaluate features.csv -o .", status=1).stderr
    assert len(pd.read_csv("features.csv")) == 60


def test_a_column_named_like_a_batch_is_asked_about(run):
    FRAME.assign(Study=np.arange(60) % 4).to_csv("data.csv", index=False)
    message = run("fit data.csv -o model.rpd", status=1).stderr
    assert all(f"--{option} Study" in message for option in ("batch", "drop", "keep"))
    for option, n_features in ("batch", 12), ("drop", 12), ("keep", 13):
        run(f"fit data.csv {QUICK} --{option} Study -o model.rpd")
        assert rpdask.load("model.rpd").n_features_in_ == n_features


def test_batches_come_from_a_sheet_or_a_row(folder):
    genes = FRAME.set_index("patient").drop(columns="label")
    sites = (np.arange(60) % 3).astype(str).tolist()
    FRAME[["patient", "label"]].assign(site=sites).to_csv("sheet.csv", index=False)
    genes.T.to_csv("genes.csv")
    genes.assign(ward=sites).T.to_csv("wards.csv")
    options = {"label": "label", "labels_file": "sheet.csv", "genes_in_rows": True}
    for path, batch in ("genes.csv", "site"), ("wards.csv", "ward"):
        table = rpdask.read_table(path, batch=batch, classes=["ill", "control"], **options)
        assert table.batches.tolist() == sites[:50]
        assert list(table.features) == list(genes)
    with pytest.raises(ValueError, match="no 'plate' for batch"):
        rpdask.read_table("genes.csv", batch="plate", **options)
    with pytest.raises(ValueError, match="classes names 'well', but the classes are"):
        rpdask.read_table("genes.csv", classes="ill,well", **options)


def test_a_saved_panel_needs_only_its_features(run):
    FRAME.to_csv("data.csv", index=False)
    fit = f"fit data.csv --classes ill,control {QUICK} --components 3 --seed 0"
    run(f"{fit} --panel 2 --features genes.csv -o model.rpd")
    assert set(pd.read_csv("genes.csv")["feature"][:2]) == {"g0", "g1"}
    FRAME[["g1", "patient", "g0"]][:50].to_csv("new.csv", index=False)
    run("predict model.rpd new.csv -o out.csv")
    assert (pd.read_csv("out.csv")["prediction"] == LABELS[:50]).mean() > 0.9
