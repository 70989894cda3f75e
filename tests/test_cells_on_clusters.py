"""Workers read their own cells, and the results do not depend on them."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cell_data import draw_cells, names, write_anndata
from on_clusters import queue, servers
from processes import wait_until

import rpdask
from rpdask.cells import parquet_folders
from rpdask.data import sources
from rpdask.estimators import large_inputs
from rpdask.fitting.checkpoint import SavedSums
from rpdask.jobs.file_to_file import predict_to_file

pytestmark = pytest.mark.filterwarnings("ignore:.*future.infer_string")
ROOT = Path(__file__).parents[1]


def test_a_fit_that_loses_a_worker_and_predictions_from_file_to_file(folder, monkeypatch):
    monkeypatch.setattr(sources, "_CELLS_PER_CHUNK", 2000)
    monkeypatch.setattr(large_inputs, "MAX_GATHERED_CELLS", 0)
    monkeypatch.setattr(parquet_folders, "MAX_GATHERED_CELLS", 0)
    X, y = draw_cells(400, 0)
    write_anndata("a.h5ad", X.tocsc(), {"type": y})
    table = pd.DataFrame(X.toarray(), columns=names("g", 300)).assign(name=names("cell ", 400))
    table.to_csv("a.csv", index=False)
    (folder / "rows").mkdir()
    table.to_parquet("rows/0.parquet", row_group_size=90)
    cells = rpdask.read_cells("a.h5ad", "type")
    options = {"bases": ["discriminant"], "unassigned": 0.1, "random_state": 0}

    def predictions(model):
        for path in "a.h5ad", "a.csv", "rows":
            predict_to_file(model, path, "out.parquet", {}, {}, folder, print)
            yield pd.read_parquet("out.parquet")

    expected = list(predictions(rpdask.AutoRPEnsembleClassifier(**options).fit(cells)))
    with rpdask.open_cluster(workers=2, wait_for=2) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill_during_a_pass(*_):
            while victims:
                os.kill(victims.pop(), signal.SIGKILL)

        monkeypatch.setattr(SavedSums, "save", kill_during_a_pass)
        model = rpdask.AutoRPEnsembleClassifier(checkpoint="saved", **options).fit(cells)
        assert not victims
        for found, wanted in zip(predictions(model), expected, strict=True):
            pd.testing.assert_frame_equal(found, wanted, check_exact=True)
    assert expected[2]["name"].tolist() == table["name"].tolist()


@servers
def test_the_script_for_cells(folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    X, y = draw_cells(3400, 0, n_genes=5000, depth=5000)
    assert X[200:].nnz > large_inputs.MAX_GATHERED_CELLS
    write_anndata("my atlas.h5ad", X[200:], {"cell type": y[200:]})
    write_anndata("new.h5ad", X[:200], {})
    arguments = [ROOT / "deploy/site.toml", "my atlas.h5ad", "cell type", "new.h5ad", "results"]
    subprocess.run(["sbatch", ROOT / "deploy/cells.sbatch", *arguments], check=True)
    wait_until(lambda: not queue(), 200)
    (log,) = (
        path.read_text() for path in folder.glob("slurm-*.out") if "Fitted" in path.read_text()
    )
    assert log.count("The cluster is up") == 2, log
    found = pd.read_parquet("results/predictions.parquet")["prediction"]
    assert (found == y[:200]).mean() > 0.88
    here = rpdask.AutoRPEnsembleClassifier(unassigned=0.05, random_state=1)
    here.fit(rpdask.read_cells("my atlas.h5ad", "cell type"))
    np.testing.assert_array_equal(found, here.predict(rpdask.read_cells("new.h5ad")))
