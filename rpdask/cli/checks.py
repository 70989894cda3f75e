"""The commands that show that rpdask works here: demo and doctor."""

import time

import click

import rpdask
from rpdask.cli import options
from rpdask.cli.options import Options


@click.command()
def demo() -> None:
    """Fit real data that needs no download, and print held-out error and time."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import StratifiedKFold, cross_validate

    X, y = load_breast_cancer(return_X_y=True)
    models = {
        "rpdask, the paper's LDA ensemble": rpdask.RPEnsembleClassifier(random_state=0),
        "rpdask, automatic": rpdask.AutoRPEnsembleClassifier(random_state=0),
        "scikit-learn's random forest": RandomForestClassifier(random_state=0),
    }
    with options.opened({}):  # So that no time below includes compiling.
        for model in models.values():
            model.fit(X[::10], y[::10]).predict(X[:1])
    click.echo(f"Wisconsin breast cancer: {len(y)} tumours, {X.shape[1]} features, 5 folds.")
    click.echo(f"{'':34}{'held-out error':>15}{'time to fit':>13}")
    for name, model in models.items():
        folds = cross_validate(model, X, y, cv=StratifiedKFold(shuffle=True, random_state=0))
        error, seconds = 1 - folds["test_score"].mean(), folds["fit_time"].mean()
        click.echo(f"{name:34}{error:>15.1%}{seconds:>11.2f} s")


@click.command()
@options.cluster
@click.option("--show-script", is_flag=True, help="Print the SLURM job script, and submit nothing.")
def doctor(cluster: Options, show_script: bool) -> None:
    """Start a cluster, check its workers, and fit a few blocks on it.

    \b
    Examples:
      rpdask doctor --cluster ssh --hosts node1,node2
      rpdask doctor --cluster slurm --cluster-option queue=short
      rpdask doctor --cluster site.toml --show-script
    """
    settings = {"kind": "slurm" if show_script else "local", **options.cluster_options(cluster)}
    if show_script:
        click.echo(rpdask.job_script(**settings))
        return
    from rpdask.jobs.doctor import examine

    start = time.perf_counter()
    with rpdask.open_cluster(**settings) as client:
        click.echo(
            f"ok  The cluster ({settings['kind']}) started in {time.perf_counter() - start:.1f} s."
        )
        for finding in examine(client):
            click.echo(f"ok  {finding}")
