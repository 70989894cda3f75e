"""Read new rows, a chunk at a time, as the features that a model knows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from rpdask._files import PathLike
from rpdask.messages import counted, examples
from rpdask.tables import names
from rpdask.tables.cells import tidy_levels
from rpdask.tables.reader import looks_like_id, numbers_rows, read_table
from rpdask.tables.sheet import Sheet, as_text
from rpdask.tables.sources import blaming, open_sheet
from rpdask.tables.table import Format, Table


@dataclass(frozen=True)
class Schema:
    """The columns of the table that a model was fitted to."""

    numeric: list[str]
    text: list[str]
    ids: list[str]
    label: str | None
    columns: list[str]  # All of them, in order, to place those of a file with no header.


def read_aligned(
    path: PathLike,
    schema: Schema,
    given: Format,
    say: Callable[[str], None],
    id_column: str | None = None,
    drop: Sequence[str] = (),
    fill_absent: bool = False,
) -> Iterator[Table]:
    """Yield the rows in order. A feature that the file lacks is refused, or else left out."""
    if given.genes_in_rows:  # A sample is a column, so the file cannot be streamed.
        table = read_table(path, id_column=id_column, drop=drop, labelled=False, **vars(given))
        with blaming(path):
            found = _by_name(schema, table.columns, fill_absent, say)
        numbers = table.numbers.iloc[:, list(found.values())].set_axis(list(found), axis=1)
        yield replace(table, numbers=numbers)
        return
    with blaming(path):
        sheet = open_sheet(path, given, [*schema.numeric, *schema.text, *schema.ids])
        places = _place_columns(schema, sheet, fill_absent, say)
        numeric, text = ([x for x in kind if x in places] for kind in (schema.numeric, schema.text))
        label = places.get(schema.label or "\0")
        others = set(range(len(sheet.names))) - {places[name] for name in numeric + text} - {label}
        if id_column is not None:
            ids = [names.find_column(id_column, sheet.names, "--id")] if id_column else []
        else:
            known = {places.get(name) for name in schema.ids}
            ids = [j for j in sorted(others) if j in known or sheet.identifies(sheet.names[j])]
        as_written = {*ids, *(places[name] for name in text), *([] if label is None else [label])}
        chunks = sheet.chunks(as_written)
        if (first := next(chunks, None)) is None:
            raise ValueError("it has a header, but no rows.")
        if id_column is None and not any(sheet.names[j] for j in ids):
            words = (j for j in sorted(others - {*ids}) if sheet.holds_text(first[j]))
            ids += [j for j in words if looks_like_id(first[j])][:1]
        for chunk in sheet.resume(first, chunks, as_written, set(ids)):
            chunk_numbers = sheet.numbers(chunk, [places[name] for name in numeric])
            cells, index = chunk.reset_index(drop=True), pd.RangeIndex(len(chunk))
            yield Table(
                pd.DataFrame(chunk_numbers, columns=numeric, copy=False),
                pd.DataFrame({name: tidy_levels(cells[places[name]]) for name in text}, index),
                pd.DataFrame({sheet.names[j]: as_text(cells[j]) for j in ids}, index),
                None if label is None else cells[label].rename(schema.label),
            )
        if sheet.n_empty_rows:
            say(f"Skipped {counted(sheet.n_empty_rows, 'empty row')} between the others.")


def _place_columns(
    schema: Schema, sheet: Sheet, fill_absent: bool, say: Callable[[str], None]
) -> dict[str, int]:
    """Give the place in the new file of each training column that it has."""
    features = schema.numeric + schema.text
    if not names.is_numbered(sheet.names) and not names.is_numbered(schema.columns):
        places = _by_name(schema, sheet.names, fill_absent, say)
        others = [*schema.ids, *filter(None, [schema.label])]
        found = zip(others, names.match(others, sheet.names), strict=True)
        return {name: j for name, j in found if j is not None} | places

    everything = tuple(range(len(sheet.names)))
    not_ids = tuple(j for j in everything if not sheet.identifies(sheet.names[j]))
    not_label = tuple(j for j in not_ids if sheet.names[j].casefold() not in names.LABEL_NAMES)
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
    if len(fitting) > 1 and (first := next(sheet.chunks(()), None)) is not None:
        fitting = [places for places in fitting if _is_plausible(places, schema, sheet, first)]
    if len(fitting) != 1:
        raise ValueError(
            f"it has {counted(len(sheet.names), 'column')}, and the model has "
            f"{counted(len(features), 'feature')}, so it is unclear which is which. Use the "
            "training file's header, or keep only the features, in its order."
        )
    say("Columns are matched by position, since one of the files has no header.")
    return fitting[0]


def _is_plausible(places: dict[str, int], schema: Schema, sheet: Sheet, rows: pd.DataFrame) -> bool:
    """Tell whether the columns taken for numbers hold no text, and those for IDs could be IDs."""
    ids = (rows[places[name]] for name in schema.ids if name in places)
    numeric = (rows[places[name]] for name in schema.numeric)
    return all(sheet.holds_text(x) or numbers_rows(x, True) for x in ids) and not any(
        sheet.holds_text(x) or numbers_rows(x, False) for x in numeric
    )


def _by_name(
    schema: Schema, present: list[str], fill_absent: bool, say: Callable[[str], None]
) -> dict[str, int]:
    features = schema.numeric + schema.text
    found = zip(features, names.match(features, present), strict=True)
    places = {name: j for name, j in found if j is not None}
    if absent := [name for name in features if name not in places]:
        fillable = len(absent) <= len(places)
        if not (fillable and fill_absent):
            used = set(places.values())
            extra = [name for j, name in enumerate(present) if j not in used]
            raise ValueError(
                f"it has {len(places):,} of the model's {counted(len(features), 'feature')}. It "
                f"lacks {examples(absent)}{f', and has instead {examples(extra)}' * bool(extra)}. "
                + (
                    "--fill-absent treats them as missing."
                    if fillable
                    else "If each of its columns is a sample, give --genes-in-rows."
                )
            )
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
