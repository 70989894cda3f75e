"""A real two-worker cluster, a simulated large one, and the cost of running a study.

python benchmarks/clusters.py
"""

import tempfile
import time

import psutil
from report import best_seconds

from rpdask import RPEnsembleClassifier, open_cluster, run_study
from rpdask.datasets import make_paper_model

N_BLOCKS, NAP, THREADS = 10_000, 0.05, 64


def napping(n_features, n_components, rng):
    time.sleep(NAP)
    return rng.random((n_features, n_components))


def real_cluster():
    X, y = make_paper_model(2, 700, random_state=0)
    clf = RPEnsembleClassifier("knn", n_blocks=1000, progress=False, random_state=0)
    alone = best_seconds(lambda: clf.set_params(n_jobs=1).fit(X, y), 1)
    with open_cluster(workers=2):
        together = best_seconds(lambda: clf.set_params(n_jobs=None).fit(X, y), 2)
    print(f"Two workers are {alone / together:.2f} times one core, on a fit of {alone:.1f} s.")


def simulated_cluster():
    """The workers only sleep, so this measures scheduling, not computing."""
    X, y = make_paper_model(1, 20, 5, random_state=0)
    clf = RPEnsembleClassifier(projection=napping, block_size=1, progress=False)
    with open_cluster(workers=2, threads=THREADS // 2):
        clf.set_params(n_blocks=2 * THREADS, blocks_per_task=1).fit(X, y)
        for per_task in "auto", 1:
            clf.set_params(n_blocks=N_BLOCKS, blocks_per_task=per_task)
            start = time.process_time()
            seconds = best_seconds(lambda: clf.fit(X, y), 1, warm=False)
            driver = time.process_time() - start
            print(
                f"Simulated, blocks_per_task={per_task}: {N_BLOCKS * NAP / THREADS / seconds:.0%} "
                f"efficient. The driver works {1e3 * driver / N_BLOCKS:.2f} ms a block, which "
                f"would keep {N_BLOCKS * NAP / driver:,.0f} such threads busy."
            )


def study_overhead():
    study = {"n_train": 200, "repeats": 200, "data": [{"model": 3}], "methods": [{}]}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        runs = run_study(study, folder, n_jobs=1, progress=False)
        ratio = (time.perf_counter() - start) / runs["seconds"].sum()
        print(f"A study takes {ratio:.2f} times its fits.")
        tiny = {**study, "n_train": 10, "n_test": 10, "methods": [{"estimator": "DummyClassifier"}]}
        sizes = []
        for repeats in 1000, 11_000:
            run_study(tiny, folder, repeats=repeats, progress=False)
            sizes.append(psutil.Process().memory_info().rss / 1e6)
        print(f"10,000 more runs take the driver from {sizes[0]:.0f} to {sizes[1]:.0f} MB.")


if __name__ == "__main__":
    real_cluster()
    simulated_cluster()
    study_overhead()
