"""What a cell means: a number, a missing value, or a word."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rpdask._typing import Floats
from rpdask.messages import Option, OptionError

MISSING = ("", "NA", "NaN", "nan", "?", "#N/A", "N/A", "n/a", "NULL", "null", "<NA>")
_MISSING_NUMBER = {token.casefold() for token in MISSING} | {"none", "."}
_TYPED_NUMBER = (float, int, np.number, np.bool_, Decimal)
_ENOUGH_EVIDENCE = 2000  # Cells whose decimal mark is beyond doubt.
_TRUTH = {"true": "1", "false": "0"}
_MINUS = "\N{MINUS SIGN}"
_NUMBER = re.compile(
    rf"[-+{_MINUS}]?(?:(?:\d+(?:[.,'\s]\d{{3}})*(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|inf)"
    r"(?:\s?%)?|true|false",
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
    missing: Sequence[str] = ()  # The user's own words for a missing value.

    def parse(self, cells: "pd.Series[Any]") -> tuple[Floats, NDArray[np.bool_]]:
        """Read cells as numbers, and mark those that are neither a number nor missing.

        Only text is parsed. A cell that its format typed as a number keeps its value.
        """
        values = cells.to_numpy(object)
        typed = np.fromiter((isinstance(x, _TYPED_NUMBER) for x in values), bool, len(values))
        numbers = np.empty(len(values))
        strays = np.zeros(len(values), bool)
        numbers[typed] = values[typed].astype(np.float64)
        if not typed.all():
            numbers[~typed], strays[~typed] = self._parse_text(pd.Series(values[~typed]))
        return numbers, strays

    def missing_numbers(self) -> Floats:
        """List those of the user's words for missing that are numbers, such as -999."""
        codes = [word.strip().replace(",", ".") for word in self.missing]
        numbers = pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce")
        return numbers.dropna().to_numpy(np.float64)

    def _parse_text(self, cells: "pd.Series[Any]") -> tuple[Floats, NDArray[np.bool_]]:
        text = cells.astype(str).fillna("").str.strip().str.casefold().str.replace(_MINUS, "-")
        missing = text.isin(_MISSING_NUMBER) | cells.isna()
        if self.missing:
            missing |= text.isin(list(filter(matcher(self.missing), text.unique())))
        percent = text.str.endswith("%").to_numpy()
        text = text.str.removesuffix("%").str.rstrip()
        other = "," if self.decimal == "." else "."
        marks = f"[' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}{other * self.certain}]"
        grouped = text.str.fullmatch(rf"{_GROUPED.format(marks)}(?:[{self.decimal}]\d*)?")
        text = text.mask(grouped, text.str.replace(marks, "", regex=True)).replace(_TRUTH)
        text = text.str.replace(other, "x").str.replace(self.decimal, ".")
        numbers = pd.to_numeric(text.mask(missing), errors="coerce").to_numpy(np.float64)
        numbers = np.where(percent, numbers / 100, numbers)
        return numbers, np.isnan(numbers) & ~missing.to_numpy()


def find_notation(columns: Iterable[Iterable[str]], separator: str) -> Notation:
    """Decide from sample cells between the decimal point and comma, or refuse to guess."""
    evidence: Counter[str] = Counter()
    doubtful: dict[str, str] = {}
    for column in columns:
        if evidence.total() > _ENOUGH_EVIDENCE:
            break
        cells = list(column)
        numbers = [cell.removesuffix("%").rstrip() for cell in cells if is_number(cell)]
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
        raise OptionError(
            "{cell!r} could have a decimal mark or a thousands mark. "
            "Give the decimal mark, with {comma} or {point}",
            cell=cell,
            comma=Option("decimal", ","),
            point=Option("decimal", "."),
        )
    return Notation(".", certain=False)


def label_key(label: str) -> str:
    """Forget case, outer spaces, how accents are encoded, and the ".0" after a whole number."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", normalize("NFKC", label).strip().casefold())


def tidy_labels(cells: "pd.Series[Any]") -> tuple["pd.Series[Any]", list[str]]:
    """Return each class its commonest spelling. Also list the spellings that were merged."""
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


def as_text(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """Write a column of any type as a spreadsheet would show it."""
    if cells.dtype == object and pd.api.types.infer_dtype(cells, skipna=False) == "string":
        return cells
    values = cells.astype(object).where(cells.notna(), "")
    return pd.Series(list(map(show, values)), cells.index, object, cells.name)


def show(value: object) -> str:
    """Write a value, with no ".0" on a whole number."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def blank_out(cells: "pd.Series[Any]", words: Sequence[str]) -> "pd.Series[Any]":
    """Empty the text cells that hold one of the user's words for missing. A class 0 stays."""
    if not words:
        return cells
    found = filter(matcher(words), cells.dropna().unique())
    return cells.mask(cells.isin([cell for cell in found if label_key(cell) != "0"]), "")


def matcher(words: Sequence[str]) -> Callable[[str], bool]:
    """Build a test for these words, in any case. In a word such as "<*", a * is any text."""
    keys = set(map(label_key, words))
    patterns = [re.sub(r"[\[?]", r"[\g<0>]", key) for key in keys if "*" in key and key.strip("*")]

    def matches(cell: str) -> bool:
        key = label_key(cell)
        return key in keys or any(fnmatchcase(key, pattern) for pattern in patterns)

    return matches
