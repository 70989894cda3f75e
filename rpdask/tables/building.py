"""The third step of reading: build the table, and account for each row of the file."""

from typing import Any

import numpy as np
import pandas as pd

from rpdask._typing import Floats
from rpdask.tables.footers import find_footer
from rpdask.tables.grid import Grid
from rpdask.tables.roles import Request, Roles, assign_by_cells, assign_by_name
from rpdask.tables.table import Entry, Role, Table, leave_out, make_account, noted


def build_from_rows(grid: Grid, request: Request) -> Table:
    """Build the table of a file that has a sample in each row."""
    roles = assign_by_name(grid, request)
    written = roles.textual()
    first, rest = grid.start(written)
    assign_by_cells(roles, request, first)
    numeric = [j for j in roles.having("feature") if j not in roles.encoded]
    parts: list[Floats] = []
    texts: list[pd.DataFrame] = []
    for chunk in grid.resume(first, rest, written, roles.textual()):
        parts.append(grid.numbers(chunk, numeric))
        texts.append(pd.DataFrame({j: grid.text(chunk, j) for j in written}, chunk.index))
    values = parts[0] if len(parts) == 1 else np.concatenate(parts)
    cells = pd.concat(texts)
    lines = cells.index
    cells = cells.reset_index(drop=True)

    def column(j: int | None) -> "pd.Series[Any] | None":
        return None if j is None else grid.labels(cells[j], j).rename(grid.names[j])

    words = {grid.names[j]: grid.levels(cells[j], j) for j in sorted(roles.encoded)}
    ids = pd.DataFrame({grid.names[j]: cells[j] for j in roles.ids()}, cells.index)
    row_names = cells[roles.main_id or roles.ids()[0]].tolist() if roles.ids() else ""
    table = Table(
        pd.DataFrame(values, columns=[grid.names[j] for j in numeric], copy=False),
        pd.DataFrame(words, cells.index),
        ids,
        column(roles.label),
        column(roles.groups),
        grid.names,
        account=account_for(roles, lines, row_names, "sample", []),
        missing=grid.given.missing,
        batches=column(roles.batch),
    )
    if described := [record.line for record in grid.declared.annotation_rows]:
        where = ", ".join(map(str, described))
        table = noted(table, f"The header goes on below the names, at {grid.row_noun} {where}.")
    return leave_out(table, find_footer(table), "of summaries or notes below the data")


def account_for(
    roles: Roles, lines: pd.Index, row_names: list[str] | str, role: Role, others: list[Entry]
) -> pd.DataFrame:
    """List the columns and then the rows. Those at `lines` have `role`."""
    grid = roles.grid
    noun = grid.row_noun
    columns = [
        (kind, number, grid.declared.sample_names.get(number - 1, name), *rest)
        for kind, number, name, *rest in roles.entries()
    ]
    others = [
        *((noun, line, "", *found) for line, found in grid.above.items()),
        *((noun, line, "", "left out", "no data") for line in grid.empty_rows),
        *others,
    ]
    data = {"kind": noun, "number": lines, "name": row_names, "role": role, "reason": ""}
    rows = pd.DataFrame(data)
    if others:
        rows = pd.concat([make_account(others), rows]).sort_values("number", kind="stable")
    return pd.concat([make_account(columns), rows], ignore_index=True)  # type: ignore[arg-type]
