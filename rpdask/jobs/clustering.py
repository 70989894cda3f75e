"""Cluster a table, and describe the result."""

from typing import Any

import pandas as pd
from sklearn.metrics import adjusted_rand_score

from rpdask.consensus.fit import STABLE
from rpdask.estimators.clustering import RPEnsembleClustering
from rpdask.estimators.mixture import MixtureModel
from rpdask.jobs.fitting import Say, fit_table
from rpdask.messages import counted
from rpdask.tables.preparation import preparation_of
from rpdask.tables.table import Table

_MAX_LINES = 200


def fit_clusters(estimator: Any, table: Table, say: Say) -> tuple[Any, pd.DataFrame]:
    """Fit a mixture or the ensemble. Also give the rows as it takes them."""
    model = fit_table(estimator, table, say)
    return model, preparation_of(model).apply(table)


def verdict(model: RPEnsembleClustering) -> str:
    """Say how many clusters the ensemble has, and how far they can be trusted."""
    if model.n_clusters_ == 1 and model.selection_:
        return (
            "The data show no clusters: the rows group no more clearly than rows from one normal "
            "distribution with the same correlations."
        )
    origin = "chosen by stability" if model.selection_ else "as asked for"
    least = model.stabilities_.min()
    judgement = "all are stable" if least >= STABLE else "not all are stable"
    return (
        f"{counted(model.n_clusters_, 'cluster')}, {origin}. The lowest stability is {least:.2f}. "
        f"A cluster counts as stable from {STABLE}, so {judgement}."
    )


def describe(model: Any, X: pd.DataFrame, clusters: Any, labels: "pd.Series[Any] | None") -> str:
    """Return the clusters' sizes and attributes, and their agreement with any known classes."""
    sizes = pd.Series(clusters).value_counts().sort_index()
    parts = ["Rows in each cluster: " + ", ".join(f"{c}: {size:,}" for c, size in sizes.items())]
    if isinstance(model, MixtureModel):
        chosen = ", chosen from the data" if model.scores_ else ""
        parts.insert(
            0,
            f"{counted(model.n_components_, 'cluster')}{chosen}. "
            f"Log-likelihood a row: {model.score(X):.4f}",
        )
        parts.append(model.summary().to_string(float_format="{:.4g}".format, max_rows=_MAX_LINES))
    else:
        parts.insert(0, verdict(model))
        if model.selection_:
            parts.append(pd.DataFrame(model.selection_).to_string(index=False, float_format="%.2f"))
    if labels is not None:
        known = labels.notna().to_numpy()
        parts.append(
            pd.crosstab(labels[known], pd.Series(clusters, name="cluster")[known]).to_string()
        )
        parts.append(
            f"Adjusted Rand index: {adjusted_rand_score(labels[known], clusters[known]):.3f}"
        )
    return "\n\n".join(parts)
