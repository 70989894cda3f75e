"""Open the files whose rows stay on disk."""

from dataclasses import fields, replace
from typing import Any

from rpdask._files import PathLike
from rpdask.cells.formats import cell_format
from rpdask.cells.genes import match_features
from rpdask.cells.parquet_folders import open_large_folder, read_large_folder
from rpdask.cells.reading import Cells, read_cells
from rpdask.jobs.fitting import Say
from rpdask.messages import Option, OptionError
from rpdask.tables.formats.opening import naming_file
from rpdask.tables.roles import Request
from rpdask.tables.sample_sheet import SampleSheet
from rpdask.tables.table import Format

Options = dict[str, Any]

MAX_STUDIED_CELLS = 2**26  # Stored ones, which is about 60,000 single cells.
_SHEET_OPTIONS = ("labels_file", "labels_sheet", "labels_id")
_CELL_OPTIONS = ("label", "groups", "layer", "batch", "classes", *_SHEET_OPTIONS)


def open_for_fit(path: PathLike, options: Options, scratch: PathLike | None) -> Cells | None:
    """Open a file of cells or a large folder of Parquet. Return None for any other table.

    `options` are those of `read_table` and `layer`.
    """
    if cell_format(path) is not None:
        refuse_other_options(path, options, _CELL_OPTIONS)
        return read_cells(path, **options, scratch=scratch, labelled=True)
    refuse_layer(path, options)
    form = Format(**{x.name: options[x.name] for x in fields(Format) if x.name in options})
    with naming_file(path):
        grid = open_large_folder(path, form)
    if grid is None:
        return None
    roles = {x.name: options[x.name] for x in fields(Request) if x.name in options}
    request = Request(**roles, has_sheet="labels_file" in options)
    sheet = None
    if request.has_sheet:
        groups = request.groups if isinstance(request.groups, str) else None
        file, worksheet, key = map(options.get, _SHEET_OPTIONS)
        sheet = SampleSheet(str(file), worksheet, key, request.label, groups)
    return read_large_folder(path, grid, request, sheet, options.get("classes", ()))


def sample_for_study(cells: Cells, say: Say) -> Cells:
    """Keep as many cells as a study can hold in memory, and fit many times over."""
    n_cells = max(len(cells) * MAX_STUDIED_CELLS // max(cells.X.n_stored, 1), 1)
    if n_cells >= len(cells):
        return cells
    sample = cells.sample(n_cells)
    say(
        f"Using a sample of {len(sample):,} of the {len(cells):,} rows, which keeps the rare "
        "classes. A fit to all of them should do at least as well."
    )
    return sample


def read_cells_like(
    path: PathLike, train: Cells, options: Options, fill_absent: bool, say: Say
) -> Cells:
    """Open labelled test cells, with the genes of the training cells."""
    unused = ("classes", "batch", "min_class_size")
    test = open_for_fit(path, {k: v for k, v in options.items() if k not in unused}, None)
    if test is None:
        raise OptionError(
            "{test} must be of the training data's kind, and {path} is a table.", path=path
        )
    for note in test.notes:
        say(note)
    with naming_file(path):
        return replace(
            test, matrix=match_features(test.matrix, train.preparation(), fill_absent, say)
        )


def refuse_layer(path: PathLike, options: Options) -> None:
    """Refuse a layer for a table."""
    if "layer" in options:
        raise OptionError("{layer} is for h5ad and zarr, and {path} is a table.", path=path)


def refuse_other_options(path: PathLike, options: Options, allowed: tuple[str, ...]) -> None:
    """Refuse the options for tables, for a file of cells."""
    if others := [name for name in options if name not in allowed]:
        raise OptionError(
            "{option} is for tables, and {path} holds cells.", option=Option(others[0]), path=path
        )
