"""Check a table's labels, and fit a model to it."""

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator, clone

from rpdask.cells.reading import Cells
from rpdask.messages import OptionError, counted, examples
from rpdask.tables.cells import respell
from rpdask.tables.preparation import preparation_of
from rpdask.tables.table import Table, leave_out

Say = Callable[[str], None]


def check_classes(table: Table, least_rows: int, say: Say) -> list[str]:
    """Say what the classes are, refuse a measurement, and give those below `least_rows`."""
    assert table.labels is not None
    counts = table.labels.value_counts().sort_index()
    if len(counts) > max(20, len(table) / 2):
        raise OptionError(
            "The label column {name!r} has {count:,} different values in {rows}. Name the column "
            "of classes with {label}, or give {regress} to predict a number.",
            name=table.labels.name,
            count=len(counts),
            rows=counted(len(table), "row"),
        )
    shown = [f"{name!r} {count:,}" for name, count in counts.items()]
    say(f"Classes: {', '.join(shown[:30])}{' and more' if len(shown) > 30 else ''}.")
    small = counts.index[counts < least_rows].tolist()
    if small and len(small) > len(counts) - 2:
        raise ValueError(f"Fewer than two classes have {least_rows} rows.")
    return list(small)


def without_classes(table: Table, small: list[str], say: Say) -> Table:
    """Leave out the rows of classes that are too small to fit."""
    assert table.labels is not None
    unwanted = respell(table.labels, small).isin(small).to_numpy()
    if unwanted.all():
        raise ValueError(f"Every row is of a class that is left out: {examples(small, 30)}.")
    if not unwanted.any():
        return table
    say(f"Left out {counted(int(unwanted.sum()), 'row')} of small classes: {examples(small, 30)}.")
    return leave_out(table, unwanted, "of small classes")


def fit_table(estimator: Any, table: Table | Cells, say: Say = lambda note: None) -> Any:
    """Fit a copy of the estimator, and say which features it left out and which cells it filled."""
    model = clone(estimator).fit(table)
    if isinstance(table, Table):
        _say_what_was_filled(model, table, say)
    describe_model(model, say)
    return model


def describe_model(model: BaseEstimator, say: Say) -> None:
    """Say how a fitted model normalises rows, and whether it holds any."""
    if hasattr(model, "normalize_"):
        say(describe_normalization(model.normalize, model.normalize_))
    if getattr(model, "holds_training_rows_", False):
        say("The model holds training rows, so share it only as you would share the data.")


def _say_what_was_filled(model: Any, table: Table, say: Say) -> None:
    if empty := sorted(set(table.numbers) - set(model.preparation_.schema.numeric)):
        say(f"Left out {counted(len(empty), 'feature')} with no values: {examples(empty)}.")
    if n_missing := preparation_of(model).count_missing(table):
        say(f"Filled {counted(n_missing, 'missing cell')} with the columns' medians.")


def describe_normalization(wanted: str | None, chosen: str | None) -> str:
    """Say what is done to each row, and why if it was not asked for."""
    done = {
        None: "Rows are not normalised",
        "log_cpm": "Each row becomes log counts per million (log_cpm)",
        "clr": "Each row becomes centred log-ratios (clr)",
        "center": "Each row loses its own mean (center)",
    }[chosen]
    if wanted != "auto":
        return f"{done}."
    return f"{done}, since the values {'look' if chosen else 'do not look'} like raw counts."
