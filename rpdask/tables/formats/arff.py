"""Weka's attribute-relation file format, with dense or sparse rows."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from rpdask.execution.memory import check_memory
from rpdask.messages import counted, examples
from rpdask.tables import names
from rpdask.tables.formats.text import TextFile, read_lines
from rpdask.tables.grid import Grid
from rpdask.tables.table import Format

# A comment, a quoted value, a brace, a bare value, or a quote that is never closed.
_TOKEN = re.compile(r"""%.*|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[{}]|[^\s,{}%'"]+|['"]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")


class Arff(Grid):
    """The attributes as they are declared. The file is read whole."""

    row_noun = "line"

    def __init__(self, file: TextFile, given: Format) -> None:
        super().__init__(given)
        self.declared.label_is_last = True
        self.names = []
        self._zeros: list[str] = []  # What a sparse row leaves unsaid, for each attribute.
        self._numeric: set[int] = set()
        with file.open() as opened:
            lines = self._tokenize(read_lines(opened))
            self._read_header(lines)
            self.above = dict.fromkeys(range(1, self.n_lines_above + 1), ("header", ""))
            rows = dict(lines)
        self.n_rows = len(rows)
        check_memory(self.n_rows * len(self.names) * 24, "its cells", "Use a sample of its rows.")
        cells = np.empty((self.n_rows, len(self.names)), object)
        for i, (number, tokens) in enumerate(rows.items()):
            cells[i] = self._read_row(number, tokens)
        columns = {j: self._read_column(j, cells[:, j], list(rows)) for j in range(len(self.names))}
        self._frame = pd.DataFrame(columns)

    def chunks(self, as_written: Collection[int]) -> Iterator[pd.DataFrame]:
        if self.n_rows:
            yield self._frame

    def _tokenize(self, lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        for number, line in enumerate(lines, 1):
            tokens = [token for token in _TOKEN.findall(line) if token[0] != "%"]
            if "'" in tokens or '"' in tokens:
                raise ValueError(f"line {number} opens a quote that it never closes.")
            if tokens:
                yield number, tokens
            else:
                self.empty_rows.add(number)

    def _read_header(self, lines: Iterator[tuple[int, list[str]]]) -> None:
        for number, (keyword, *tokens) in lines:
            if keyword.lower() == "@data" and self.names:
                self.names = names.keep_apart(self.names)
                self.n_lines_above = number
                self.empty_rows.clear()
                return
            if keyword.lower() == "@attribute" and len(tokens) >= 2:
                while tokens[1] == "{" and "}" not in tokens and (more := next(lines, None)):
                    tokens += more[1]
                self._declare(number, _unquote(tokens[0]), tokens[1].lower(), tokens[2:])
            elif keyword.lower() != "@relation":
                raise ValueError(
                    f"it is not valid ARFF: line {number} should declare @relation, @attribute "
                    "with a name and a type, or @data."
                )
        raise ValueError("it is not valid ARFF: it has no @data line.")

    def _declare(self, number: int, name: str, kind: str, rest: list[str]) -> None:
        column = len(self.names)
        zero = "?"
        if kind == "{" and "}" in rest:
            listed = rest[: rest.index("}")]
            levels = dict.fromkeys(filter(None, map(_unquote, listed)))
            self.declared.levels[column] = list(levels)
            zero = listed[0] if listed else "?"
        elif kind in _NUMERIC:
            self._numeric.add(column)
            zero = "0"
        elif kind not in ("string", "date"):
            raise ValueError(
                f"line {number} gives {name!r} the type {kind!r}. Only numeric, nominal, string "
                "and date attributes fit in a table."
            )
        self.names.append(name)
        self._zeros.append(zero)

    def _read_row(self, number: int, tokens: list[str]) -> list[str]:
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
            if tokens[-2] not in ("1", "1.0"):
                raise ValueError(f"line {number} gives its row a weight, which cannot be used.")
            tokens = tokens[:-3]
        if tokens[0] != "{":
            if len(tokens) != len(self.names):
                raise ValueError(
                    f"line {number} has {counted(len(tokens), 'value')} for "
                    f"{counted(len(self.names), 'attribute')}."
                )
            return tokens
        row = self._zeros.copy()
        places, values = tokens[1:-1:2], tokens[2:-1:2]
        known = all(x.isdecimal() and len(x) < 10 and int(x) < len(row) for x in places)
        if tokens[-1] != "}" or len(places) != len(values) or not known:
            raise ValueError(f"line {number} is not a sparse row of attribute numbers and values.")
        for place, value in zip(places, values, strict=True):
            row[int(place)] = value
        return row

    def _read_column(self, column: int, tokens: np.ndarray, lines: list[int]) -> "pd.Series":
        codes, distinct = pd.factorize(tokens)
        values = [None if token == "?" else _unquote(token) for token in distinct]
        cells = pd.Series(np.array(values, object)[codes], lines, object)
        if column in self._numeric:
            cells = cells.mask(cells.isin(["NaN", *self.given.missing]))
            typed = pd.to_numeric(cells, errors="coerce")
            strays = typed.isna() & cells.notna()
        else:
            typed = cells
            allowed = self.declared.levels.get(column)
            strays = cells.notna() & ~cells.isin(values if allowed is None else [*allowed, ""])
        if strays.any():
            raise ValueError(
                f"line {strays.idxmax()} holds {examples(cells[strays].tolist()[:1])}, which the "
                f"declaration of {self.names[column]!r} does not allow."
            )
        return typed


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])
