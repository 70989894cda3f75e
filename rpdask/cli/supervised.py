"""The commands for data with labels: fit, predict and evaluate."""

import json
import time
from pathlib import Path
from typing import Any

import click

import rpdask
from rpdask._files import check_output
from rpdask.cli import options
from rpdask.cli.options import COUNT, FILE, Options, option, say, together


def _base(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    if given is None:
        return None
    from rpdask.ensemble.learners import BUILT_IN

    known = ["auto", *BUILT_IN]
    if given.lower() not in known:
        raise click.BadParameter(f"{given!r} is not one of {', '.join(known)}.")
    return given.lower()


_FILL_ABSENT = option(
    "--fill-absent", is_flag=True, default=None, help="Treat absent features as missing."
)
_ANY_SCALE = option(
    "--any-scale", is_flag=True, default=None, help="Accept values far from those of training."
)
_roles = together(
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
    options.DROP,
    options.COLUMNS,
    options.ENCODE,
    options.KEEP,
    option("--min-class-size", type=COUNT, metavar="N", help="Leave out smaller classes."),
)
_model = together(
    "model",
    option(
        "--base",
        metavar="NAME",
        callback=_base,
        help="The classifier of each projection, such as lda, qda, knn or logistic. The default, "
        "auto, tries many and blends them.",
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
@_roles
@_model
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
    seed: int | None,
    checkpoint: str | None,
    form: Options,
    cluster: Options,
) -> None:
    """Fit a model to a table, and save it.

    DATA is CSV or TSV (gzipped too), Excel, Parquet or ARFF.

    \b
    Examples:
      rpdask fit samples.csv --label diagnosis -o model.rpd
      rpdask fit genes.tsv --genes-in-rows --labels classes.csv -o model.rpd
      rpdask fit big.parquet --base knn --cluster slurm --jobs 8 -o model.rpd
    """
    check_output(output, [data, roles.get("labels_file"), checkpoint, cluster.get("kind")])
    from rpdask.jobs.fitting import fit_table

    table, _ = _read(data, roles, form, model, say)
    if checkpoint is None:  # A checkpoint keeps the seed that it drew, so that a rerun resumes.
        seed = options.seed_or_draw(seed)
    estimator = _estimator(model, table, seed, cluster).set_params(checkpoint=checkpoint)
    with options.opened(cluster):
        start = time.perf_counter()
        fitted = fit_table(estimator, table, say)
        seconds = time.perf_counter() - start
        rpdask.save(fitted.set_params(n_jobs=None, progress=None, checkpoint=None), output)
    if hasattr(fitted, "members_"):
        chosen = fitted.members_.query("n_blocks > 0").drop(columns="held_out_error")
        say("The members that the automatic ensemble chose, and their shares of the votes:")
        say(chosen.to_string(index=False, float_format="{:.2f}".format))
    say(f"Fitted in {seconds:.1f} s, and wrote {output}. For its error, run rpdask evaluate.")


@click.command()
@click.argument("model", type=FILE)
@click.argument("data", type=options.TABLE)
@click.option("-o", "--output", type=FILE, help="A .csv, .tsv or .parquet; else standard output.")
@together(
    "roles",
    options.ID,
    options.DROP,
    options.COLUMNS,
    _FILL_ABSENT,
    _ANY_SCALE,
)
@options.file_format
@click.option("--threads", type=COUNT, metavar="N")
@options.quiet
def predict(
    model: str, data: str, output: str | None, roles: Options, form: Options, threads: int | None
) -> None:
    """Predict the rows of a table, which may be larger than memory.

    Columns are matched by name. The output keeps the rows' IDs and order.

    \b
    Example:
      rpdask predict model.rpd new.csv -o predictions.csv
    """
    if output:
        check_output(output, [model, data])
    from rpdask.jobs.predicting import predict_file
    from rpdask.messages import counted
    from rpdask.tables.table import Format
    from rpdask.tables.writer import write_table

    fitted = rpdask.load(model)
    vars(fitted).update(n_jobs=threads, progress=options.wants_progress() and None)
    n_rows = write_table(predict_file(fitted, data, Format(**form), say, **roles), output)
    say(f"Predicted {counted(n_rows, 'row')}{f', and wrote {output}' if output else ''}.")


@click.command()
@click.argument("data", type=options.TABLE)
@_roles
@click.option(
    "--folds",
    type=click.IntRange(2, 10_000),
    metavar="N",
    help="The default is 5, or one for each group if they are fewer.",
)
@click.option("--repeats", type=click.IntRange(1, 1000), default=3, show_default=True, metavar="N")
@click.option("--test", type=options.TABLE, help="Score on this table, not by cross-validation.")
@together(
    "of_test",
    option("--test-labels", type=FILE, help="The sample sheet of --test, if it has its own."),
    _FILL_ABSENT,
    _ANY_SCALE,
)
@click.option("--report", type=FILE, help="Write an HTML page with plots.")
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@_model
@options.seed
@options.file_format
@options.cluster
@options.quiet
def evaluate(
    data: str,
    roles: Options,
    folds: int | None,
    repeats: int,
    test: str | None,
    of_test: Options,
    report: str | None,
    as_json: bool,
    model: Options,
    seed: int | None,
    form: Options,
    cluster: Options,
) -> None:
    """Estimate the error on new rows, by cross-validation or on a test file.

    \b
    Examples:
      rpdask evaluate samples.csv --label diagnosis --report report.html
      rpdask evaluate mice.csv --label class --groups animal --json
    """
    if of_test and not test:
        raise click.UsageError(f"--{next(iter(of_test)).replace('_', '-')} needs --test.")
    if report:
        sheets = [roles.get("labels_file"), of_test.get("test_labels")]
        check_output(report, [data, test, *sheets, cluster.get("kind")])
        if model.get("regress"):
            raise click.UsageError("--report is for classes, so it does not go with --regress.")
    from rpdask.evaluation import cross_validation as evaluation
    from rpdask.jobs import fitting, predicting
    from rpdask.tables.labels import with_amounts

    notes: list[str] = []
    table, small = _read(data, roles, form, model, notes.append)
    if n_missing := int(table.numbers.isna().to_numpy().sum()):
        notes.append(f"Missing cells, filled with each training set's medians: {n_missing:,}.")
    say("\n".join(notes))
    estimator = _estimator(model, table, options.seed_or_draw(seed), cluster)
    if test:
        reading = _reader_arguments(roles) | form
        if "test_labels" in of_test:
            reading["labels_file"] = of_test["test_labels"]
        held_out = predicting.read_like(test, table, reading, say, "fill_absent" in of_test)
        if model.get("regress"):
            held_out = with_amounts(held_out)
        else:
            held_out = fitting.without_classes(held_out, small, say)
    with options.opened(cluster):
        if test:
            with predicting.checking_scale(test, refuse="any_scale" not in of_test):
                result = evaluation.score_on(estimator, table, held_out, bool(report))
        else:
            result = evaluation.cross_validate(estimator, table, folds, repeats, bool(report))
    if as_json:
        scores = {name.lower().replace(" ", "_"): x._asdict() for name, x in result.scores.items()}
        about = {"method": result.method, "rows": len(table), "classes": result.classes}
        click.echo(json.dumps({**about, "seed": estimator.random_state, **scores}, indent=2))
    else:
        rows = evaluation.score_table(result.scores)
        width = max(len(row[0]) for row in rows)
        click.echo(f"Scored by {result.method}.")
        for name, estimate, interval, baseline in rows:
            click.echo(f"{name:{width}} {estimate:>10} {interval:>20} {baseline:>16}")
    if report:
        from rpdask.evaluation.report import write_report

        hidden = ("n_jobs", "progress", "checkpoint", "blocks_per_task", "random_state")
        shown = {
            k: v for k, v in estimator.get_params().items() if k not in hidden and v is not None
        }
        settings = {"model": type(estimator).__name__, "seed": estimator.random_state, **shown}
        write_report(report, Path(data).name, result, table, notes, settings)
        say(f"Wrote {report}.")


def _reader_arguments(roles: Options) -> Options:
    """Give those of the options that `read_table` takes."""
    return {name: value for name, value in roles.items() if name != "min_class_size"}


def _read(
    data: str, roles: Options, form: Options, model: Options, tell: Any
) -> tuple[Any, list[str]]:
    """Give the table, and the classes that were left out of it."""
    from rpdask.jobs import fitting
    from rpdask.tables.labels import with_amounts

    table = rpdask.read_table(data, **_reader_arguments(roles), **form)
    for note in table.notes:
        tell(note)
    if model.get("regress"):
        return with_amounts(table), []
    small = fitting.check_classes(table, roles.get("min_class_size", 1), tell)
    return fitting.without_classes(table, small, tell), small


def _estimator(model: Options, table: Any, seed: int | None, cluster: Options) -> Any:
    given = dict(model)
    if given.pop("regress", False):
        estimator, excuse = rpdask.RPEnsembleRegressor(), "does not go with --regress"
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
