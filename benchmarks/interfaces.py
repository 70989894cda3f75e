"""One job through each interface, on two cores: fit, and predict 1,000 rows.

python benchmarks/interfaces.py
"""

import contextlib
import subprocess
import sys
import tempfile
from functools import partial

import distributed
import pandas as pd
from report import best_seconds, print_table, rows_for, run_command

import rpdask
from rpdask.rpensemble import rp_parallel

JOBS = {  # The base, rows and features.
    "lda, 60 x 20": ("lda", 60, 20),
    "qda, 20,000 x 50": ("qda", 20_000, 50),
    "knn, 1,500 x 30": ("knn", 1500, 30),
    "logistic, 2,000 x 200": ("logistic", 2000, 200),
    "lda, 80 x 30,000": ("lda", 80, 30_000),
    "auto, 150 x 40": ("auto", 150, 40),
    "auto, 8,000 x 100": ("auto", 8000, 100),
}


def estimator_job(base, n, p):
    (X, y), new = rows_for(n, p), rows_for(1000, p, seed=1)[0]
    auto = base == "auto"
    model = rpdask.AutoRPEnsembleClassifier() if auto else rpdask.RPEnsembleClassifier(base)
    return lambda: model.set_params(random_state=1, progress=False).fit(X, y).predict(new)


def r_style(base, n, p):
    (X, y), new = rows_for(n, p), rows_for(1000, p, seed=1)[0]
    estimate = "loo" if base in ("qda", "knn") else "training"
    options = {"d": 5, "base": base, "estmethod": estimate, "k": (3, 5, 7, 9, 11)}
    return best_seconds(lambda: rp_parallel(X, y + 1, XTest=new, **options), 1, warm=False)


def command_line(base, n, p):
    for name, (X, y) in ("train", rows_for(n, p)), ("new", rows_for(1000, p, seed=1)):
        pd.DataFrame(X.round(4)).add_prefix("g").assign(label=y).to_csv(f"{name}.csv", index=False)
    lines = f"fit train.csv --base {base} --seed 1 -o m.rpd", "predict m.rpd new.csv -o out.csv"
    return sum(run_command(*line.split(), "-q")[0] for line in lines)


def script(name):
    """Time what any script must do before it can fit or predict."""
    code = f"import pandas, sklearn.ensemble; pandas.read_csv({name!r})"
    return best_seconds(lambda: subprocess.run([sys.executable, "-c", code], check=True), 1, False)


def start_and_stop(open_client):
    with open_client() as client:
        client.submit(int).result()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        table = pd.DataFrame(index=list(JOBS))
        for name, job in JOBS.items():
            table.loc[name, "estimator"] = best_seconds(estimator_job(*job), 1)
            table.loc[name, "`rp_parallel`"] = None if job[0] == "auto" else r_style(*job)
        with rpdask.open_cluster(workers=2):
            table["local cluster"] = [best_seconds(estimator_job(*job), 1) for job in JOBS.values()]
        for name, job in JOBS.items():
            table.loc[name, "command line"] = command_line(*job)
            table.loc[name, "imports and reading"] = script("train.csv") + script("new.csv")
    print_table("Seconds", table.round(2))
    plain = partial(distributed.Client, n_workers=2, dashboard_address=None)
    ours, theirs = (
        best_seconds(partial(start_and_stop, x), 2)
        for x in (partial(rpdask.open_cluster, workers=2), plain)
    )
    print(f"\nA local cluster starts and stops in {ours:.1f} s, and Dask's own in {theirs:.1f} s.")
