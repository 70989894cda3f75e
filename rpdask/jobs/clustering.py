"""Cluster a table, and describe the result."""

from typing import Any

import pandas as pd
from sklearn.metrics import adjusted_rand_score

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


def describe(model: Any, X: pd.DataFrame, clusters: Any, labels: "pd.Series[Any] | None") -> str:
    """Give the clusters' sizes and attributes, and their agreement with any known classes."""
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
    if labels is not None:
        known = labels.notna().to_numpy()
        parts.append(
            pd.crosstab(labels[known], pd.Series(clusters, name="cluster")[known]).to_string()
        )
        parts.append(
            f"Adjusted Rand index: {adjusted_rand_score(labels[known], clusters[known]):.3f}"
        )
    return "\n\n".join(parts)
