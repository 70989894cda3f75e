"""Options that several commands share. Each set reaches a command as one dictionary."""

import secrets
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any

import click

import rpdask

Options = dict[str, Any]
FILE = click.Path(dir_okay=False)
TABLE = click.Path()  # It may be a folder of Parquet files.
COUNT = click.IntRange(min=1)
_COMPILING = "Compiling for this machine. That takes up to half a minute, and only once."
_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


def option(*names: str, **settings: Any) -> click.Option:
    """Declare an option for `together`."""
    return click.Option(names, **settings)


def together(name: str, *options: click.Option) -> Callable[[Any], Any]:
    """Add options to a command, which gets those that were given in the argument `name`."""

    def decorate(command: Any) -> Any:
        @wraps(command)
        def gathered(**given: Any) -> Any:
            values = {str(each.name): given.pop(str(each.name)) for each in options}
            return command(
                **given, **{name: {k: v for k, v in values.items() if v not in (None, ())}}
            )

        earlier = getattr(command, "__click_params__", [])
        gathered.__click_params__ = [*earlier, *reversed(options)]  # type: ignore[attr-defined]
        return gathered

    return decorate


def say(message: str) -> None:
    """Tell the user, unless they asked for quiet."""
    if not click.get_current_context().meta.get("quiet"):
        click.echo(message, err=True)


def wants_progress() -> bool:
    """Tell whether to show progress."""
    return not click.get_current_context().meta.get("quiet")


quiet = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, value: context.meta.update(quiet=value),
    help="Print only results, warnings and errors.",
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="Makes the result repeatable."
)


def seed_or_draw(given: int | None) -> int:
    """Return the seed, or draw one and say which."""
    if given is None:
        given = secrets.randbelow(10**6)
        announce_seed(given)
    return given


def announce_seed(drawn: int) -> None:
    """Say which seed was drawn."""
    click.echo(f"Seed: {drawn}. Give --seed {drawn} to repeat this run.", err=True)


def none_as_false(_: click.Context, __: click.Parameter, given: str | None) -> str | bool | None:
    """Read 'none', for an option that names a column, as False."""
    return False if given == "none" else given


def _separator(_: Any, __: Any, given: str | None) -> str | None:
    separator = _SEPARATORS.get(given or "", given)
    if separator is not None and len(separator) != 1:
        raise click.BadParameter(f"give one character, or one of {list(_SEPARATORS)}.")
    return separator


def _encoding(_: Any, __: Any, given: str | None) -> str | None:
    try:
        "".encode(given or "utf-8")
    except LookupError as error:
        raise click.BadParameter(str(error)) from None
    return given


file_format = together(
    "form",
    option(
        "--genes-in-rows/--samples-in-rows", default=None, help="Whether each column is a sample."
    ),
    option("--missing", multiple=True, metavar="WORD", help="It means missing; may be repeated."),
    option("--sheet", metavar="NAME", help="The worksheet of a workbook."),
    option("--separator", callback=_separator, metavar="CHAR", help="Such as ';' or tab."),
    option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    option("--encoding", callback=_encoding, metavar="NAME", help="Such as cp1250."),
    option("--header/--no-header", default=None, help="Whether the columns have names."),
    option("--skip-rows", type=click.IntRange(min=0), metavar="N", help="Lines above the table."),
)

ID = option(
    "--id",
    "id_column",
    metavar="COLUMN",
    callback=none_as_false,
    help="The column that identifies rows, or 'none'.",
)
LABELS_FILE = (
    option("--labels", "labels_file", type=FILE, help="A second file with sample IDs and labels."),
    option("--labels-sheet", metavar="NAME", help="The worksheet of that file."),
    option("--labels-id", metavar="COLUMN", help="The column of that file to join on."),
)
DROP = option("--drop", multiple=True, metavar="COLUMN", help="Leave out: a name, a,b or 'qc_*'.")
COLUMNS = option(
    "--columns", multiple=True, metavar="PATTERN", help="Use only these, such as 'LFQ *'."
)
KEEP = option("--keep", multiple=True, metavar="COLUMN", help="Use as numbers, even if like an ID.")
ENCODE = option("--encode", multiple=True, metavar="COLUMN", help="Use as levels, not numbers.")

cluster = together(
    "cluster",
    option(
        "--cluster",
        "kind",
        metavar="KIND",
        help="local, ssh, slurm, a .toml config, an address, or a .json scheduler file.",
    ),
    option("--workers", "--jobs", type=COUNT, metavar="N", help="Processes, or SLURM jobs."),
    option(
        "--threads", type=COUNT, metavar="N", help="For each worker, or with no cluster in all."
    ),
    option("--hosts", metavar="A,B", help="The machines of an SSH cluster."),
    option(
        "--cluster-option",
        "more",
        multiple=True,
        metavar="KEY=VALUE",
        help="Any option of open_cluster, such as queue=short.",
    ),
)


def pairs(given: tuple[str, ...], name: str) -> dict[str, str]:
    """Split each KEY=VALUE of a repeated option."""
    if faulty := [pair for pair in given if "=" not in pair]:
        raise click.BadParameter(f"{faulty[0]!r} lacks an '='.", param_hint=name)
    split = str.partition if name == "--cluster-option" else str.rpartition
    return {key: value for key, _, value in (split(pair, "=") for pair in given)}


def cluster_options(given: Options) -> Options:
    """Return the arguments for `open_cluster`."""
    options = {name: value for name, value in given.items() if name != "more"}
    for key, text in pairs(given.get("more", ()), "--cluster-option").items():
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        options[key.replace("-", "_")] = value
    return options


@contextmanager
def opened(given: Options) -> Iterator[None]:
    """Get ready to compute: open any cluster that the options ask for, and explain a first wait."""
    from rpdask.kernels.compiler.jit import on_first_compile

    with ExitStack() as stack:
        if wants_progress():
            stack.enter_context(on_first_compile(partial(click.echo, _COMPILING, err=True)))
        if "kind" in given:
            client = stack.enter_context(rpdask.open_cluster(**cluster_options(given)))
            say(f"The cluster is up, with {len(client.nthreads())} of its workers.")
        yield


def execution(given: Options) -> Options:
    """Return the estimator's arguments for where to run."""
    if "kind" not in given and set(given) - {"threads"}:
        raise click.UsageError("--workers, --hosts and --cluster-option need --cluster.")
    return {
        "n_jobs": None if "kind" in given else given.get("threads"),
        "progress": wants_progress(),
    }
