"""Random tables in every form are read exactly, or refused with their cause."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rpdask import read_table

FORMS = ["csv", "csv", "csv", "csv.gz", "xlsx", "parquet", "arff"]
NOTES = ["fine", "a, b; c", 'a 5" tube', "two\nlines 1 2", "", "NA", "é"]


def random_table(rng):
    n, p = rng.integers(8, 25), rng.integers(3, 9)
    values = rng.normal(20, 5, (n, p)).round(rng.choice([1, 2, 4]))
    values[rng.random((n, p)) < 0.03] = np.nan
    samples = [f"S{i:02}" for i in rng.permutation(n)]
    return pd.DataFrame(values, samples, [f"g{j}" for j in range(p)]), np.resize(["ill", "ok"], n)


def write_text(rows, name, rng):
    """Write rows of cells, perhaps with a stray quote, and give the line of that quote."""
    separator = rng.choice(list(",;\t|"))
    decimal = "," if separator == ";" and rng.random() < 0.5 else "."
    lines = []
    for row in rows:
        cells = [str(x).replace(".", decimal) if isinstance(x, float) else x for x in row]
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator="\n").writerow(cells)
        lines.append(text.getvalue())
    stray = None
    spoiled = rng.integers(len(lines) - 3, len(lines))
    if rng.random() < 0.15 and not any('"' in line for line in lines):
        lines[spoiled] = '"' + lines[spoiled]
        stray = spoiled + 1
    text = "".join(lines).replace("\n", rng.choice(["\n", "\r\n"]))
    data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return stray


def write_arff(frame, name):
    kinds = {"sample": "string", "state": "{ill,ok}", "note": "string"}
    head = [f"@attribute {column} {kinds.get(column, 'numeric')}" for column in frame]
    rows = [",".join("?" if pd.isna(x) else repr(x) for x in row) for row in frame.to_numpy(object)]
    Path(name).write_text("\n".join(["@relation r", *head, "@data", *rows]), encoding="utf-8")


@pytest.mark.parametrize("seed", range(84))
def test_a_random_table(folder, seed):
    rng = np.random.default_rng(seed)
    features, labels = random_table(rng)
    form = FORMS[seed % len(FORMS)]
    name = f"data.{form}"
    options = {"label": "state"}
    transposed = form not in ("parquet", "arff") and rng.random() < 0.4
    if transposed:
        frame = features.T.rename_axis("gene").reset_index()
        options["genes_in_rows"] = True
    else:
        frame = features.rename_axis("sample").reset_index()
        frame.insert(rng.integers(1, frame.shape[1] + 1), "state", labels)
    if rng.random() < 0.5:
        notes = ["seen", *rng.choice(NOTES, len(frame) - 1).tolist()]
        frame.insert(rng.integers(1, frame.shape[1] + 1), "note", notes)
        options["drop"] = "note"

    rows = [list(frame), *frame.astype(object).fillna("").to_numpy().tolist()]
    if transposed and rng.random() < 0.5:
        of_sample = dict(zip(features.index, labels.tolist(), strict=True))
        rows.insert(1, ["state", *(of_sample.get(column, "") for column in rows[0][1:])])
    elif transposed:
        sheet = pd.DataFrame({"sample": features.index, "state": labels})
        sheet[::-1].to_csv("sheet.csv", index=False)
        options["labels_file"] = "sheet.csv"
    elif rng.random() < 0.3:
        rows.insert(1, ["mg/L" if column in features else "" for column in rows[0]])
    if rng.random() < 0.3:
        rows.insert(rng.integers(2, len(rows)), [""] * len(rows[0]))
    if rng.random() < 0.3:
        rows[:0] = [["Study 7"], []]

    stray = None
    if form == "parquet":
        frame.to_parquet(name)
    elif form == "arff":
        write_arff(frame, name)
    elif form == "xlsx":
        pd.DataFrame(rows).to_excel(name, header=False, index=False)
    else:
        stray = write_text(rows, name, rng)
    if stray:
        with pytest.raises(ValueError, match=f"line {stray} opens a quote"):
            read_table(name, **options)
        return
    table = read_table(name, **options)
    assert list(table.features) == list(features)
    np.testing.assert_allclose(table.features, features, rtol=1e-14)
    assert table.labels.tolist() == labels.tolist()
    assert table.ids.iloc[:, 0].tolist() == features.index.tolist()
    kinds = table.account["kind"].value_counts()
    assert kinds["column"] == frame.shape[1]
    if form not in ("parquet", "arff"):
        assert len(table.account) - kinds["column"] == len(rows)
