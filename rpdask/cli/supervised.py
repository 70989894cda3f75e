"""The commands for data with labels: fit and predict, and what evaluate shares with fit."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import rpdask
from rpdask._files import check_output
from rpdask.cli import options
from rpdask.cli.options import COUNT, FILE, Options, option, say, together

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from rpdask.cells.reading import Cells
    from rpdask.tables.table import Table

_LINEAR = "linear"  # The base of the plain regressor.


def _base(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    if given is None:
        return None
    from rpdask.ensemble.learners import BUILT_IN

    known = ["auto", *BUILT_IN, _LINEAR]
    if given.lower() not in known:
        raise click.BadParameter(f"{given!r} is not one of {', '.join(known)}.")
    return given.lower()


FILL_ABSENT = option(
    "--fill-absent", is_flag=True, default=None, help="Treat absent features as missing."
)
ANY_SCALE = option(
    "--any-scale", is_flag=True, default=None, help="Accept values far from those of training."
)
_LAYER = option("--layer", metavar="NAME", help="Of h5ad or zarr: a layer, or 'raw', instead of X.")
_unassigned = click.option(
    "--unassigned",
    type=click.FloatRange(0, 1, max_open=True),
    metavar="RATE",
    help="Leave rows unassigned that are unlike every class, with this rate of false alarms.",
)
ROLES = together(
    "roles",
    option("--label", metavar="COLUMN", help="The classes: a name, a number from 1, or 'last'."),
    *options.LABELS_FILE,
    options.ID,
    option(
        "--groups",
        metavar="COLUMN",
        callback=options.none_as_false,
        help="Rows that share its value stay in one fold, and it is no feature; or 'none'.",
    ),
    option("--batch", metavar="COLUMN", help="The batch, site or study of each row: no feature."),
    option("--classes", multiple=True, metavar="A,B", help="Use only the rows of these classes."),
    options.DROP,
    options.COLUMNS,
    options.ENCODE,
    options.KEEP,
    _LAYER,
    option("--min-class-size", type=COUNT, metavar="N", help="Leave out smaller classes."),
)
MODEL = together(
    "model",
    option(
        "--base",
        metavar="NAME",
        callback=_base,
        help="The classifier of each projection, such as lda, qda, knn or logistic. The default, "
        "auto, tries many and blends them. With --regress, linear is the plain regressor.",
    ),
    option("--regress", is_flag=True, default=None, help="Predict a number, not a class."),
    option("--blocks", "n_blocks", type=COUNT, metavar="N", help="The number of voters, B1."),
    option("--block-size", type=COUNT, metavar="N", help="Projections that each tries, B2."),
    option("--components", "n_components", type=COUNT, metavar="N", help="Their dimension, d."),
    option("--projection", type=click.Choice(["gaussian", "haar", "axis", "sparse"])),
    option("--rounds", "n_rounds", type=COUNT, metavar="N", help="Redraw the axes that win."),
    option("--error-estimate", type=click.Choice(["training", "loo"])),
    option(
        "--normalize",
        type=click.Choice(["auto", "none", "log_cpm", "clr", "center"]),
        help="What is done to each row first. The default, auto, takes log_cpm of raw counts.",
    ),
    option("--standardize", is_flag=True, default=None, help="Give features unit variance."),
    option("--prior", "priors", multiple=True, metavar="CLASS=P", help="Each class's; or 'equal'."),
    option("--cost", "costs", multiple=True, metavar="CLASS=C", help="Of missing that class."),
)


@click.command()
@click.argument("data", type=options.TABLE)
@click.option("-o", "--output", type=FILE, required=True, help="The model file to write.")
@ROLES
@MODEL
@click.option(
    "--panel", "panels", type=COUNT, metavar="N", help="Save a model that needs only N features."
)
@click.option("--features", type=FILE, help="Also write the table of features: a .csv or .tsv.")
@_unassigned
@options.seed
@click.option("--checkpoint", type=FILE, help="Record progress here, and resume from it.")
@options.file_format
@options.cluster
@options.quiet
def fit(
    data: str,
    output: str,
    roles: Options,
    model: Options,
    panels: int | None,
    features: str | None,
    unassigned: float | None,
    seed: int | None,
    checkpoint: str | None,
    form: Options,
    cluster: Options,
) -> None:
    """Fit a model to a table, and save it.

    DATA is CSV or TSV (gzipped too), Excel, Parquet or ARFF; or h5ad, zarr or a 10x folder.

    \b
    Examples:
      rpdask fit samples.csv --label diagnosis -o model.rpd
      rpdask fit genes.tsv --genes-in-rows --labels classes.csv -o model.rpd
      rpdask fit cells.h5ad --label cell_type --unassigned 0.05 -o model.rpd
      rpdask fit big.parquet --base knn --cluster slurm --jobs 8 -o model.rpd
    """
    inputs = [data, roles.get("labels_file"), checkpoint, cluster.get("kind")]
    check_output(output, inputs)
    if features:
        check_output(features, [*inputs, output])
    from rpdask.cells.formats import cell_format
    from rpdask.cells.reading import Cells
    from rpdask.jobs.fitting import fit_table
    from rpdask.jobs.large_files import sample_for_study

    table, _ = read_labelled(data, roles, form, model, say, _scratch_folder(output, cluster))
    if unassigned is not None:
        model["unassigned"] = unassigned
    elif cell_format(data) and not model.get("regress"):
        model["unassigned"] = 0.0  # New cells are often of new types, so predict can always tell.
    if checkpoint is None:  # A checkpoint keeps the seed that it drew, so that a rerun resumes.
        seed = options.seed_or_draw(seed)
    estimator = build_estimator(model, table, seed, cluster).set_params(checkpoint=checkpoint)
    with options.opened(cluster):
        start = time.perf_counter()
        studied = table
        if isinstance(table, Cells) and (panels or features):
            studied = sample_for_study(table, say)
        if panels is None:
            fitted = fit_table(estimator, table, say)
        else:
            fitted = _fit_panel(estimator, studied, panels)
        seconds = time.perf_counter() - start
        rpdask.save(fitted.set_params(n_jobs=None, progress=None, checkpoint=None), output)
        if features:
            _write_features(estimator, studied, panels, features)
    if hasattr(fitted, "members_"):
        chosen = fitted.members_.query("n_blocks > 0").drop(columns="held_out_error")
        say("The members that the automatic ensemble chose, and their shares of the votes:")
        say(chosen.to_string(index=False, float_format="{:.2f}".format))
    say(f"Fitted in {seconds:.1f} s, and wrote {output}. For its error, run rpdask evaluate.")


def _fit_panel(estimator: "BaseEstimator", table: "Table | Cells", size: int) -> "BaseEstimator":
    from rpdask.jobs.fitting import describe_model
    from rpdask.messages import counted, examples

    panel = rpdask.fit_panel(estimator, table, n_features=size)
    say(f"The model needs only {counted(size, 'feature')}: {examples(panel.features, 50)}.")
    describe_model(panel.model, say)
    if panel.references:
        say(
            "That is done over the panel alone, so new rows need only its raw values. Its steady "
            f"references are {examples(panel.references, 50)}."
        )
    return panel.model


def _write_features(
    estimator: "BaseEstimator", table: "Table | Cells", panel_size: int | None, path: str
) -> None:
    """One fit cannot tell how stable a ranking is, so this takes one repeat of folds."""
    from rpdask.cells.reading import Cells, table_of
    from rpdask.tables.writer import write_table

    rows: Table | Cells = replace(table_of(table), batches=None)
    if isinstance(table, Cells):
        rows = replace(table, table=table_of(rows))
    result = rpdask.evaluate(estimator, rows, n_repeats=1, panels=panel_size or ())
    write_table([result.features], path)
    say(f"Wrote {path}, from {result.findings.splits.describe()}.")
    if not result.beats_chance:
        say("The model does not beat chance, so that ranking is meaningless.")


@click.command()
@click.argument("model", type=FILE)
@click.argument("data", type=options.TABLE)
@click.option("-o", "--output", type=FILE, help="A .csv, .tsv or .parquet; else standard output.")
@together(
    "roles",
    options.ID,
    options.DROP,
    options.COLUMNS,
    FILL_ABSENT,
    ANY_SCALE,
    _LAYER,
)
@_unassigned
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="The share of rows that a regressor's intervals cover. The default is 0.9.",
)
@options.file_format
@options.cluster
@options.quiet
def predict(
    model: str,
    data: str,
    output: str | None,
    roles: Options,
    unassigned: float | None,
    level: float | None,
    form: Options,
    cluster: Options,
) -> None:
    """Predict the rows of a table or of a file of cells, which may be larger than memory.

    Columns are matched by name. The output keeps the rows' IDs and order.

    \b
    Examples:
      rpdask predict model.rpd new.csv -o predictions.csv
      rpdask predict model.rpd atlas.h5ad --cluster slurm --jobs 8 -o predictions.parquet
    """
    if output:
        check_output(output, [model, data, cluster.get("kind")])
    from rpdask.jobs.file_to_file import predict_to_file
    from rpdask.messages import counted

    fitted = rpdask.load(model)
    vars(fitted).update(options.execution(cluster), progress=options.wants_progress() and None)
    if unassigned is not None:
        if not hasattr(fitted, "novelty_"):
            raise click.UsageError(f"{model} cannot tell unusual rows. Fit it with --unassigned.")
        fitted.unassigned = unassigned
    if level is not None:
        if not hasattr(fitted, "predict_interval"):
            raise click.UsageError(f"{model} has no intervals. They need --regress --base auto.")
        fitted.level = level
    with options.opened(cluster):
        n_rows = predict_to_file(
            fitted, data, output, roles, form, _scratch_folder(output, cluster), say
        )
    say(f"Predicted {counted(n_rows, 'row')}{f', and wrote {output}' if output else ''}.")


def _scratch_folder(output: str | None, cluster: Options) -> Path | None:
    """Choose a folder for temporary files that has room, and that any workers can see."""
    if output and (Path(output).is_file() or not Path(output).exists()):
        return Path(output).parent
    return Path() if "kind" in cluster else None


def read_labelled(
    data: str, roles: Options, form: Options, model: Options, tell: Any, scratch: Path | None = None
) -> tuple[Any, list[str]]:
    """Return the table or the cells, and the classes that were left out of it."""
    from rpdask.jobs import fitting
    from rpdask.jobs.large_files import open_for_fit
    from rpdask.tables.labels import with_amounts

    reading = {name: value for name, value in roles.items() if name != "min_class_size"} | form
    cells = open_for_fit(data, reading, scratch)
    table = rpdask.read_table(data, **reading) if cells is None else cells.table
    for note in table.notes:
        tell(note)
    if model.get("regress"):
        table, small = with_amounts(table), []
    else:
        small = fitting.check_classes(table, roles.get("min_class_size", 1), tell)
        table = fitting.without_classes(table, small, tell)
    return table if cells is None else replace(cells, table=table), small


def _regressor(base: str | None, given: set[str]) -> tuple[Any, str]:
    """Choose a regressor, and say why it would refuse an option."""
    if base not in (None, "auto", _LINEAR):
        raise click.UsageError(f"With --regress, --base is auto or {_LINEAR}, not {base}.")
    automatic = rpdask.AutoRPEnsembleRegressor()
    plain = rpdask.RPEnsembleRegressor()
    only_plain = set(plain.get_params()) - set(automatic.get_params())
    if base == _LINEAR or (base is None and given & only_plain):
        return plain, f"does not go with --regress --base {_LINEAR}"
    return automatic, "does not go with --regress" + (" --base auto" if base else "")


def build_estimator(model: Options, table: Any, seed: int | None, cluster: Options) -> Any:
    """Build the estimator that the options ask for."""
    given = dict(model)
    if given.pop("regress", False):
        estimator, excuse = _regressor(given.pop("base", None), set(given))
    elif given.get("base") == _LINEAR:
        raise click.UsageError(f"--base {_LINEAR} needs --regress.")
    elif given.get("base", "auto") == "auto":
        estimator, excuse = rpdask.AutoRPEnsembleClassifier(), "needs a --base, such as lda"
        given.pop("base", None)
    else:
        estimator, excuse = rpdask.RPEnsembleClassifier(), "needs the default, --base auto"
    for parameter in click.get_current_context().command.params:
        if parameter.name in given and parameter.name not in estimator.get_params():
            raise click.UsageError(f"{parameter.opts[0]} {excuse}.")
    if given.get("normalize") == "none":
        given["normalize"] = None
    if "priors" in given:
        equal = given["priors"] == ("equal",)
        given["priors"] = "equal" if equal else options.pairs(given["priors"], "--prior")
    if "costs" in given:
        given["costs"] = dict.fromkeys(table.labels, 1) | options.pairs(given["costs"], "--cost")
    where = options.execution(cluster)
    return estimator.set_params(**given, **where, random_state=seed)
