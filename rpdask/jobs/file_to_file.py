"""Predict a file of any size into another, on threads or on a cluster, keeping the rows' order."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pandas as pd

from rpdask._files import PathLike
from rpdask._typing import Matrix
from rpdask.cells.formats import cell_format
from rpdask.cells.genes import match_features, with_best_names
from rpdask.cells.parquet_folders import RowGroups, open_large_folder
from rpdask.cells.reading import open_cell_file, read_ids
from rpdask.data.normalizing import looks_like_logs
from rpdask.data.scale_check import N_NEW_ROWS, ScaleWarning
from rpdask.estimators.base import serial_copy
from rpdask.estimators.inputs import warn_of_other_scale
from rpdask.execution.executors import Cluster, active_executor
from rpdask.execution.progress import progress_bar
from rpdask.jobs.fitting import Say
from rpdask.jobs.large_files import Options, refuse_layer, refuse_other_options
from rpdask.jobs.predicting import checking_scale, predict_file, prediction_columns, prepared_chunks
from rpdask.tables.alignment import in_levels, stream_aligned
from rpdask.tables.formats.opening import naming_file
from rpdask.tables.preparation import preparation_of
from rpdask.tables.table import Format
from rpdask.tables.writer import beside_ids, table_writer

Write = Callable[[pd.DataFrame], None]


def predict_to_file(
    model: Any,
    path: PathLike,
    output: PathLike | None,
    roles: Options,
    form: Options,
    scratch: PathLike | None,
    say: Say,
) -> int:
    """Write the predictions, to standard output if there is no `output`, and count them."""
    n_rows = 0
    with table_writer(output) as add_rows:

        def write(frame: pd.DataFrame) -> None:
            nonlocal n_rows
            add_rows(frame)
            n_rows += len(frame)

        if cell_format(path) is not None:
            _predict_cells(model, path, roles | form, scratch, write, say)
            return n_rows
        refuse_layer(path, roles)
        if isinstance(active_executor(model.n_jobs), Cluster):
            _predict_table_on_cluster(model, path, Format(**form), dict(roles), write, say)
        else:
            for frame in predict_file(model, path, Format(**form), say, **roles):
                write(frame)
    return n_rows


def _predict_cells(
    model: Any, path: PathLike, options: Options, scratch: PathLike | None, write: Write, say: Say
) -> None:
    """Predict a file of cells. Each task reads its own, and `write` gets the results in order."""
    refuse_other_options(path, options, ("layer", "fill_absent", "any_scale"))
    file = open_cell_file(path, options.get("layer"), scratch)
    for note in file.notes:
        say(note)
    source = file.matrix.running(model.n_jobs, model.progress)
    with naming_file(path):
        if hasattr(model, "feature_names_in_"):
            source = with_best_names(source, file.genes, model.feature_names_in_)
            source = match_features(source, preparation_of(model), "fill_absent" in options, say)
        elif source.n_features != model.n_features_in_:
            raise ValueError(
                f"it has {source.n_features:,} genes, and the model {model.n_features_in_:,} "
                "features, whose names it does not know."
            )
        rows = source.glimpse
        ids = read_ids(file)
    with checking_scale(path, refuse="any_scale" not in options):
        if (
            getattr(model, "normalize", None) == "auto"
            and model.normalize_
            and looks_like_logs(rows)
        ):
            message = "The model was fitted to raw counts, and these look like logarithms."
            warnings.warn(f"{message} Is there a layer of counts?", ScaleWarning, stacklevel=1)
        warn_of_other_scale(model, rows)

    def receive(result: tuple[range, dict[str, Any]]) -> None:
        numbers, columns = result
        write(beside_ids(ids.iloc[numbers.start : numbers.stop], columns))

    source.chunks().for_each(_predict_chunk, serial_copy(model, checked=True), receive)


def _predict_table_on_cluster(
    model: Any, path: PathLike, form: Format, options: Options, write: Write, say: Say
) -> None:
    """Workers read a large folder of Parquet themselves, and are sent any other table's rows."""
    refuses = not options.pop("any_scale", False)
    missing = [*preparation_of(model).schema.missing, *form.missing]
    with naming_file(path):
        grid = open_large_folder(path, replace(form, missing=missing))

    def checked_rows() -> Iterator[_Rows | _RowGroup]:
        for i, (ids, X) in enumerate(prepared_chunks(model, path, form, say, **options)):
            with checking_scale(path, refuse=refuses and (i == 0 or len(ids) >= N_NEW_ROWS)):
                prediction_columns(model, X[:: max(len(ids) // N_NEW_ROWS, 1)])
            yield _Rows(ids, X)

    pieces = checked_rows()
    if grid is not None:
        first = next(pieces)
        assert isinstance(first, _Rows)
        pieces = (_RowGroup(part, list(first.ids)) for part in grid.split())
    executor = active_executor(None)
    serial = serial_copy(model)
    vars(serial).pop("value_summary_", None)
    n_rows, progress = (0, False) if grid is None else (grid.n_rows, model.progress)
    with progress_bar(n_rows, "row", progress) as advance:
        while wave := list(islice(pieces, 2 * executor.n_workers)):
            for frame in executor.map(predict_piece, serial, wave, "row", False):
                write(frame)
                advance(len(frame))


@dataclass(frozen=True, eq=False)
class _Rows:
    ids: pd.DataFrame
    X: Any

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, eq=False)
class _RowGroup:
    grid: RowGroups
    id_names: list[str]  # As the first rows showed, so that all workers take the same.

    def __len__(self) -> int:
        return self.grid.n_rows


def predict_piece(model: Any, piece: _Rows | _RowGroup) -> pd.DataFrame:
    """Run one task of a table's prediction."""
    if isinstance(piece, _Rows):
        return beside_ids(piece.ids, prediction_columns(model, piece.X))
    preparation = preparation_of(model)
    frames = []
    schema = replace(preparation.schema, ids=piece.id_names)
    for table in stream_aligned(piece.grid, schema, None, True):
        X = preparation.apply(in_levels(table, preparation.levels))
        frames.append(predict_piece(model, _Rows(table.ids[piece.id_names], X)))
    return pd.concat(frames)


def _predict_chunk(chunk: Matrix, numbers: range, model: Any) -> tuple[range, dict[str, Any]]:
    return numbers, prediction_columns(model, chunk)
