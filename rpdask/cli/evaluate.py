"""The command that estimates a model's error, and writes a study of it."""

import shlex
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

import rpdask
from rpdask._files import check_output
from rpdask.cli import options, supervised
from rpdask.cli.options import COUNT, FILE, Options, option, say, together
from rpdask.cli.spelling import spell_for

if TYPE_CHECKING:
    from rpdask.cells.reading import Cells
    from rpdask.jobs.fitting import Say
    from rpdask.tables.table import Table

_CHECKPOINT = "permutations.jsonl"


class _Recorded(click.Command):
    """A command that remembers its words, for the report's methods."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        context.meta["words"] = list(args)
        return super().parse_args(context, args)


def _sizes(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> object:
    return tuple(COUNT(x, parameter, context) for text in given for x in text.split(","))


_study = together(
    "study",
    option(
        "--folds",
        "n_folds",
        type=click.IntRange(2, 10_000),
        metavar="N",
        help="The default is 5, or one for each group if they are fewer.",
    ),
    option(
        "--repeats",
        "n_repeats",
        type=click.IntRange(1, 1000),
        metavar="N",
        help="The default is 3.",
    ),
    option("--positive", metavar="CLASS", help="The class that sensitivity is about."),
    option("--sensitivity", type=float, metavar="SHARE", help="Find a threshold for it, as 0.9."),
    option(
        "--panel",
        "panels",
        multiple=True,
        callback=_sizes,
        metavar="N,N",
        help="Also score models that need only so many features.",
    ),
    option("--compare", is_flag=True, help="Also fit an elastic net, a forest and a linear SVM."),
    option(
        "--permutations",
        "n_permutations",
        type=click.IntRange(min=0),
        metavar="N",
        help="Shuffle the labels so often, for a p-value.",
    ),
    option("--refit-all", is_flag=True, help="Shuffles refit all members, not only the ridges."),
    option("--checkpoint", type=FILE, help="Record the shuffles here; by default in the folder."),
)


@click.command(cls=_Recorded)
@click.argument("data", type=options.TABLE)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False),
    help="A folder for the report, the scores, the tables and the figures.",
)
@supervised.ROLES
@_study
@click.option("--test", type=options.TABLE, help="Score on this table, not by cross-validation.")
@together(
    "of_test",
    option("--test-labels", type=FILE, help="The sample sheet of --test, if it has its own."),
    supervised.FILL_ABSENT,
    supervised.ANY_SCALE,
)
@click.option("--report", type=FILE, help="Write the HTML report to this file.")
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@supervised.MODEL
@options.seed
@options.file_format
@options.cluster
@options.quiet
def evaluate(
    data: str,
    output: str | None,
    roles: Options,
    study: Options,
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

    If a run with permutations is interrupted, the same command resumes it.

    \b
    Examples:
      rpdask evaluate samples.csv --label diagnosis -o study/
      rpdask evaluate samples.csv --label diagnosis --classes ill,well \\
          --compare --panel 5,10,20 --permutations 999 -o study/
      rpdask evaluate mice.csv --label class --groups animal --json
    """
    if of_test and not test:
        raise click.UsageError(f"--{next(iter(of_test)).replace('_', '-')} needs --test.")
    inputs = [data, test, roles.get("labels_file"), of_test.get("test_labels"), cluster.get("kind")]
    if report:
        check_output(report, [*inputs, study.get("checkpoint")])
    from rpdask.cells.reading import Cells
    from rpdask.evaluation.result import prepare_folder
    from rpdask.evaluation.splitting import check_can_fill
    from rpdask.evaluation.summary import Origin
    from rpdask.jobs.fitting import describe_normalization
    from rpdask.jobs.large_files import sample_for_study
    from rpdask.jobs.predicting import checking_scale

    notes: list[str] = []

    def tell(note: str) -> None:
        notes.append(note)
        say(note)

    table, left_out = supervised.read_labelled(data, roles, form, model, tell)
    if isinstance(table, Cells):
        table = sample_for_study(table, tell)
    elif n_missing := int(table.numbers.isna().to_numpy().sum()):
        tell(f"Missing cells, filled with each training set's medians: {n_missing:,}.")
    if "n_folds" in study and table.groups is not None and not test:  # Only a default may shrink.
        check_can_fill(study["n_folds"], table.groups.nunique(), "group")
    if test:
        study["test"] = _read_test(test, table, roles | form, of_test, left_out, tell)
    if output:
        prepare_folder(output, [*inputs, study.get("checkpoint")])
        study.setdefault("checkpoint", Path(output, _CHECKPOINT))
    checkpoint = study.get("checkpoint") if study.get("n_permutations") else None
    if checkpoint is None:  # A checkpoint keeps the seed that it drew, so that a rerun resumes.
        seed = options.seed_or_draw(seed)
    else:
        check_output(checkpoint, inputs)
    estimator = supervised.build_estimator(model, table, seed, cluster)
    scale_check = checking_scale(test, "any_scale" not in of_test) if test else nullcontext()
    with options.opened(cluster), scale_check:
        result = rpdask.evaluate(estimator, table, **study)
    if seed is None:
        options.announce_seed(result.seed)

    if hasattr(estimator, "normalize"):
        tell(describe_normalization(estimator.normalize, result.findings.normalization.kind))
    context = click.get_current_context()
    command = _command(context.meta["words"], result.seed)
    result.origin = Origin(Path(data).name, notes, command, partial(spell_for, context.command))
    click.echo(result.to_json() if as_json else str(result))
    if output:
        result.write(output)
        say(f"Wrote the study in {output}. Start with {Path(output, 'report.html')}.")
    if report:
        result.write_report(report)
        say(f"Wrote {report}.")


def _read_test(
    path: str,
    train: "Table | Cells",
    given: Options,
    of_test: Options,
    small: list[str],
    tell: "Say",
) -> "Table | Cells":
    from rpdask.cells.reading import Cells, table_of
    from rpdask.evaluation.samples import with_columns_of
    from rpdask.jobs import fitting, large_files, predicting
    from rpdask.tables.labels import keep_classes

    if "test_labels" in of_test:
        given = given | {"labels_file": of_test["test_labels"]}
    fill_absent = "fill_absent" in of_test
    rows: Table | Cells
    if isinstance(train, Cells):
        rows = large_files.read_cells_like(path, train, given, fill_absent, tell)
    else:
        rows = predicting.read_like(path, train, given, tell, fill_absent)
    test = table_of(rows)
    if "classes" in given:
        test = keep_classes(test, given["classes"], require_all=False)
    test = fitting.without_classes(test, small, tell)
    if isinstance(rows, Cells):
        return large_files.sample_for_study(replace(rows, table=test), tell)
    return with_columns_of(test, table_of(train))


def _command(words: list[str], seed: int) -> str:
    """Write the command with its seed, and without a cluster's options, which may be private."""
    shown = []
    remaining = iter(words)
    for word in remaining:
        if word == "--cluster-option":
            next(remaining)
        elif not word.startswith("--cluster-option="):
            shown.append(word)
    if not any(word.partition("=")[0] == "--seed" for word in shown):
        shown = ["--seed", str(seed), *shown] if "--" in shown else [*shown, "--seed", str(seed)]
    return shlex.join(["rpdask", "evaluate", *shown])
