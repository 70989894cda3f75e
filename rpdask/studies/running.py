"""Run a study. Each result is stored as it arrives, under a key of all that decided it."""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import BaseEstimator

import rpdask
from rpdask._files import PathLike, check_output
from rpdask._validation import check_n_jobs
from rpdask.evaluation.fits import Predicted, predict
from rpdask.evaluation.scores import main_statistics
from rpdask.execution.batches import split
from rpdask.execution.executors import Executor, active_executor
from rpdask.execution.journal import Journal, JournalFormat, Record, open_journal, read_journal
from rpdask.execution.progress import progress_bar
from rpdask.studies.definition import Study, read_study
from rpdask.studies.ingredients import OPAQUE, Split
from rpdask.studies.tables import OUTPUTS, SCORES, write_results
from rpdask.studies.versions import first_algorithm

STUDY_FORMAT = JournalFormat("study", 2)
_RUNS_PER_WORKER = 200  # In one graph. Graphs follow one another, so the driver's memory is flat.
_LABELS = ("data", "n", "method", "repeat")
_FINDINGS = ("error", "n_test", "seconds", "failure", "split_seed", "method_seed")
_VERSIONS = {"rpdask": rpdask.__version__, "sklearn": sklearn.__version__, "numpy": np.__version__}
_LATER_SCORES = ("balanced_error", "auc")  # Runs of version 1 lack these.
_RESULTS = (*_FINDINGS, *_VERSIONS, "algorithm", *_LATER_SCORES)
_TYPES = dict.fromkeys(SCORES, float)


class _Run(NamedTuple):
    cell: int
    method: int
    repeat: int
    split_seed: int
    method_seed: int
    key: str


def run_study(
    study: PathLike | Mapping[str, Any] | Study,
    output: PathLike | None = None,
    *,
    data_folder: PathLike | None = None,
    repeats: int | None = None,
    n_train: list[int] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Run every method on the same splits of every data set.

    The runs go to the active cluster if there is one, and otherwise to threads.

    Parameters
    ----------
    study : path or dict
        A TOML file, or the same as a dictionary. docs/experiments.md lists the keys.
    output : path, default=None
        A folder for the results and their tables. A run that it already holds is not repeated,
        unless the data, the settings or the version of the method's algorithm have changed.
    data_folder : path, default=None
        The folder of the study's data files. By default they are beside the study's own file.
    repeats : int, default=None
        The number of random splits of each data set. It replaces the study's own.
    n_train : list of int, default=None
        The numbers of training rows. They replace the study's own.
    n_jobs : int, default=None
        The number of local threads. Setting it keeps the runs off an active cluster.
    progress : bool, default=None
        Whether to show progress. By default it shows in a terminal, a notebook or a SLURM job.

    Returns
    -------
    runs : DataFrame of shape (n_runs, 16)
        One row for each run. `data`, `n`, `method` and `repeat` say which run it is, and `error`
        is its share of wrong test rows, beside `balanced_error` and `auc`. A run that failed has
        NaN there, and the cause in `failure`. The other columns hold the test size, the time, the
        seeds and the versions.

    See Also
    --------
    load_study : Read all the runs that a results folder holds.

    Examples
    --------
    >>> from rpdask import run_study
    >>> methods = [{"name": "RP-LDA", "n_blocks": 10}, {"estimator": "GaussianNB"}]
    >>> study = {"n_train": 50, "repeats": 2, "data": [{"model": 2}], "methods": methods}
    >>> run_study(study)["method"].tolist()
    ['RP-LDA', 'GaussianNB', 'RP-LDA', 'GaussianNB']
    """
    if not isinstance(study, Study):
        study = read_study(study, data_folder, repeats=repeats, n_train=n_train)
    executor = active_executor(check_n_jobs(n_jobs))
    if output is None:
        return _run_missing(study, executor, None, progress)
    with open_journal(_prepare_folder(study, Path(output)), STUDY_FORMAT) as journal:
        runs = _run_missing(study, executor, journal, progress)
        write_results(runs, Path(output), study.score)
    return runs


def load_study(output: PathLike) -> pd.DataFrame:
    """Read every run that a results folder holds, also those of earlier settings and versions.

    Parameters
    ----------
    output : path
        The folder that `run_study` or ``rpdask experiment`` wrote to. The study may still be
        running.

    Returns
    -------
    runs : DataFrame of shape (n_runs, 18)
        The columns that `run_study` returns, then the method's `settings` as JSON, and the run's
        unique `key`. Runs of one method are comparable only if their `settings` and their
        `algorithm` are the same, so group by both.

    See Also
    --------
    run_study : Run a study, and return only the runs of its present settings.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from rpdask import load_study, run_study
    >>> study = {"n_train": 50, "repeats": 2, "data": [{"model": 2}], "methods": [{"n_blocks": 5}]}
    >>> with TemporaryDirectory() as folder:
    ...     _ = run_study(study, folder)
    ...     runs = load_study(folder)
    >>> runs["algorithm"].tolist()
    ['RPEnsembleClassifier 1', 'RPEnsembleClassifier 1']
    """
    latest = dict(_by_key(read_journal(Path(output, "runs.jsonl"), STUDY_FORMAT)))
    columns = [*_LABELS, *_RESULTS, "settings", "key"]
    return pd.DataFrame(list(latest.values()), columns=columns).astype(_TYPES)


def _prepare_folder(study: Study, output: Path) -> Path:
    """Check that the study can be stored in this folder, and return the path of its journal."""
    for method in study.methods:
        if OPAQUE in method.identity:
            raise ValueError(
                f"methods: {method.name!r} has a function as a setting, and a change to that could "
                "not be noticed in stored results. Run this study without an output folder."
            )
    output.mkdir(parents=True, exist_ok=True)
    store = output / "runs.jsonl"
    for name in OUTPUTS:
        check_output(output / name, study.inputs)
        if not store.exists() and (output / name).exists():
            raise ValueError(f"{output / name} is not from a study. Choose another folder.")
    return store


def _run_missing(
    study: Study, executor: Executor, journal: Journal | None, progress: bool | None
) -> pd.DataFrame:
    """Do the runs that the journal lacks, and tabulate all of the study's."""
    unsaved: list[Record] = []
    add = journal.add if journal else unsaved.append

    def records() -> Iterator[tuple[str, Record]]:
        return _by_key(journal.records() if journal else unsaved)

    done = {key for key, record in records() if not record["failure"] and study.score in record}
    pending = (run for run in _runs(study) if run.key not in done)
    n_pending = sum(run.key not in done for run in _runs(study))
    with progress_bar(n_pending, "run", progress) as advance:

        def receive(_: range, record: Record) -> None:
            add(record)
            advance(1)

        def lost(batch: range, cause: str) -> None:
            receive(batch, _record(study, window[batch.start], {}, None, cause))

        while window := list(islice(pending, _RUNS_PER_WORKER * executor.n_workers)):
            executor.stream(run_one, (study, window), split(len(window), 1), receive, lost)

    results = {key: [record.get(name) for name in _RESULTS] for key, record in records()}
    rows = ([*_labels(study, run), *results[run.key]] for run in _runs(study))
    return pd.DataFrame(rows, columns=[*_LABELS, *_RESULTS]).astype(_TYPES)


def _by_key(records: Iterable[Record]) -> Iterator[tuple[str, Record]]:
    """Pair each record with the key that its run has today, migrating those of version 1."""
    for record in records:
        if "algorithm" in record:
            yield record["key"], record
        else:
            algorithm = first_algorithm(record["settings"], record["sklearn"])
            yield _hash(record["key"], algorithm), {**record, "algorithm": algorithm}


def run_one(shared: tuple[Study, list[_Run]], batch: range) -> Record:
    """Fit and score one method on one split. A failure is a result too."""
    study, runs = shared
    run = runs[batch.start]
    cell = study.cells[run.cell]
    rows = cell.data.split(cell.n_train, cell.n_test, run.split_seed)
    scores = {}
    failure = ""
    start = time.perf_counter()
    try:
        if not len(rows.y_test):
            raise ValueError("Training takes rows of every group, so none is left. Lower n_train.")
        classifier = study.methods[run.method].fit(rows, run.method_seed)
        scores = _score(classifier, rows)
    except CancelledError:
        raise
    except Exception as cause:
        failure = f"{type(cause).__name__}: {cause}"
    record = _record(study, run, scores, round(time.perf_counter() - start, 4), failure)
    return {**record, "n_test": len(rows.y_test)}  # Whole groups may leave fewer than were asked.


def _score(classifier: BaseEstimator, rows: Split) -> dict[str, float]:
    """Score the test rows. If they are all of one class, there is no AUC."""
    classes = np.union1d(rows.y, rows.y_test)
    values, scores = predict(classifier, rows.X_test, classes)
    truth = classes.searchsorted(rows.y_test)
    statistics = main_statistics(truth, Predicted(values[None], scores[None]))
    return {name: statistic.estimate for name, statistic in statistics.items()}


def _record(
    study: Study, run: _Run, scores: dict[str, float], seconds: float | None, failure: str
) -> Record:
    method = study.methods[run.method]
    return {
        "key": run.key,
        **dict(zip(_LABELS, _labels(study, run), strict=True)),
        **{name: scores.get(name) for name in SCORES},
        "n_test": study.cells[run.cell].n_test,
        "seconds": seconds,
        "failure": failure,
        "split_seed": run.split_seed,
        "method_seed": run.method_seed,
        "settings": method.identity,
        "algorithm": method.algorithm,
        **_VERSIONS,
    }


def _runs(study: Study) -> Iterator[_Run]:
    for i, cell in enumerate(study.cells):
        for repeat in range(cell.repeats):
            split_key = _hash(study.seed, cell.data.identity, cell.n_train, repeat)
            for j, method in enumerate(study.methods):
                # The seeds leave out the algorithm's version, so that versions can be compared.
                settings_key = _hash(split_key, cell.n_test, method.identity)
                yield _Run(
                    cell=i,
                    method=j,
                    repeat=repeat,
                    split_seed=int(split_key[:8], 16),
                    method_seed=int(settings_key[:8], 16),
                    key=_hash(settings_key, method.algorithm),
                )


def _hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def _labels(study: Study, run: _Run) -> tuple[str, int, str, int]:
    cell = study.cells[run.cell]
    return cell.data.name, cell.n_train, study.methods[run.method].name, run.repeat + 1
