"""Read new rows, a chunk at a time, as the features that a model knows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from rpdask._files import PathLike
from rpdask.messages import Message, Option, OptionError, counted, examples
from rpdask.tables import names
from rpdask.tables.cells import Notation, as_text, respell, tidy_levels
from rpdask.tables.formats.opening import naming_file, open_grid
from rpdask.tables.genes_in_rows import build_from_columns
from rpdask.tables.grid import Grid
from rpdask.tables.roles import Request, looks_like_id, numbers_rows
from rpdask.tables.table import Format, Table

Say = Callable[[str], None]


@dataclass(frozen=True)
class Schema:
    """The columns of the table that a model was fitted to."""

    numeric: list[str]
    text: list[str]
    ids: list[str]
    label: str | None
    columns: list[str]  # All of them, in order, to place those of a file with no header.
    missing: list[str] = field(default_factory=list)  # The user's own words for a missing value.


class AbsentFeaturesError(OptionError):
    """New rows lack some of a model's features. It has the fields `cause` and `remedy`."""


def align(
    table: Table, schema: Schema, fill_absent: bool = False, say: Say = lambda note: None
) -> Table:
    """Return a table's features the names that a model knows, and leave the others out."""
    if list(table.numbers) == schema.numeric and list(table.words) == schema.text:
        numbers, words = table.numbers, table.words
    else:
        present = [*table.numbers, *table.words]
        if names.is_numbered(present) and len(table.columns) != len(schema.columns):
            raise ValueError(
                "The table has no header, and not the training table's columns, so it is unclear "
                "which feature is which. Give it that table's header."
            )
        features = {*present}
        present = [name for name in table.columns if name in features] or present
        found = {x: present[j] for x, j in match_by_name(schema, present, fill_absent, say).items()}
        numeric = [name for name in schema.numeric if name in found]
        if encoded := [name for name in numeric if found[name] in table.words]:
            raise ValueError(f"The model needs numbers, not levels, in {examples(encoded)}.")
        numbers = table.numbers[[found[name] for name in numeric]].set_axis(numeric, axis=1)
        text = {name: _as_levels(table, found[name]) for name in schema.text if name in found}
        words = pd.DataFrame(text, table.words.index)
    if schema.missing:
        codes = Notation(missing=schema.missing).missing_numbers()
        numbers = numbers.mask(np.isin(numbers, codes))
    return replace(table, numbers=numbers, words=words)


def _as_levels(table: Table, name: str) -> "pd.Series[Any]":
    return table.words[name] if name in table.words else tidy_levels(as_text(table.numbers[name]))


def in_levels(table: Table, levels: dict[str, list[Any]]) -> Table:
    """Spell the text features' values as a model's levels."""
    words = {name: respell(table.words[name].astype(object), levels[name]) for name in table.words}
    return replace(table, words=pd.DataFrame(words, table.words.index))


def read_aligned(
    path: PathLike,
    schema: Schema,
    given: Format,
    request: Request,
    say: Say,
    fill_absent: bool = False,
) -> Iterator[Table]:
    """Yield the rows in order. A feature that the file lacks is refused, or else left out."""
    given = replace(given, missing=[*schema.missing, *given.missing])
    hints = [] if given.genes_in_rows else [*schema.numeric, *schema.text, *schema.ids]
    with naming_file(path):
        grid = open_grid(path, given, hints)
        if grid.genes_in_rows:  # A sample is a column, so the file cannot be streamed.
            table = build_from_columns(grid, request, schema.numeric)
            yield align(table, schema, fill_absent, say)
        else:
            yield from stream_aligned(grid, schema, request.id_column, fill_absent, say)


def stream_aligned(
    grid: Grid,
    schema: Schema,
    id_column: str | bool | None,
    fill_absent: bool,
    say: Say = lambda note: None,
) -> Iterator[Table]:
    """Yield the rows of a grid that has a sample in each row."""
    places = _place_columns(schema, grid, fill_absent, say)
    numeric = [name for name in schema.numeric if name in places]
    text = {name: places[name] for name in schema.text if name in places}
    label = None if schema.label is None else places.get(schema.label)
    used = {*(places[name] for name in numeric), *text.values(), label}
    others = [j for j in range(len(grid.names)) if j not in used]
    if isinstance(id_column, str):
        ids = [names.find_column(id_column, grid.names, "id_column")]
    elif id_column is None:
        known = {places.get(name) for name in schema.ids}
        ids = [j for j in others if j in known or grid.identifies(j)]
    else:
        ids = []
    written = {j for j in (*ids, *text.values(), label) if j is not None}
    first, rest = grid.start(written)
    if id_column is None and not any(grid.names[j] for j in ids):
        words = (j for j in others if j not in ids and grid.holds_text(first[j]))
        ids += [j for j in words if looks_like_id(first[j])][:1]
    for chunk in grid.resume(first, rest, written, set(ids)):
        numbers = grid.numbers(chunk, [places[name] for name in numeric])
        cells = chunk.reset_index(drop=True)
        levels = {name: grid.levels(grid.text(cells, j), j) for name, j in text.items()}
        yield Table(
            pd.DataFrame(numbers, columns=numeric, copy=False),
            pd.DataFrame(levels, cells.index),
            pd.DataFrame({grid.names[j]: grid.text(cells, j) for j in ids}, cells.index),
            None if label is None else grid.labels(grid.text(cells, label), label),
        )
    if n_empty := sum(line < chunk.index[-1] for line in grid.empty_rows):
        say(f"Skipped {counted(n_empty, 'empty row')} between the others.")


def _place_columns(schema: Schema, grid: Grid, fill_absent: bool, say: Say) -> dict[str, int]:
    """Return the place in the new file of each training column that it has."""
    features = schema.numeric + schema.text
    if not names.is_numbered(grid.names) and not names.is_numbered(schema.columns):
        places = match_by_name(schema, grid.names, fill_absent, say)
        others = [*schema.ids, *filter(None, [schema.label])]
        found = zip(others, names.match(others, grid.names), strict=True)
        return {name: j for name, j in found if j is not None} | places

    everything = tuple(range(len(grid.names)))
    not_ids = tuple(j for j in everything if not grid.identifies(j))
    not_label = tuple(j for j in not_ids if grid.names[j].casefold() not in names.LABEL_NAMES)
    used, readings = set(features), {}
    for present in not_ids, everything, not_label:
        for wanted in (
            set(schema.columns),
            {*schema.columns} - {schema.label},
            {*used, schema.label},
            used,
        ):
            expected = [name for name in schema.columns if name in wanted]
            if len(expected) == len(present):
                places = dict(zip(expected, present, strict=True))
                readings[tuple(places[name] for name in features)] = places
        if readings:
            break
    fitting = list(readings.values())
    if len(fitting) > 1 and (first := next(grid.chunks(()), None)) is not None:
        fitting = [places for places in fitting if _is_plausible(places, schema, grid, first)]
    if len(fitting) != 1:
        raise ValueError(
            f"it has {counted(len(grid.names), 'column')}, and the model has "
            f"{counted(len(features), 'feature')}, so it is unclear which is which. Use the "
            "training file's header, or keep only the features, in its order."
        )
    say("Columns are matched by position, since one of the files has no header.")
    return fitting[0]


def _is_plausible(places: dict[str, int], schema: Schema, grid: Grid, rows: pd.DataFrame) -> bool:
    """Tell whether the columns taken for numbers hold no text, and those for IDs could be IDs."""
    ids = (rows[places[name]] for name in schema.ids if name in places)
    numeric = (rows[places[name]] for name in schema.numeric)
    return all(grid.holds_text(x) or numbers_rows(x, True) for x in ids) and not any(
        grid.holds_text(x) or numbers_rows(x, False) for x in numeric
    )


def match_by_name(
    schema: Schema, present: list[str], fill_absent: bool, say: Say
) -> dict[str, int]:
    """Find the place of each of a model's features among the names that are present."""
    features = schema.numeric + schema.text
    found = zip(features, names.match(features, present), strict=True)
    places = {name: j for name, j in found if j is not None}
    if absent := [name for name in features if name not in places]:
        fillable = len(absent) <= len(places)
        if not (fillable and fill_absent):
            used = set(places.values())
            extra = [name for j, name in enumerate(present) if j not in used]
            remedy = (
                Message("{option} treats them as missing.", option=Option("fill_absent", True))
                if fillable
                else Message(
                    "If each of its columns is a sample, give {option}.",
                    option=Option("genes_in_rows", True),
                )
            )
            instead = f", and has instead {examples(extra)}" if extra else ""
            cause = (
                f"it has {len(places):,} of the model's {counted(len(features), 'feature')}. "
                f"It lacks {examples(absent)}{instead}."
            )
            raise AbsentFeaturesError("{cause} {remedy}", cause=cause, remedy=remedy)
        say(f"Treating {counted(len(absent), 'absent feature')} as missing: {examples(absent)}.")
    # Columns that share a name can be told apart only by their order.
    ours, theirs = (set(filter(names.is_copy, side)) for side in (schema.columns, present))
    shared = [name for name in ours | theirs if name.rpartition(" (copy")[0] in places]
    order = [places[name] for name in schema.columns if name in places]
    if shared and (order != sorted(order) or not ours.issuperset(shared)):
        raise ValueError(
            f"repeated column names ({examples(sorted(shared))}) cannot be matched unless the "
            "columns are the training file's, in its order. Give each a name of its own."
        )
    return places
