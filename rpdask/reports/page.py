"""Fill a template, and write it as one self-contained page.

A report's template extends ``frame.html``, fills its block ``body``, and may import the macros
``table`` and ``figures`` from ``parts.html``. Every value is escaped, so users' text stays text.
"""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from typing import NamedTuple

import jinja2
import pandas as pd

import rpdask
from rpdask._files import PathLike, atomic_write


class Cell(NamedTuple):
    """A table's cell: what it shows, and if it is a number, the value that it sorts by."""

    text: str
    number: float | None = None


class Column(NamedTuple):
    """A table's heading."""

    name: str
    is_numeric: bool


class PageTable(NamedTuple):
    """A table as the macro ``table`` takes it."""

    columns: list[Column]
    rows: list[list[Cell]]


def tabulate(frame: pd.DataFrame, formats: Mapping[str, str] | None = None) -> PageTable:
    """Lay out a frame, without its index. `formats` maps columns to codes such as ".1%"."""
    columns = []
    cells = []
    for name, values in frame.items():
        is_numeric = values.dtype.kind in "iuf"
        default = ".3g" if values.dtype.kind == "f" else ","
        code = (formats or {}).get(str(name), default) if is_numeric else None
        columns.append(Column(str(name), is_numeric))
        cells.append([_cell(value, code) for value in values])
    return PageTable(columns, [list(row) for row in zip(*cells, strict=True)])


def _cell(value: float | str, code: str | None) -> Cell:
    if pd.isna(value):
        return Cell("")
    return Cell(str(value)) if code is None else Cell(format(value, code), float(value))


def write_page(path: PathLike, package: str, template: str, title: str, **values: object) -> None:
    """Write the page of the file `template` in `package`, such as "rpdask.evaluation"."""
    loaders = [jinja2.PackageLoader(package, ""), jinja2.PackageLoader("rpdask.reports")]
    pages = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (files("rpdask.reports") / "templates" / "sort.js").read_text("utf-8")
    page = pages.get_template(template).render(
        title=title,
        version=rpdask.__version__,
        script=script,
        # The page's policy lets this one script run, and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **values,
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))
