"""Read a study, and report any mistake in it, with its key, before anything runs."""

import difflib
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rpdask._files import PathLike
from rpdask._validation import check_choice, check_count
from rpdask.studies.ingredients import Data, Method, file_data, method, model_data
from rpdask.studies.tables import SCORES

MAX_RUNS = 1_000_000
_SIZES = {"n_train": None, "n_test": 1000, "repeats": 100}
_MODEL_KEYS = ("model", "n_features", "prior")
_FILE_KEYS = (
    "file",
    "label",
    "labels_file",
    "labels_sheet",
    "labels_id",
    "id_column",
    "groups",
    "classes",
    "drop",
    "encode",
    "keep",
    "columns",
    "missing",
    "genes_in_rows",
    "sheet",
    "fill",
    "stratify",
)


@dataclass(frozen=True)
class Cell:
    """One data set at one training size, on whose splits every method runs."""

    data: Data
    n_train: int
    n_test: int
    repeats: int


@dataclass(frozen=True)
class Study:
    """A checked study."""

    cells: list[Cell]
    methods: list[Method]
    seed: int
    inputs: list[Path]
    score: str  # The one that its tables show.


def read_study(
    source: PathLike | Mapping[str, Any], data_folder: PathLike | None = None, **overrides: Any
) -> Study:
    """Read a TOML file or a dictionary. `overrides` replace every `repeats` or `n_train`."""
    if isinstance(source, Mapping):
        return _check(dict(source), Path(data_folder or "."), overrides, [])
    with _under(str(source)):
        given = tomllib.loads(Path(source).read_text("utf-8-sig"))
        return _check(given, Path(data_folder or Path(source).parent), overrides, [Path(source)])


@contextmanager
def _under(key: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{key}: {error}") from None


def _only(given: Mapping[str, Any], *known: str) -> None:
    for key in given:
        if key not in known:
            near = difflib.get_close_matches(key, known, 1)
            advice = f"Did you mean {near[0]!r}?" if near else f"There are {list(known)}."
            raise ValueError(f"there is no key {key!r}. {advice}")


def _entries(
    given: Mapping[str, Any], key: str, build: Callable[[dict[str, Any]], Any]
) -> list[Any]:
    entries = given.get(key)
    if not (isinstance(entries, list) and entries and all(isinstance(x, Mapping) for x in entries)):
        raise ValueError(f"{key}: a study needs at least one [[{key}]] table.")
    built = []
    for i, entry in enumerate(entries, 1):
        name = f" ({entry['name']})" if "name" in entry else ""
        with _under(f"{key}[{i}]{name}"):
            built.append(build(dict(entry)))
    return built


def _cells(data: Data, n_train: Any, n_test: Any, repeats: Any) -> list[Cell]:
    given = n_train if isinstance(n_train, list | tuple) and n_train else [n_train]
    sizes = dict.fromkeys(check_count("n_train", n, data.most_rows - 1) for n in given)
    n_test, repeats = check_count("n_test", n_test), check_count("repeats", repeats, MAX_RUNS)
    return [Cell(data, n, min(n_test, data.most_rows - n), repeats) for n in sizes]


def _check(
    given: dict[str, Any], folder: Path, overrides: dict[str, Any], inputs: list[Path]
) -> Study:
    _only(given, "seed", "score", "stratify", "data", "methods", *_SIZES)
    seed = given.get("seed", 0)
    if not isinstance(seed, int):
        raise ValueError(f"seed must be a whole number, not {seed!r}.")

    score = check_choice("score", given.get("score", "error"), list(SCORES))

    def cells_of(entry: dict[str, Any]) -> list[Cell]:
        _only(
            entry, "name", *_SIZES, *(_MODEL_KEYS if "model" in entry else (*_FILE_KEYS, "model"))
        )
        sizes: dict[str, Any] = {
            key: entry.pop(key, given.get(key, default)) for key, default in _SIZES.items()
        }
        sizes |= {key: value for key, value in overrides.items() if value}
        for key in set(entry) & {"file", "labels_file"}:
            entry[key] = folder / Path(entry[key]).expanduser()
            inputs.append(entry[key])
            if not entry[key].exists():
                raise ValueError(
                    f"{key}: there is no {entry[key]}. Correct it, or give a data folder."
                )
        if "model" not in entry and "file" not in entry:
            raise ValueError("it needs a model (1 to 4) or a file.")
        if "file" in entry and "model" not in entry:
            entry.setdefault("stratify", given.get("stratify", False))
        data = model_data(**entry) if "model" in entry else file_data(**entry)
        for each in methods:
            with _under(f"method {each.name!r}"):
                each.check_against(data)
        return _cells(data, **sizes)

    methods = _entries(given, "methods", lambda entry: method(**entry))
    cells = [cell for some in _entries(given, "data", cells_of) for cell in some]
    for key, names in (
        ("methods", [x.name for x in methods]),
        ("data", [(x.data.name, x.n_train) for x in cells]),
    ):
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{key}: {twice[0]!r} stands twice. Give each a name of its own.")
    if (n_runs := len(methods) * sum(cell.repeats for cell in cells)) > MAX_RUNS:
        raise ValueError(f"repeats: the study has {n_runs:,} runs, and the limit is {MAX_RUNS:,}.")
    return Study(cells, methods, seed, inputs, score)
