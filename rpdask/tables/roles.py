"""The second step of reading: give each column one role.

The first rule that speaks of a column decides: the user's options, then what the format declares,
then the column's name, and last its cells.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rpdask.messages import Option, OptionError, counted, examples
from rpdask.tables import names
from rpdask.tables.cells import as_text
from rpdask.tables.grid import Grid
from rpdask.tables.table import Entry, Role

_ID_COLUMNS = 5  # Serial numbers are looked for this far from either end.
_LEADING_COLUMNS = 4  # Among these, row numbers may stand before the genes' names.
_QUANTITY = re.compile(r"[^\w\s]?\s*-?[\d.,]+(?:[eE][-+]?\d+)?\s*(?:[^\W\d_]|[%$€£°/])*")
_GENE_ANNOTATION = re.compile(
    r"(?i)(gene|transcript|effective)?[ _.]?(length|start|end|width)|chr(om(osome)?)?|strand"
    r"|entrez.*|(row )?(m/?z|rt|retention time)"
    r"|(row|base)?[ _.]?(mean|average|median|total|sum)s?|aveexpr|logcpm|lfcse"
    r"|log2?[ _.]?(fc|fold[ _.]?change)|(adj[ _.]?)?[pq][ _.-]?val(ue)?|padj|fdr"
)


@dataclass(frozen=True)
class Request:
    """What the user said of the columns. The fields are arguments of `read_table`."""

    label: str | None = None
    id_column: str | bool | None = None
    groups: str | bool | None = None
    batch: str | None = None
    drop: Sequence[str] = ()
    encode: Sequence[str] = ()
    keep: Sequence[str] = ()
    columns: Sequence[str] = ()
    all_text: bool = False
    labelled: bool = True
    has_sheet: bool = False  # Whether the labels are in a second file.


class Roles:
    """The role of each column of a grid. Columns are given by their position."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.label: int | None = None
        self.groups: int | None = None
        self.batch: int | None = None
        self.main_id: int | None = None  # It names the samples, or with genes in rows the genes.
        self.encoded: set[int] = set()
        self._roles: dict[int, tuple[Role, str]] = {}

    def give(self, columns: Collection[int], role: Role, reason: str = "") -> None:
        """Return a role to those of the columns that have none yet."""
        for j in columns:
            self._roles.setdefault(j, (role, reason))

    def having(self, role: Role) -> list[int]:
        """List the columns of a role, in order."""
        return sorted(j for j, (found, _) in self._roles.items() if found == role)

    def undecided(self) -> list[int]:
        """List the columns that have no role yet."""
        return [j for j in range(len(self.grid.names)) if j not in self._roles]

    def ids(self) -> list[int]:
        """List the ID columns. The one that the user named may hold the groups too."""
        named = [] if self.main_id is None else [self.main_id]
        return sorted({*self.having("ID"), *named})

    def textual(self) -> set[int]:
        """Return the columns whose cells are wanted as they are written."""
        special = {j for j in (self.label, self.groups, self.batch) if j is not None}
        return {*special, *self.ids(), *self.encoded}

    def entries(self) -> list[Entry]:
        """Account for every column."""
        return [("column", j + 1, name, *self._roles[j]) for j, name in enumerate(self.grid.names)]


def assign_by_name(grid: Grid, request: Request) -> Roles:
    """Return the roles that need no look at the cells, in a table with a sample in each row."""
    roles = Roles(grid)
    dropped = names.find_columns(request.drop, grid.names, "drop")
    encoded = names.find_columns(request.encode, grid.names, "encode")
    kept = names.find_columns(request.keep, grid.names, "keep")
    if isinstance(request.id_column, str):
        roles.main_id = names.find_column(request.id_column, grid.names, "id_column")
    find = names.find_name if request.has_sheet else names.find_column
    if isinstance(request.groups, str):
        roles.groups = find(request.groups, grid.names, "groups")
    if request.batch is not None:
        roles.batch = find(request.batch, grid.names, "batch")
    if not request.has_sheet:
        roles.label = _find_label(grid, request, {*dropped, *encoded, *kept, roles.main_id})
    if roles.label in {*dropped, *encoded, *kept}:
        raise ValueError("the label column cannot be dropped or be a feature too.")
    special: dict[Role, int | None] = {
        "label": roles.label,
        "group": roles.groups,
        "ID": roles.main_id,
    }
    for role, j in special.items():
        roles.give([] if j is None else [j], role)
    roles.give([] if roles.batch is None else [roles.batch], "annotation", "the batches")
    roles.give(dropped, "left out", "as asked")
    roles.give([*encoded, *kept], "feature")
    roles.encoded = set(encoded) & set(roles.having("feature"))

    chosen = set(names.find_columns(request.columns, grid.names, "columns"))
    if request.id_column is not False:
        roles.give([j for j in roles.undecided() if grid.identifies(j)], "ID")
    if request.columns:
        roles.give(set(roles.undecided()) - chosen, "left out", "not among the chosen columns")
    declared = [j for j in roles.undecided() if grid.declared.roles.get(j, "ID") != "ID"]
    roles.give(set(declared) - chosen, "annotation", "by its format")
    if request.has_sheet:
        usual = {*names.LABEL_NAMES, names.loose(request.label or "label")}
        twins = [j for j in roles.undecided() if names.loose(grid.names[j]) in usual]
        roles.give(twins, "annotation", "named like the label")
    leveled = [j for j in roles.undecided() if j in grid.declared.levels]
    roles.give(leveled, "feature")
    roles.encoded.update(leveled)
    return roles


def _find_label(grid: Grid, request: Request, taken: Collection[int | None]) -> int | None:
    if request.label is not None:
        return names.find_column(request.label, grid.names, "label")
    declared = [j for j, role in grid.declared.roles.items() if role == "label"]
    usual = [j for j, name in enumerate(grid.names) if name.casefold() in names.LABEL_NAMES]
    if not request.labelled:
        usual = [j for j in usual if j in grid.declared.levels and not request.all_text]
    found = [j for j in declared or usual if j not in taken and j < len(grid.names)]
    if len(found) == 1:
        return found[0]
    if not request.labelled:
        return None
    if names.is_numbered(grid.names) or grid.declared.label_is_last:
        return len(grid.names) - 1
    raise OptionError(
        "name the column of classes with {label}. The columns are {some}, ending with {last!r}. "
        "If each column is a sample, give {transposed}.",
        some=examples(grid.names, 8),
        last=grid.names[-1],
        transposed=Option("genes_in_rows", True),
    )


def assign_by_cells(roles: Roles, request: Request, first: pd.DataFrame) -> None:
    """Return the remaining columns their roles, from the first chunk of rows."""
    grid = roles.grid
    rest = roles.undecided()
    text = _text_columns(grid, first, rest)
    if roles.label is None and not (request.has_sheet or request.all_text):
        usual = [j for j in text if grid.names[j].casefold() in names.LABEL_NAMES][:1]
        roles.label = next(iter(usual), None)
        roles.give(usual, "label")
    if request.id_column is not False:
        outer = rest[:_ID_COLUMNS] + rest[-_ID_COLUMNS:]
        roles.give([j for j in outer if numbers_rows(first[j], j == 0)], "ID", "serial numbers")
    if request.id_column is None:
        distinct = [j for j in text if j != roles.label and looks_like_id(first[j])]
        roles.give(distinct[:1], "ID", "text that differs in every row")
    text = sorted(set(text).intersection(roles.undecided()))
    if text and not request.all_text:
        raise OptionError(
            "{count} of text cannot be used as numbers: {which}. Say what each is, as in "
            "{left_out} to leave it out, {as_levels} to use its levels, or {as_id} if it names the "
            "rows. If its words stand for missing values, list them in {missing}.",
            left_out=Option("drop", grid.names[text[0]]),
            as_levels=Option("encode", grid.names[text[0]]),
            as_id=Option("id_column", grid.names[text[0]]),
            count=counted(len(text), "column"),
            which=", ".join(_with_example(grid, first, j) for j in text[:8]),
        )
    roles.encoded.update(text)
    roles.give(roles.undecided(), "feature")
    if not roles.having("feature"):
        if len(grid.names) == 1:
            raise OptionError("it has one column, and so no features. Check {separator}.")
        found = ", ".join(f"{name!r} ({role})" for _, _, name, role, _ in roles.entries()[:8])
        raise OptionError(
            "it has no feature columns, only {found}. Free text cannot be a feature; to use a "
            "column's levels, give {encode}.",
            found=found,
        )


def assign_samples(
    grid: Grid, request: Request, first: pd.DataFrame, known_genes: Collection[str]
) -> Roles:
    """Return the columns their roles in a table with a gene in each row."""
    if request.encode or request.id_column is False:
        raise OptionError(
            "with genes in rows, one column names the genes and the samples are numbers, so "
            "neither {encode} nor {no_id} applies.",
            no_id=Option("id_column", False),
        )
    roles = Roles(grid)
    dropped = names.find_columns(request.drop, grid.names, "drop")
    text = _text_columns(grid, first, range(len(grid.names)))
    if isinstance(request.id_column, str):
        roles.main_id = names.find_column(request.id_column, grid.names, "id_column")
    else:
        roles.main_id = _find_gene_column(grid, first, text, dropped, set(known_genes))
    roles.give([roles.main_id], "ID")
    roles.give(dropped, "left out", "as asked")
    roles.give(names.find_columns(request.keep, grid.names, "keep"), "sample")
    if request.columns:
        roles.give(names.find_columns(request.columns, grid.names, "columns"), "sample")
        roles.give(roles.undecided(), "left out", "not among the chosen columns")
    roles.give([j for j in roles.undecided() if j in grid.declared.roles], "annotation")
    for j in roles.undecided():
        if j not in grid.declared.sample_names and (
            grid.identifies(j) or _GENE_ANNOTATION.fullmatch(grid.names[j])
        ):
            roles.give([j], "annotation")
    # Words beside numbers are a sample's faulty cells, which are reported when they are read.
    for j in set(text).intersection(roles.undecided()):
        numbers, words = grid.notation.parse(first[j].iloc[:1000])
        if j not in grid.declared.sample_names and np.isfinite(numbers).sum() <= words.sum() / 10:
            roles.give([j], "annotation")
    if _counts_rows(first[0]):
        roles.give([0], "annotation")
    if roles.main_id < min(_LEADING_COLUMNS, len(grid.names) / 2):
        roles.give([j for j in range(roles.main_id) if _are_serials(first[j])], "annotation")
    roles.give(roles.undecided(), "sample")
    if not roles.having("sample"):
        raise OptionError("it has no columns of numbers for the samples. Check {separator}.")
    return roles


def _find_gene_column(
    grid: Grid, first: pd.DataFrame, text: list[int], dropped: list[int], known: set[str]
) -> int:
    """Take the column that holds a model's genes, or else the first that does not count rows."""
    if known:
        counts = {j: as_text(first[j]).str.strip().isin(known).sum() for j in [0, *text]}
        best = max(counts, key=counts.__getitem__)
        if counts[best]:
            return best
    free = [j for j in range(len(grid.names)) if j not in dropped] or [0]
    if declared := [j for j in free if grid.declared.roles.get(j) == "ID"]:
        return declared[0]
    # Row numbers need not be in order or complete, once the table has been sorted or filtered.
    for j in free[:_LEADING_COLUMNS]:
        if j in text and looks_like_id(first[j]):
            return j
        if names.is_gene_heading(grid.names[j]) or not _are_serials(first[j]):
            break
    if len(free) > 2 and _counts_rows(first[free[0]]):
        values = first[free[1]]
        ordered = values.is_monotonic_increasing or values.is_monotonic_decreasing
        is_axis = len(values) >= 6 and values.is_unique and ordered
        if free[1] in text or grid.identifies(free[1]) or is_axis:
            return free[1]
    # Where the first column is a sample like the others, the names stand further right.
    headed = [j for j in free if j in text and names.is_heading(grid.names[j])]
    leading = grid.names[free[0]]
    if headed and free[0] not in text and leading and not names.is_heading(leading):
        return headed[0]
    # A column of a few values, such as chromosomes, would leave the genes known only by position.
    if first[free[0]].iloc[:1000].nunique() <= min(len(first), 1000) / 2:
        return next((j for j in free if j in text and looks_like_id(first[j])), free[0])
    return free[0]


def _text_columns(grid: Grid, first: pd.DataFrame, among: Sequence[int]) -> list[int]:
    dtypes = first.dtypes.tolist()
    return [j for j in among if dtypes[j].kind not in "biuf" and grid.holds_text(first[j])]


def _with_example(grid: Grid, first: pd.DataFrame, column: int) -> str:
    cells = first[column].iloc[:1000]
    words = cells[grid.notation.parse(cells)[1]]
    return f"{grid.names[column]!r} (such as {examples(words.tolist()[:1])})"


def _counts_rows(cells: "pd.Series[Any]") -> bool:
    """Tell whether a column is 0, 1, 2 or 1, 2, 3 and so on."""
    values = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64)
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _are_serials(cells: "pd.Series[Any]") -> bool:
    """Tell whether a column's numbers are whole and distinct. Rows of words are passed over."""
    values = pd.to_numeric(cells, errors="coerce").dropna()
    return len(values) > len(cells) / 2 and values.is_unique and bool((values % 1 == 0).all())


def numbers_rows(cells: "pd.Series[Any]", leading: bool) -> bool:
    """Tell whether a column holds serial numbers, which on sorted rows give the class away."""
    if cells.dtype.kind not in "iuf" or len(cells) < 10:
        return False
    values = cells.to_numpy(np.float64)
    if not np.isfinite(values).all():
        return False
    rising = (np.diff(values) > 0).all() and (values == values.round()).all()
    return bool(rising or (leading and (np.diff(np.sort(values)) == 1).all()))


def looks_like_id(cells: "pd.Series[Any]") -> bool:
    """Tell whether a text column names its rows. Amounts such as "5.1 cm" do not."""
    some = as_text(cells.iloc[:1000]).str.strip()
    amounts = sum(len(cell) < 100 and _QUANTITY.fullmatch(cell) is not None for cell in some)
    return some.nunique() > 0.9 * len(some) and amounts <= len(some) / 2
