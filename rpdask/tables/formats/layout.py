"""Tell titles from header from data, in the first rows of a text file or a worksheet."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from rpdask.messages import Option, OptionError, counted
from rpdask.tables import names
from rpdask.tables.cells import find_notation, is_number, is_word, matcher
from rpdask.tables.formats.conventions import recognize
from rpdask.tables.grid import Grid, Record

N_HEAD_ROWS = 300
_EDGE = 60  # This many columns at each end of a wide file speak for the rest.
_CELLS_TO_JUDGE = 40  # Whether a column holds numbers or words.


def lay_out(
    grid: Grid, records: list[Record], hints: Collection[str], tail: str = ""
) -> list[Record]:
    """Set a grid's names, what it declares, and the roles of its top rows. Return the data rows.

    `hints` are loose names that the header may hold, and `tail` is the end of the file.
    """
    given = grid.given
    if not records:
        raise ValueError("it has no rows.")
    convention, first = recognize(records, tail)
    if first and given.skip_rows is not None:
        convention, first = None, None
    has_header = given.header
    if convention:
        grid.declared.genes_in_rows = convention.genes_in_rows
        if has_header is None:
            has_header = convention.has_header if first is None else True
    head = _Head(records, first or 0, hints, grid)
    if first is None:
        first = head.count_titles() if given.skip_rows is None else 0
    if has_header is None:
        has_header = head.is_header(first)
    grid.names = head.name_columns(first) if has_header else names.numbered(head.n_filled(first))
    if convention:
        grid.declared = convention.declare(grid.names, records, first)
        grid.notes.append(convention.name)
        if convention.name == "Orange":
            grid.names = names.keep_apart(list(map(names.without_prefix, grid.names)))

    start = first + has_header
    n_more = grid.declared.n_header_rows
    if n_more is None:
        n_more = head.count_descriptions(start) if has_header else 0
    grid.above = dict.fromkeys(range(1, records[first].line), ("left out", "above the table"))
    if has_header:
        grid.above[records[first].line] = ("header", "")
    describing = records[start : start + n_more]
    if grid.genes_in_rows and has_header and not convention:  # Classes may stand above the names.
        describing += [x for x in records[:first] if _filled(x.cells) == len(grid.names)]
    for record in describing:
        cells = (record.cells + [""] * len(grid.names))[: len(grid.names)]
        grid.declared.annotation_rows.append(record._replace(cells=cells))
        grid.above[record.line] = ("annotation", "it describes the columns")
    last = records[start + n_more - 1 : start + n_more] if start + n_more else []
    grid.n_lines_above = last[0].line + last[0].n_lines - 1 if last else records[0].line - 1
    n_titles = sum(record not in describing for record in records[:first])
    if n_titles and not convention:
        grid.notes.append(f"{counted(n_titles, 'title row')} skipped")
    if not has_header:
        grid.notes.append("no header")
    return records[start + n_more :]


def choose_notation(grid: Grid, rows: list[list[str]], separator: str) -> None:
    """Set how a grid's text cells write numbers, unless the user has said so."""
    if not grid.given.decimal:
        columns = ([row[j] for row in rows if j < len(row)] for j in _edges(len(grid.names)))
        grid.notation = replace(find_notation(columns, separator), missing=grid.given.missing)
    if grid.notation.decimal == ",":
        grid.notes.append("decimal commas")


def _edges(width: int) -> list[int]:
    return [j for j in range(width) if j < _EDGE or j >= width - _EDGE]


def _filled(cells: list[str]) -> int:
    """Count the cells up to the last that is not empty."""
    return next((j + 1 for j in reversed(range(len(cells))) if cells[j]), 0)


class _Head:
    """A file's first rows. Their later half is taken to be data, and the others are held to it."""

    def __init__(self, records: list[Record], top: int, hints: Collection[str], grid: Grid) -> None:
        self.rows = [record.cells for record in records]
        self.lines = [record.line for record in records]
        self.hints = hints
        self.grid = grid
        self.is_missing = matcher(grid.given.missing)
        body = self.rows[(top + len(records)) // 2 :]
        self.width = Counter(map(len, body)).most_common(1)[0][0]
        self.body = [row for row in body if len(row) == self.width]
        # A cell that stands alone beside the table does not widen it.
        lengths = sorted(map(_filled, self.body))
        self.filled = lengths[-2] if len(lengths) > 3 else lengths[-1]
        self.numeric: list[int] = []
        self.textual: list[int] = []
        for j in _edges(self.filled):
            cells = [row[j] for row in self.body if row[j]][:_CELLS_TO_JUDGE]
            n_numbers = sum(map(is_number, cells))
            n_words = sum(map(self._is_word, cells))
            if n_numbers or n_words:
                (self.numeric if n_numbers > n_words else self.textual).append(j)

    def count_titles(self) -> int:
        """Count the rows above the header, or above the data if there is no header."""
        first = 0
        while first < len(self.rows) - 1 and self._is_title(first):
            first += 1
        # Several rows of words may remain. The header is the one that names the most columns.
        last = first
        while last < len(self.rows) - 2 and self._describes_columns(last + 1):
            last += 1
        top = self.rows[first]
        has_codes = self.grid.genes_in_rows and len(set(top)) < len(top)  # Numbered classes.
        if last == first or not (self._is_wordy(top) or has_codes):
            return first
        scores = {
            i: (self._has_hint(self.rows[i]), len(set(self.rows[i][1:]) - {""}))
            for i in range(first, last + 1)
        }
        best, *tied = (i for i, score in scores.items() if score == max(scores.values()))
        if tied and not self.grid.genes_in_rows and not scores[best][0]:
            raise OptionError(
                "{noun}s {one} and {other} could each be the header. Give {upper} or {lower}.",
                noun=self.grid.row_noun,
                one=self.lines[best],
                other=self.lines[tied[0]],
                upper=Option("skip_rows", self.lines[best] - 1),
                lower=Option("skip_rows", self.lines[tied[0]] - 1),
            )
        return best

    def count_descriptions(self, start: int) -> int:
        """Count the rows just below the header that describe the columns, as units do."""
        end = start
        while end < len(self.rows) - 1 and self._describes_columns(end):
            end += 1
        return end - start

    def n_filled(self, first: int) -> int:
        """Count the columns of a table that has no header."""
        return max(_filled(row) for row in self.rows[first:] if len(row) == self.width)

    def name_columns(self, header: int) -> list[str]:
        """Return each column a name of its own."""
        top = self.rows[header]
        starts = [row[0] for row in self.rows[header + 1 :]]
        if len(top) < self.width and _filled(top) < self.filled:
            # R's write.table names every column but the first, which holds the row names.
            one_short = _filled(top) == self.filled - 1 and len(set(starts)) == len(starts)
            if not (one_short and (self.filled > 2 or any(map(is_word, starts[:1])))):
                raise OptionError(
                    "the header on line {line} has {n_names} names, but the rows have {n_cells} "
                    "cells. Check {separator} and {skip_rows}.",
                    line=self.lines[header],
                    n_names=len(top),
                    n_cells=self.filled,
                )
            top = ["", *top]
        found = names.numbered(max(_filled(top), self.filled))
        for j, name in enumerate(top[: len(found)]):
            if name or j == 0:
                found[j] = name
        return names.keep_apart(found)

    def is_header(self, i: int) -> bool:
        """Tell whether a row names the columns, or ask if both readings are plausible."""
        cells, below = self.rows[i], self.rows[i + 1 :]
        if not below or self._is_wordy(cells) or self._has_hint(cells):
            return True
        if not cells[0] and all(row[0] for row in below) and len(below) > 1:
            return True
        columns = {j: [row[j] for row in below if j < len(row)] for j in self.textual}
        words = {j: cells[j] for j in columns if j < len(cells) and is_word(cells[j])}
        new = {j: word for j, word in words.items() if word not in columns[j]}
        if any(map(names.is_heading, new.values())) or self._is_axis(cells, below):
            return True
        if self.grid.genes_in_rows:
            return self._names_samples(i)
        # In a column of a few levels, a row of data repeats one of them, and a header does not.
        leveled = [j for j in words if len(set(columns[j])) <= len(columns[j]) / 2]
        n_new = sum(j in new for j in leveled)
        if not self.numeric and len(new) == len(words):
            return True
        if n_new <= len(leveled) / 2 or (self.numeric and len(below) < 8):
            return False
        raise self._ask_about_header(i)

    def _names_samples(self, i: int) -> bool:
        """Tell whether a row of numbers, above rows of genes, holds the samples' names."""
        gene, *cells = self.rows[i][: _filled(self.rows[i])]
        if len(self.rows[i]) == self.width - 1 or any(re.match(r"0\d", cell) for cell in cells):
            return True
        if len(set(cells)) < len(cells):
            return False
        form = re.sub(r"\d|(?<=[a-z])[A-Z]", "0", gene)
        if any(re.sub(r"\d|(?<=[a-z])[A-Z]", "0", row[0]) == form for row in self.body):
            return False
        whole = all(row[j].isdecimal() for row in self.body for j in self.numeric)
        if not whole and all(map(str.isdecimal, cells)):
            return True
        raise self._ask_about_header(i)

    def _ask_about_header(self, i: int) -> OptionError:
        return OptionError(
            "{noun} {line} could be a header or a row of data. Give {yes} or {no}.",
            noun=self.grid.row_noun,
            line=self.lines[i],
            yes=Option("header", True),
            no=Option("header", False),
        )

    def _is_title(self, i: int) -> bool:
        """Tell whether a row is too short to belong to the table."""
        cells, following = self.rows[i], self.rows[i + 1]
        if cells[0].startswith("!"):  # GEO's notes, some of which are as wide as the table.
            return True
        if is_number(next(filter(None, cells))) and _filled(cells) > 1:
            return False
        fits = self.filled - 1 <= _filled(following) <= self.filled + 1
        above_header = fits and self._is_wordy(following)
        if above_header and self._has_hint(following) and not self._has_hint(cells):
            return not self.grid.genes_in_rows or _filled(cells) < self.filled - 1
        if len(cells) == 1 and self.filled == len(following) == 2 and is_word(following[0]):
            # R's write.table gives a single column a header of one name.
            return above_header or any(map(names.is_heading, following))
        if _filled(cells) >= min(self.filled, max(self.filled - 1, 2)):
            return False
        # Just above the data, a row with half the names is a faulty header, not a title.
        is_data = _filled(following) == self.filled and not self._is_wordy(following)
        return not (is_data and _filled(cells) > max(self.filled / 2, 1) and self.numeric)

    def _describes_columns(self, i: int) -> bool:
        """Tell whether a row has words and no numbers where data have numbers, and no class."""
        cells = self.rows[i]
        present = [cells[j] for j in self.numeric if j < len(cells)]
        if any(map(is_number, present)) or not any(map(self._is_word, present)):
            return False
        if self.grid.genes_in_rows:
            return True
        below = self.rows[i + 1 :]
        shared = (
            j
            for j in self.textual
            if j < len(cells) and cells[j] and any(row[j : j + 1] == [cells[j]] for row in below)
        )
        return next(shared, None) is None and (len(present) > 1 or bool(self.textual))

    def _is_word(self, cell: str) -> bool:
        return is_word(cell) and not self.is_missing(cell)

    def _is_wordy(self, cells: list[str]) -> bool:
        """Tell whether a row has words in most of the columns that hold numbers elsewhere."""
        present = [cells[j] for j in self.numeric if j < len(cells) and cells[j]]
        return sum(map(self._is_word, present)) > len(present) / 2

    def _has_hint(self, cells: list[str]) -> bool:
        some = [cells[j] for j in _edges(len(cells))]
        known = [cell for cell in some if cell and names.loose(cell) in self.hints]
        return any(map(is_word, known)) or len(set(known)) >= max(len(some) / 2, 2)

    def _is_axis(self, cells: list[str], below: list[list[str]]) -> bool:
        """Tell whether a row of numbers names the columns, as wavelengths and counters do."""
        counters = [cell for cell in cells if cell.isdecimal()]
        if len(counters) >= max(self.width - 2, 3) and all(
            cell == str(j) for j, cell in enumerate(counters)
        ):
            return True
        if len(self.numeric) < 4:
            return False
        rows = [row for row in [cells, *below[:50]] if len(row) > self.numeric[-1]]
        if len(rows) < 2 or rows[0] is not cells:
            return False
        top, *others = np.array([[_rough_number(row[j]) for j in self.numeric] for row in rows])
        steps = np.diff(top[np.isfinite(top)])
        if len(steps) < 3 or not _is_monotonic(top):
            return False
        even = np.allclose(steps, steps[0])
        if len(steps) >= (5 if even else 9) and not any(map(_is_monotonic, others)):
            return True
        low, high = np.fmin.reduce(others), np.fmax.reduce(others)
        outside = (top < 2 * low - high) | (top > 2 * high - low)
        return bool((even or len(steps) >= 9) and outside.mean() > 0.5)


def _rough_number(cell: str) -> float:
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return np.nan
    return number if abs(number) < 1e100 else np.nan


def _is_monotonic(values: np.ndarray) -> bool:
    steps = np.diff(values[np.isfinite(values)])
    return bool((steps > 0).all() or (steps < 0).all())
