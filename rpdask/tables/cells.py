"""What a cell means: a number, a missing value, or a word."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

MISSING = ("", "NA", "NaN", "nan", "?", "#N/A", "N/A", "n/a", "NULL", "null", "<NA>")
_MISSING_NUMBER = {token.casefold() for token in MISSING} | {"none", "."}
_TRUTH = {"true": "1", "false": "0"}
_MINUS = "\N{MINUS SIGN}"
_NUMBER = re.compile(
    rf"[-+{_MINUS}]?(?:(?:\d+(?:[.,'\s]\d{{3}})*(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|inf)|true|false",
    re.IGNORECASE,
)
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
_GROUPED_BY = {mark: re.compile(_GROUPED.format(f"[{mark}]")) for mark in ".,"}


def is_number(cell: str) -> bool:
    """Tell whether a trimmed cell is a number in some notation."""
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Tell whether a trimmed cell is neither a number nor missing."""
    return cell.casefold() not in _MISSING_NUMBER and not is_number(cell)


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers."""

    decimal: str = "."
    certain: bool = True  # Only then can the other mark be taken to group thousands.

    def parse(self, cells: "pd.Series[Any]") -> tuple[Any, Any]:
        """Give the numbers, and a mask of the cells that are neither a number nor missing."""
        text = cells.astype(str).fillna("").str.strip().str.casefold().str.replace(_MINUS, "-")
        missing = text.isin(_MISSING_NUMBER) | cells.isna()
        other = "," if self.decimal == "." else "."
        marks = f"[' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}{other * self.certain}]"
        grouped = text.str.fullmatch(rf"{_GROUPED.format(marks)}(?:[{self.decimal}]\d*)?")
        text = text.mask(grouped, text.str.replace(marks, "", regex=True)).replace(_TRUTH)
        text = text.str.replace(other, "x").str.replace(self.decimal, ".")
        numbers = pd.to_numeric(text.mask(missing), errors="coerce").to_numpy(np.float64)
        return numbers, np.isnan(numbers) & ~missing.to_numpy()


def find_notation(columns: Iterable[Iterable[str]], separator: str) -> Notation:
    """Decide from sample cells between the decimal point and comma, or refuse to guess."""
    evidence: Counter[str] = Counter()
    doubtful: dict[str, str] = {}
    for column in columns:
        cells = list(column)
        numbers = list(filter(is_number, cells))
        if len(numbers) < len(cells) / 2 and sum(map(is_word, cells)) > len(cells) / 2:
            continue
        has_integers = any(cell.isdecimal() for cell in cells)
        for cell in numbers:
            mark = "," if cell.rfind(",") > cell.rfind(".") else "."
            if mark not in cell:
                continue
            if not _GROUPED_BY[mark].fullmatch(cell):
                evidence[mark] += 1
            elif cell.count(mark) > 1:
                evidence["," if mark == "." else "."] += 1
            elif mark == "," or (separator == ";" and has_integers):
                doubtful.setdefault(mark, cell)
            else:
                doubtful.setdefault("plain", cell)
    if evidence:
        return Notation(evidence.most_common(1)[0][0])
    if set(doubtful) == {","} and separator == ";":
        return Notation(",", certain=False)
    if cell := doubtful.get(",") or doubtful.get(".", ""):
        raise ValueError(
            f"{cell!r} could have a decimal mark or a thousands mark. "
            "Give the decimal mark, with --decimal , or --decimal ."
        )
    return Notation(".", certain=False)


def label_key(label: str) -> str:
    """Forget case, outer spaces, and the ".0" that pandas adds to whole numbers."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label.strip().casefold())


def tidy_labels(cells: "pd.Series[Any]") -> tuple["pd.Series[Any]", list[str]]:
    """Give each class its commonest spelling. Also list the spellings that were merged."""
    spellings: dict[str, list[str]] = {}
    for spelling, _ in sorted(cells.value_counts().items(), key=lambda pair: (-pair[1], pair[0])):
        if spelling.strip() not in MISSING:
            spellings.setdefault(label_key(spelling), []).append(spelling)
    usual = {each: forms[0].strip() for forms in spellings.values() for each in forms}
    merged = [" = ".join(map(repr, forms)) for forms in spellings.values() if len(forms) > 1]
    return cells.map(usual).astype(object), merged


def tidy_levels(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """Trim a text feature. Case matters here, as in the genotypes AA, Aa and aa."""
    levels = cells.str.strip()
    return levels.mask(levels.isin(MISSING)).astype(object)


def respell(cells: "pd.Series[Any]", levels: Sequence[Any]) -> "pd.Series[Any]":
    """Turn text into a model's levels: exactly, or else the only one that it could mean."""
    exact, keys = {str(x): x for x in levels}, Counter(label_key(str(x)) for x in levels)
    near = {label_key(text): x for text, x in exact.items() if keys[label_key(text)] == 1}
    known = {x: exact.get(x, near.get(label_key(x), x)) for x in cells.dropna().unique()}
    return cells.map(known).astype(object)
