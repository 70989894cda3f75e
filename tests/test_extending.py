"""A new base learner needs one class and one line, and a worker needs few imports."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import blobs

import rpdask
from rpdask.ensemble.learners import BUILT_IN, Learner
from rpdask.execution.executors import Local


class Centroid(Learner):
    name = "centroid"

    def fit(self, projected, layout, keys):
        classes = np.split(projected, layout.train[1:], axis=-1)[:-1]
        rules = {"means": np.stack([rows.mean(axis=-1) for rows in classes], axis=1)}
        return self.vote(projected[..., layout.scored[0] : layout.scored[-1]], rules), rules

    def vote(self, projected, rules):
        gaps = projected[:, None] - rules["means"][..., None]
        return (gaps**2).sum(axis=2).argmin(axis=1).astype(np.int16)


@pytest.mark.parametrize("base", ["centroid", "auto"])
def test_a_registered_learner_works_everywhere(run, monkeypatch, base):
    monkeypatch.setitem(BUILT_IN, "centroid", Centroid)
    X, y = blobs(100, gap=4)
    rows = pd.DataFrame(X).add_prefix("x")
    rows.assign(label=np.array(["a", "b"])[y]).to_csv("rows.csv", index=False)
    run(f"fit rows.csv --label label --base {base} --blocks 100 --seed 0 -o model.rpd")
    model = rpdask.load("model.rpd")
    assert model.score(rows, np.array(["a", "b"])[y]) > 0.95
    if base == "auto":
        assert model.members_.set_index("base").loc["centroid", "n_blocks"] > 0
    monkeypatch.delitem(BUILT_IN, "centroid")
    with pytest.raises(ValueError, match="'centroid', which is not registered"):
        rpdask.load("model.rpd")


def test_a_workers_tasks_import_neither_scikit_learn_nor_pandas(monkeypatch):
    tasks = []
    stream = Local.stream

    def record(self, task, shared, batches, *rest):
        tasks.append((task, shared, batches[0]))
        stream(self, task, shared, batches, *rest)

    monkeypatch.setattr(Local, "stream", record)
    X, y = blobs(60)
    rpdask.RPEnsembleClassifier(n_blocks=2).fit(X, y)
    rpdask.RPEnsembleRegressor(n_blocks=2).fit(X, y)
    rpdask.AutoRPEnsembleClassifier(n_blocks=20).fit(X, y)
    worker = """
import pickle, sys
import rpdask.execution.executors
for task, shared, batch in pickle.load(sys.stdin.buffer):
    task(shared, batch)
print(sorted({"sklearn", "pandas"} & set(sys.modules)))
"""
    command = [sys.executable, "-c", worker]
    ran = subprocess.run(command, input=pickle.dumps(tasks), capture_output=True, check=True)
    assert ran.stdout.strip() == b"[]"
