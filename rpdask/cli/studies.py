"""The command that runs a study."""

import click

import rpdask
from rpdask.cli import options
from rpdask.cli.options import COUNT, FILE, Options, say


@click.command()
@click.argument("study", type=FILE)
@click.option("-o", "--output", type=click.Path(file_okay=False), required=True, help="A folder.")
@click.option("--data", type=click.Path(file_okay=False), help="The folder of the study's files.")
@click.option("--repeats", type=COUNT, metavar="N", help="Replaces the study's own.")
@click.option("--n-train", type=COUNT, multiple=True, metavar="N", help="Replaces the study's own.")
@options.cluster
@options.quiet
def experiment(
    study: str,
    output: str,
    data: str | None,
    repeats: int | None,
    n_train: tuple[int, ...],
    cluster: Options,
) -> None:
    """Run methods on repeated splits of data sets, and tabulate their errors.

    Run it again to resume, or after adding repeats or methods: only what is new is computed.

    \b
    Examples:
      rpdask experiment studies/paper_models.toml --repeats 5 -o results/
      rpdask experiment study.toml -o results/ --cluster slurm --jobs 20
    """
    from rpdask.studies import definition, tables

    checked = definition.read_study(study, data, repeats=repeats, n_train=n_train)
    where = options.execution(cluster)
    with options.opened(cluster):
        runs = rpdask.run_study(checked, output, **where)
    click.echo(tables.as_text(tables.grid(runs, checked.score), checked.score), nl=False)
    say(f"Wrote {', '.join(tables.OUTPUTS)} in {output}.")
    if len(failed := runs[runs["failure"] != ""]):
        first = failed.iloc[0]
        raise click.ClickException(
            f"{len(failed):,} of {len(runs):,} runs failed, and runs.csv has each cause. The first "
            f"was {first['method']} on {first['data']} at n = {first['n']}: {first['failure']}"
        )
