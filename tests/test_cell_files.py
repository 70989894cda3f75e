"""Single-cell files and large folders of Parquet. .ci/run runs this under pandas 2 and 3."""

import gc
import json
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from cell_data import draw_cells, names, write_10x, write_anndata
from scipy import io, sparse

import rpdask
from rpdask.cells import anndata_files, genes, matrix_market, parquet_folders
from rpdask.data import sources
from rpdask.estimators import large_inputs
from rpdask.jobs import large_files

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore:.*future.infer_string")
X, y = draw_cells(240, 1)
X_NEW, y_NEW = draw_cells(90, 2)
FIT = "--label type --seed 0 -o model.rpd"


@pytest.fixture(autouse=True)
def _small_files_stand_for_large_ones(monkeypatch):
    monkeypatch.setattr(sources, "_CELLS_PER_CHUNK", 10_000)
    monkeypatch.setattr(large_inputs, "MAX_GATHERED_CELLS", 0)
    monkeypatch.setattr(parquet_folders, "MAX_GATHERED_CELLS", 0)
    for module in anndata_files, matrix_market:
        monkeypatch.setattr(module, "ENTRIES_AT_ONCE", 7000)
    # The one member that needs no compiled kernel keeps these tests quick.
    monkeypatch.setattr("rpdask.automatic.members._MIN_CELLS", 0)
    monkeypatch.setattr("rpdask.automatic.members._MIN_GENES", 0)
    monkeypatch.setattr("rpdask.automatic.members._MIN_COUNTS", 0)
    monkeypatch.setattr("rpdask.automatic.members._MIN_DETECTED", 0)
    monkeypatch.setattr("rpdask.automatic.members._MAX_DETECTED_SHARE", 1)


def values(cells, step=1):
    return sparse.csr_array(cells.X.take(np.arange(len(cells))[::step])).toarray()


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_each_kind_of_matrix_is_read_as_it_was_written(folder, suffix):
    layers = {"csc": X.tocsc() * 2, "dense": X.toarray().astype(np.int32) * 3}
    write_anndata(f"a.{suffix}", X, {"type": y}, layers=layers, raw=X[:, :50] * 4)
    for layer, expected in {None: X, **layers, "raw": X[:, :50] * 4}.items():
        cells = rpdask.read_cells(f"a.{suffix}", "type", layer=layer)
        for step in 1, 37:
            expected_rows = sparse.csr_array(expected)[::step].toarray()
            np.testing.assert_array_equal(values(cells, step), expected_rows)
        assert cells.X.feature_names[1] == ("r1" if layer == "raw" else "g1")
    assert cells.labels.tolist() == y.tolist()
    assert cells.ids["cell"].tolist() == names("c", 240).tolist()


def test_cells_without_a_label_are_left_out_and_donors_are_groups(folder):
    labels = y.copy()
    labels[[3, 100]] = None
    labels[7] = "nan"
    obs = {
        "type": pd.Categorical(labels, pd.Index([*set(y), "nan"], object)),
        "donor_id": np.arange(240) % 6,
        "lane": y == "T",
    }
    write_anndata("a.h5ad", X, obs)
    cells = rpdask.read_cells("a.h5ad", "type")
    kept = np.delete(np.arange(240), [3, 7, 100])
    np.testing.assert_array_equal(values(cells), X[kept].toarray())
    assert cells.groups.tolist() == [str(i % 6) for i in kept]
    assert "Left out 3 rows with no label." in cells.notes
    assert rpdask.read_cells("a.h5ad", "type", groups=False).groups is None
    assert set(rpdask.read_cells("a.h5ad", "type", groups="lane").groups) == {"True", "False"}
    assert set(rpdask.read_cells("a.h5ad", "type", classes=["B", "T"]).labels) == {"B", "T"}


def test_10x_folders_and_files_keep_only_genes(folder):
    types = ["Gene Expression"] * 290 + ["Antibody Capture"] * 10
    write_10x(folder / "run", X, types)
    with h5py.File("run.h5", "w") as file:
        arrays = {"data": X.data.astype("i4"), "indices": X.indices.astype("i8")}
        arrays |= {"indptr": X.indptr, "shape": X.shape[::-1]}
        texts = {"barcodes": names("c", 240), "features/name": names("g", 300)}
        texts |= {"features/id": names("ENSG", 300), "features/feature_type": types}
        for name, stored in (arrays | {k: np.array(v, "S") for k, v in texts.items()}).items():
            file[f"matrix/{name}"] = stored
    pd.DataFrame({"barcode": names("c", 240), "type": y})[:4:-1].to_csv("types.csv", index=False)
    for path in "run", "run.h5":
        cells = rpdask.read_cells(path, "type", labels_file="types.csv", scratch=folder)
        np.testing.assert_array_equal(values(cells), X[5:, :290].toarray())
        assert cells.labels.tolist() == y[5:].tolist()
        assert cells.X.feature_names == names("g", 290).tolist()
    gc.collect()
    assert not list(folder.glob(".rpdask*"))


def test_matrix_market_with_cells_in_rows_and_a_prefix(folder):
    io.mmwrite("GSM1_matrix.mtx", X / 8)
    (folder / "GSM1_genes.txt").write_text("\n".join(["NA", "a", "a", *names("g", 297)]))
    (folder / "GSM1_barcodes.txt").write_text("\n".join(names("c", 240)))
    cells = rpdask.read_cells("GSM1_matrix.mtx")
    np.testing.assert_allclose(values(cells), X.toarray() / 8)
    assert cells.X.feature_names[:3] == ["NA", "a", "a-1"]
    lines = (folder / "GSM1_matrix.mtx").read_text().splitlines(keepends=True)
    (folder / "GSM1_matrix.mtx").write_text("".join(lines[:-9]))
    with pytest.raises(ValueError, match="damaged: its matrix has"):
        rpdask.read_cells(folder)


def test_repeated_genes_are_named_as_anndata_names_them():
    import anndata

    repeated = ["a", "b", "a", "a-1", "a", "b"]
    with pd.option_context("future.infer_string", False), pytest.warns(UserWarning, match="uffix"):
        expected = anndata.utils.make_index_unique(pd.Index(repeated)).tolist()
    assert genes.make_unique(repeated) == expected


def test_fit_and_predict_match_genes_by_name(run, folder):
    write_anndata("train.h5ad", X, {"type": y})
    assert "look like raw counts" in run(f"fit train.h5ad {FIT}").stderr
    model = rpdask.load("model.rpd")
    expected = model.predict_proba(pd.DataFrame(X_NEW.toarray(), columns=names("g", 300)))
    assert (model.classes_[expected.argmax(axis=1)] == y_NEW).mean() > 0.95

    shuffled = sparse.hstack([X_NEW[:, ::-1], X_NEW[:, :5]], format="csc")
    symbols = {"symbol": [*names("g", 300)[::-1], *"abcde"]}
    write_anndata("new.zarr", shuffled, {}, names("ENSG", 305), symbols)
    write_10x(folder / "run", X_NEW)
    frame = pd.DataFrame(X_NEW.toarray(), names("c", 90).rename("cell"), names("g", 300))
    frame.to_csv("new.csv")
    for path in "new.zarr", "run", "new.csv":
        run(f"predict model.rpd {path} -o out.parquet")
        found = pd.read_parquet("out.parquet")
        assert found["cell"].tolist() == names("c", 90).tolist()
        np.testing.assert_allclose(found.filter(like="probability"), expected, atol=1e-2)
        assert found["unusualness"].between(0, 1).all()
    np.testing.assert_allclose(model.predict_proba(rpdask.read_cells("run")), expected, atol=1e-2)

    write_anndata("fewer.h5ad", X_NEW[:, 40:], {}, names("g", 300)[40:])
    assert "--fill-absent" in run("predict model.rpd fewer.h5ad", status=1).stderr
    frame.iloc[:, 40:].to_csv("fewer.csv")
    for path in "fewer.h5ad", "fewer.csv":
        run(f"predict model.rpd {path} --fill-absent -o {path}.csv")
    from_cells, from_table = (pd.read_csv(f"fewer.{x}.csv") for x in ("h5ad", "csv"))
    pd.testing.assert_frame_equal(from_cells, from_table, atol=1e-2)

    write_anndata("logs.h5ad", X_NEW.log1p(), {})
    assert "look like logarithms" in run("predict model.rpd logs.h5ad", status=1).stderr


def test_a_new_type_is_left_unassigned_from_the_command_line(run):
    write_anndata("train.h5ad", X, {"type": y})
    write_anndata("new.h5ad", X_NEW, {})
    run(f"fit train.h5ad --classes B,NK,T {FIT}")
    run("predict model.rpd new.h5ad -o all.csv")
    assert "unassigned" not in set(pd.read_csv("all.csv")["prediction"])
    run("predict model.rpd new.h5ad --unassigned 0.05 -o some.csv")
    is_unassigned = pd.read_csv("some.csv")["prediction"] == "unassigned"
    assert is_unassigned[y_NEW == "myeloid"].mean() > 0.8
    assert is_unassigned[y_NEW != "myeloid"].mean() < 0.15


def test_evaluate_and_panels_take_cells_and_state_any_sample(run, folder, monkeypatch):
    monkeypatch.setattr(large_files, "MAX_STUDIED_CELLS", X.nnz // 2)
    write_anndata("a.h5ad", X, {"type": y, "donor": np.arange(240) % 8, "run": np.arange(240) % 3})
    write_anndata("b.h5ad", X_NEW[:, ::-1], {"type": y_NEW}, names("g", 300)[::-1])
    result = run("evaluate a.h5ad --label type --batch run --repeats 1 --seed 0 --json")
    assert "Using a sample of 1" in result.stderr
    assert json.loads(result.stdout)["error"]["estimate"] < 0.1
    result = run("evaluate a.h5ad --label type --test b.h5ad --seed 0 --json")
    assert json.loads(result.stdout)["error"]["estimate"] < 0.1
    run(f"fit a.h5ad --panel 40 {FIT}")
    run("predict model.rpd b.h5ad -o out.csv")
    assert (pd.read_csv("out.csv")["prediction"] == y_NEW).mean() > 0.8


def test_a_large_folder_of_parquet_gives_the_model_of_its_table(run, folder):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(240, 5)) + (y == "B")[:, None]).add_prefix("x")
    frame = frame.assign(id=names("s", 240), site=rng.choice(["u", "v"], 240), type=y)
    frame = frame.assign(donor=np.arange(240) % 9).sort_values("type", ignore_index=True)
    frame.loc[5, "x1"] = np.nan
    frame.to_parquet("rows", partition_cols=["type"], row_group_size=40)
    frame.to_parquet("rows.parquet")
    for path in "rows.parquet", "rows":
        run(f"fit {path} --groups donor --encode site --normalize none {FIT}")
        run(f"predict model.rpd rows -o {path}.csv")
    from_folder, from_table = map(pd.read_csv, ("rows.csv", "rows.parquet.csv"))
    assert from_folder["id"].tolist() == frame["id"].tolist()
    pd.testing.assert_frame_equal(from_folder, from_table, atol=1e-2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a.h5ad", "name its classes with --label: 'type'"),
        ("a.h5ad --label kind", "no column 'kind' for --label"),
        ("a.h5ad --label type --layer counts", "no matrix 'counts'. Give --layer one of"),
        ("a.h5ad --label type --drop g1", "--drop is for tables"),
        ("cut.h5ad --label type", "cut.h5ad: it is damaged"),
        ("wild.h5ad --label type", "its matrix X is damaged"),
        ("absent.h5ad --label type", "No such file"),
        ("run --label type", "Give --labels a table"),
    ],
)
def test_refusals_name_the_cause(run, folder, line, cause):
    write_anndata("a.h5ad", X, {"type": y})
    write_10x(folder / "run", X[:5])
    whole = (folder / "a.h5ad").read_bytes()
    (folder / "cut.h5ad").write_bytes(whole[:5000])
    (folder / "wild.h5ad").write_bytes(whole)
    with h5py.File("wild.h5ad", "r+") as file:
        file["X/indices"][0] = 10**6
    assert cause in " ".join(run(f"fit {line} -o model.rpd", status=1).stderr.split())


def test_without_the_extra_the_message_says_what_to_install(run, monkeypatch):
    write_anndata("a.h5ad", X, {"type": y})
    monkeypatch.setitem(sys.modules, "anndata", None)
    assert "pip install anndata zarr" in run(f"fit a.h5ad {FIT}", status=1).stderr
