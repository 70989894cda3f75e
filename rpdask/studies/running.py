"""Run a study. Each result is stored as it arrives, under a key of all that decided it."""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn

import rpdask
from rpdask._files import PathLike, check_output
from rpdask._validation import check_n_jobs
from rpdask.execution.batches import split
from rpdask.execution.executors import Executor, active_executor
from rpdask.execution.journal import Journal, JournalFormat, Record, open_journal, read_journal
from rpdask.execution.progress import progress_bar
from rpdask.studies.definition import Study, read_study
from rpdask.studies.ingredients import OPAQUE
from rpdask.studies.tables import OUTPUTS, write_results

STUDY_FORMAT = JournalFormat("study", 1)
_RUNS_PER_WORKER = 200  # In one graph. Graphs follow one another, so the driver's memory is flat.
_LABELS = ("data", "n", "method", "repeat")
_FINDINGS = ("error", "n_test", "seconds", "failure", "split_seed", "method_seed")
_VERSIONS = {"rpdask": rpdask.__version__, "sklearn": sklearn.__version__, "numpy": np.__version__}


class _Run(NamedTuple):
    cell: int
    method: int
    repeat: int
    split_seed: int
    key: str

    @property
    def method_seed(self) -> int:
        return int(self.key[:8], 16)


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
    """Run every method on the same splits of every data set, on the active cluster or on threads.

    Parameters
    ----------
    study : path or dict
        A TOML file, or the same as a dictionary. docs/experiments.md has the keys.
    output : path, optional
        A folder for the results and their tables. Runs that it already holds are not repeated.
    data_folder : path, optional
        Where the study's files are, if not beside it.
    repeats, n_train : optional
        These replace the study's own.

    Returns
    -------
    DataFrame
        One row a run. A run that failed has NaN as its `error`, and the cause in `failure`.
    """
    checked = (
        study
        if isinstance(study, Study)
        else read_study(study, data_folder, repeats=repeats, n_train=n_train)
    )
    executor = active_executor(check_n_jobs(n_jobs))
    if output is None:
        return _run_missing(checked, executor, None, progress)
    else:
        if opaque := [method.name for method in checked.methods if OPAQUE in method.identity]:
            raise ValueError(
                f"methods: {opaque[0]!r} has a function as a setting, and a change to that could "
                "not be noticed in stored results. Run this study without an output folder."
            )
        Path(output).mkdir(parents=True, exist_ok=True)
        store = Path(output, "runs.jsonl")
        for name in OUTPUTS:
            check_output(Path(output, name), checked.inputs)
            if not store.exists() and Path(output, name).exists():
                raise ValueError(
                    f"{Path(output, name)} is not from a study. Choose another folder."
                )
        with open_journal(store, STUDY_FORMAT) as journal:
            runs = _run_missing(checked, executor, journal, progress)
            write_results(runs, Path(output))
        return runs


def _run_missing(
    checked: Study, executor: Executor, journal: Journal | None, progress: bool | None
) -> pd.DataFrame:
    """Do the runs that the journal lacks, and tabulate all of the study's."""
    fresh: list[Record] = []
    done = {x["key"] for x in journal.records() if not x["failure"]} if journal else set()
    pending = (run for run in _runs(checked) if run.key not in done)
    with progress_bar(
        sum(run.key not in done for run in _runs(checked)), "run", progress
    ) as advance:

        def receive(_: range, record: Record) -> None:
            (journal.add if journal else fresh.append)(record)
            advance(1)

        def lost(batch: range, cause: str) -> None:
            receive(batch, _record(checked, window[batch.start], None, None, cause))

        while window := list(islice(pending, _RUNS_PER_WORKER * executor.n_workers)):
            executor.stream(run_one, (checked, window), split(len(window), 1), receive, lost)

    found = {
        x["key"]: [x[name] for name in (*_FINDINGS, *_VERSIONS)]
        for x in (journal.records() if journal else fresh)
    }
    return _frame([*_labels(checked, run), *found[run.key]] for run in _runs(checked))


def load_study(output: PathLike) -> pd.DataFrame:
    """Give every run that a results folder holds, also those of earlier settings, by `key`."""
    latest = {x["key"]: x for x in read_journal(Path(output, "runs.jsonl"), STUDY_FORMAT)}
    runs = _frame([x[name] for name in (*_LABELS, *_FINDINGS, *_VERSIONS)] for x in latest.values())
    return runs.assign(settings=[x["settings"] for x in latest.values()], key=list(latest))


def run_one(shared: tuple[Study, list[_Run]], batch: range) -> Record:
    """Fit and score one method on one split. A failure is a result too."""
    study, run = shared[0], shared[1][batch.start]
    cell, method = study.cells[run.cell], study.methods[run.method]
    error, failure = None, ""
    X, y, X_test, y_test = cell.data.split(cell.n_train, cell.n_test, run.split_seed)
    start = time.perf_counter()
    try:
        error = float(np.mean(method.build(run.method_seed).fit(X, y).predict(X_test) != y_test))
    except CancelledError:
        raise
    except Exception as cause:
        failure = f"{type(cause).__name__}: {cause}"
    return _record(study, run, error, round(time.perf_counter() - start, 4), failure)


def _record(
    study: Study, run: _Run, error: float | None, seconds: float | None, failure: str
) -> Record:
    findings = (
        error,
        study.cells[run.cell].n_test,
        seconds,
        failure,
        run.split_seed,
        run.method_seed,
    )
    named = dict(zip((*_LABELS, *_FINDINGS), (*_labels(study, run), *findings), strict=True))
    return {"key": run.key, **named, "settings": study.methods[run.method].identity, **_VERSIONS}


def _runs(study: Study) -> Iterator[_Run]:
    for i, cell in enumerate(study.cells):
        for repeat in range(cell.repeats):
            split_key = _hash(study.seed, cell.data.identity, cell.n_train, repeat)
            for j, method in enumerate(study.methods):
                key = _hash(split_key, cell.n_test, method.identity)
                yield _Run(i, j, repeat, int(split_key[:8], 16), key)


def _hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def _labels(study: Study, run: _Run) -> tuple[str, int, str, int]:
    cell = study.cells[run.cell]
    return cell.data.name, cell.n_train, study.methods[run.method].name, run.repeat + 1


def _frame(rows: Iterator[list[Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[*_LABELS, *_FINDINGS, *_VERSIONS]).astype({"error": float})
