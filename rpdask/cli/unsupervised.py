"""The commands for data without labels: mixture and segment."""

from pathlib import Path

import click

import rpdask
from rpdask._files import check_output
from rpdask.cli import options
from rpdask.cli.options import COUNT, FILE, Options, option, say, together

_COVARIANCE = option("--covariance", type=click.Choice(["diag", "tied", "full"]))
_SEARCH = option("--search", type=click.Choice(["restarts", "cuckoo"]))
_WIDE = 200  # Features beyond which, if rows are fewer, one mixture is the wrong tool.


@click.command()
@click.argument("data", type=options.TABLE)
@click.option("-o", "--output", type=FILE, help="Write each row's cluster to this table.")
@click.option(
    "-k", "--clusters", type=COUNT, metavar="N", help="Chosen from the data if not given."
)
@click.option("--ensemble", is_flag=True, help="For wide data: a consensus of random projections.")
@together(
    "model",
    _COVARIANCE,
    _SEARCH,
    option("--criterion", type=click.Choice(["cv", "bic"])),
    option(
        "--normalize",
        type=click.Choice(["auto", "none", "log_cpm", "clr", "center"]),
        help="With --ensemble: what is done to each row first.",
    ),
    option(
        "--standardize",
        is_flag=True,
        default=None,
        help="With --ensemble: give each feature unit variance.",
    ),
)
@click.option(
    "--report",
    type=FILE,
    help="Write an HTML page with the consensus, each row's confidence and the markers. "
    "It implies --ensemble.",
)
@click.option("--save", type=FILE, help="Write the model, for rpdask predict.")
@together(
    "roles",
    option("--label", metavar="COLUMN", help="Known classes: not used, but compared at the end."),
    *options.LABELS_FILE,
    options.ID,
    options.DROP,
    options.COLUMNS,
    options.ENCODE,
    options.KEEP,
)
@options.seed
@options.file_format
@options.cluster
@options.quiet
def mixture(
    data: str,
    output: str | None,
    clusters: int | None,
    ensemble: bool,
    model: Options,
    report: str | None,
    save: str | None,
    roles: Options,
    seed: int | None,
    form: Options,
    cluster: Options,
) -> None:
    """Cluster the rows of a table, and describe the clusters.

    Columns of text are taken as levels. Missing cells are left out of the likelihood.

    \b
    Examples:
      rpdask mixture vote.arff --label Class -o clusters.csv
      rpdask mixture genes.tsv --genes-in-rows --ensemble -k 3 -o clusters.csv
      rpdask mixture genes.tsv --genes-in-rows --report subtypes.html
    """
    outputs = [path for path in (output, save, report) if path]
    for i, path in enumerate(outputs):
        check_output(path, [data, roles.get("labels_file"), *outputs[:i]])
    ensemble = ensemble or report is not None
    if ensemble and {"search", "criterion"} & set(model):
        raise click.UsageError("--ensemble and --report take neither --search nor --criterion.")
    if not ensemble and {"normalize", "standardize"} & set(model):
        raise click.UsageError("--normalize and --standardize need --ensemble.")
    if model.get("normalize") == "none":
        model["normalize"] = None
    from rpdask.jobs import clustering
    from rpdask.jobs.predicting import prediction_columns
    from rpdask.tables.writer import beside_ids, write_table

    table = rpdask.read_table(data, labelled=False, all_text=not ensemble, **roles, **form)
    say("\n".join(table.notes))
    if not ensemble and table.numbers.shape[1] > max(len(table), _WIDE):
        say("With so many more features than rows, --ensemble usually does better.")
    where, seed = options.execution(cluster), options.seed_or_draw(seed)
    estimator = (
        rpdask.RPEnsembleClustering(clusters, **model, **where, random_state=seed)
        if ensemble
        else rpdask.MixtureModel(clusters, **model, **where, random_state=seed)
    )
    with options.opened(cluster):
        fitted, X = clustering.fit_clusters(estimator, table, say)
    results = prediction_columns(fitted, X)
    if save:
        rpdask.save(fitted.set_params(n_jobs=None, progress=None), save)
    if output:
        write_table([beside_ids(table.ids, results)], output)
    click.echo(clustering.describe(fitted, X, results["cluster"], table.labels))
    if report:
        from rpdask.evaluation.cluster_report import write_cluster_report

        write_cluster_report(report, Path(data).name, fitted, X, table)
        say(f"Wrote {report}.")


@click.command()
@click.argument("image", type=FILE)
@click.option("-o", "--output", type=FILE, required=True, help="The PNG to write.")
# With the transparent one, 255 regions fill a palette.
@click.option(
    "-k", "--regions", type=click.IntRange(1, 255), default=5, show_default=True, metavar="N"
)
@together("model", _COVARIANCE, _SEARCH)
@options.seed
@options.quiet
def segment(image: str, output: str, regions: int, model: Options, seed: int | None) -> None:
    """Split an image into regions of like colour.

    \b
    Example:
      rpdask segment photo.jpg -k 6 -o regions.png
    """
    check_output(output, [image])
    from rpdask.jobs import segmentation

    settings = {"covariance": "full", **model, "progress": options.wants_progress()}
    estimator = rpdask.MixtureModel(regions, **settings, random_state=options.seed_or_draw(seed))
    with options.opened({}):
        fitted = segmentation.segment(image, output, estimator)
    for region, (share, colour) in enumerate(zip(fitted.weights_, fitted.means_, strict=True)):
        click.echo(f"region {region}: {share:6.1%}, mean {' '.join(f'{x:.4g}' for x in colour)}")
    say(f"Wrote {output}.")
