"""Find the rows below a table that sum it up, such as Mean and SD."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rpdask._typing import Floats
from rpdask.tables.cells import MISSING, show
from rpdask.tables.table import Table

MAX_FOOTER_ROWS = 10
_MAX_ROWS_TO_JUDGE = 10_000
_MEAN = re.compile(r"(?i)(mean|average|avg|median):?")
_SUMMARY = re.compile(
    r"(?i)(grand |column )?(mean|average|avg|median|total|sum|std?\.? ?dev\w*\.?|std|"
    r"standard (deviation|error))s?:?"
)
# These could be a sample or a gene, so they count only beside one of the above.
_SHORT_SUMMARY = re.compile(r"(?i)(s\.?d\.?|sem?|cv|n|count|min(imum)?|max(imum)?|var(iance)?):?")


def find_footer(table: Table) -> NDArray[np.bool_]:
    """Mark the last rows with no class that sum the others up or are empty, and classes' means."""
    footer = np.zeros(len(table), bool)
    values = table.numbers.to_numpy()
    start = max(len(table) - MAX_FOOTER_ROWS, 2)
    text = [table.ids[name] for name in table.ids] + [table.words[name] for name in table.words]
    if table.labels is not None:
        text.append(table.labels)
        for i in range(start, len(table)):
            label = table.labels.iloc[i]
            if pd.notna(label) and label.strip() not in MISSING and not _is_summary_word(label):
                start = i + 1
    words = [[show(cells.iloc[i]).strip() for cells in text] for i in range(start, len(table))]
    footer[len(table) - count_named_summaries(words) :] = True
    for i in range(start, len(table)):
        is_note = not table.words.size and np.isnan(values[i:]).all() and table.labels is not None
        if is_note or _sums_up(values[i, :50], values[:i, :50]):
            footer[i:] = True
            break
    return footer | _find_class_means(table)


def _find_class_means(table: Table) -> NDArray[np.bool_]:
    """Mark the rows, anywhere, whose ID is Mean or "Mean (ill)", and an SD below each."""
    found = np.zeros(len(table), bool)
    if table.ids.empty or len(table) > _MAX_ROWS_TO_JUDGE:
        return found
    classes = set() if table.labels is None else set(table.labels.dropna().str.casefold())
    for i, name in enumerate(table.ids.iloc[:, 0]):
        first, *others = re.split(r"[\s_]+", name.strip(), maxsplit=1)
        if all(word.strip("()").casefold() in classes for word in others):
            follows_mean = i > 0 and found[i - 1] and _is_summary_word(first)
            found[i] = follows_mean or _MEAN.fullmatch(first) is not None
    return found if found.mean() < 0.5 else np.zeros_like(found)


def _is_summary_word(word: str) -> bool:
    return bool(_SUMMARY.fullmatch(word) or _SHORT_SUMMARY.fullmatch(word))


def count_named_summaries(rows: Sequence[Sequence[str]]) -> int:
    """Count the last rows that are named Mean, SD and the like. Each is given by its text."""
    n_rows = 0
    while n_rows < len(rows) and any(map(_is_summary_word, rows[-1 - n_rows])):
        n_rows += 1
    certain = any(_SUMMARY.fullmatch(word) for row in rows[len(rows) - n_rows :] for word in row)
    return n_rows if certain else 0


def _sums_up(row: Floats, above: Floats) -> bool:
    """Tell whether a row is the mean or the sum of those above, in columns enough to be sure."""
    if len(above) > _MAX_ROWS_TO_JUDGE:
        return False
    usable = np.isfinite(row) & np.isfinite(above).all(axis=0) & (np.abs(above) < 1e100).all(axis=0)
    row, above = row[usable], above[:, usable]
    tolerance = above.std(axis=0) / 100
    if (tolerance > 0).sum() < 4 or len(above) < 6:
        return False
    summaries = (above.mean(axis=0), above.sum(axis=0))
    return any((np.abs(row - summary) <= tolerance + 1e-12).all() for summary in summaries)
