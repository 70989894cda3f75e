"""Keep a column of batches out of the features, since it can give the label away."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rpdask.messages import Option, OptionError, counted, examples
from rpdask.tables import names
from rpdask.tables.cells import blank_out, tidy_labels
from rpdask.tables.table import Table, locate, noted

_BATCH_NAME = re.compile(
    r"(?i)(.*[ _.-])?batch|(batch|study|site|cent(er|re)|cohort|plate|run|lane|chip|slide"
    r"|flow[ _.-]?cell|scanner|lab|hospital|experiment|data[ _.-]?set|platform)"
    r"[ _.-]?(no\.?|nr\.?|num|number|code|#)?"
)
_MAX_BATCHES = 100
_EDGE = 10


def with_batches(table: Table, wanted: str) -> Table:
    """Tidy the batches. If no column held them, find them in a row or in the sample sheet."""
    cells = table.batches
    if cells is None:
        described = pd.DataFrame() if table.annotations is None else table.annotations
        place = names.find_name(wanted, list(described), "batch")
        if place is None:
            raise OptionError(
                "there is no {wanted!r} for {batch}. What describes the samples is: {known}.",
                wanted=wanted,
                known=examples(list(described), 20) or "nothing",
            )
        cells = described.iloc[:, place]
    batches = tidy_labels(blank_out(cells.astype(object), table.missing))[0].rename(cells.name)
    if len(lacking := np.flatnonzero(batches.isna())):
        raise ValueError(
            f"{batches.name!r} has no batch in {counted(len(lacking), 'row')}, starting with "
            f"{locate(table, lacking[0])}. Give each row its batch."
        )
    note = f"Batches: {batches.nunique():,} of {batches.name!r}, which is no feature."
    return noted(replace(table, batches=batches), note)


def ask_about_batches(table: Table, kept: Sequence[str]) -> None:
    """Refuse a numeric feature that is named like a batch, and has few values."""
    values = table.numbers.to_numpy()
    width = values.shape[1]
    for j, name in enumerate(table.numbers.columns):
        if not _BATCH_NAME.fullmatch(name) or name in kept:
            continue
        n_values = table.numbers[name].nunique()
        if not 2 <= n_values <= min(len(table) / 2, _MAX_BATCHES):
            continue
        # Amid counts, it is a word of a vocabulary, or a gene such as the fruit fly's "lab".
        if _EDGE <= j < width - _EDGE and np.mean(values[:100] % 1 == 0) > 0.5:
            continue
        raise OptionError(
            "{name!r} is named like a batch and has only {count} values, so as a feature it could "
            "give the label away. Give {as_batch} if it is one, {left_out} to ignore it, or "
            "{as_feature} if it is a measurement.",
            name=name,
            count=n_values,
            as_batch=Option("batch", name),
            left_out=Option("drop", name),
            as_feature=Option("keep", name),
        )
