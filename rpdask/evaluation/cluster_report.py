"""The HTML report of an ensemble clustering."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rpdask._files import PathLike
from rpdask._typing import Floats, Integers
from rpdask.estimators.clustering import RPEnsembleClustering
from rpdask.jobs.clustering import verdict
from rpdask.reports.figures import Figure, draw_figure
from rpdask.reports.page import tabulate, write_page
from rpdask.tables.table import Table
from rpdask.tables.writer import beside_ids

_MAX_DRAWN_ROWS = 1000
_MAX_LISTED_ROWS = 5000
_MAX_LEGEND = 12
_SHAPES = "os^Dv"


def write_cluster_report(
    path: PathLike, title: str, model: RPEnsembleClustering, X: pd.DataFrame, table: Table
) -> None:
    """Write the page for a model that was fitted to `table`, whose prepared features are X."""
    clusters = model.labels_
    confidences = model.vote_shares(X).max(axis=1)
    columns = {"cluster": clusters, "confidence": confidences}
    if table.labels is not None:
        columns["known class"] = table.labels.to_numpy()
    rows = beside_ids(table.ids, columns)
    summary = pd.DataFrame(
        {
            "cluster": np.arange(model.n_clusters_),
            "rows": np.bincount(clusters, minlength=model.n_clusters_),
            "stability": model.stabilities_,
        }
    )
    selection = pd.DataFrame(model.selection_)
    selection = selection.rename(columns={"n_clusters": "clusters", "p_value": "p-value"})
    formats = dict.fromkeys(["stability", "p-value", "confidence", "effect"], ".2f")
    least_sure_first = np.argsort(confidences, kind="stable")[:_MAX_LISTED_ROWS]
    write_page(
        path,
        "rpdask.evaluation",
        "cluster_report.html",
        title,
        verdict=verdict(model),
        has_clusters=model.n_clusters_ > 1,
        notes=table.notes,
        n_rows=len(rows),
        n_features=model.n_features_in_,
        n_kept=len(model.embedding_.features),
        seed=model.random_state,
        summary=tabulate(summary, formats),
        selection=tabulate(selection, formats) if len(selection) else None,
        drawn=_draw(model, X, confidences),
        markers=tabulate(model.markers(X), formats),
        rows=tabulate(rows.iloc[least_sure_first], formats),
    )


def _draw(model: RPEnsembleClustering, X: pd.DataFrame, confidences: Floats) -> list[Figure]:
    order = np.lexsort((-confidences, model.labels_))
    shown = order[:: -(-len(order) // _MAX_DRAWN_ROWS)]
    which = "" if len(shown) == len(order) else f" It shows {len(shown):,} evenly spaced rows."
    rows = X.iloc[shown]
    clusters = model.labels_[shown]
    components = model.embedding_.components(rows.to_numpy(np.float64))
    view = draw_figure(
        "view",
        "Two-dimensional view",
        "The first two principal components of the features that were kept. A fainter row has a "
        f"lower confidence. Clusters that overlap here may part on later components.{which}",
        partial(_draw_view, components, clusters, confidences[shown]),
    )
    if model.n_clusters_ == 1:
        return [view]
    heat_map = draw_figure(
        "consensus",
        "Consensus heat map",
        "How often each pair of rows falls together, with the rows in order of cluster and "
        f"confidence. Clear clusters are dark squares on white.{which}",
        partial(_draw_consensus, model.consensus_matrix(rows), clusters),
    )
    return [heat_map, view]


def _draw_consensus(consensus: Floats, clusters: Integers, axes: Axes) -> None:
    image = axes.imshow(consensus, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, label="Share of blocks")
    present, starts, sizes = np.unique(clusters, return_index=True, return_counts=True)
    middles = starts + (sizes - 1) / 2
    axes.set_xticks(middles, present.astype(str))
    axes.set_yticks(middles, present.astype(str))
    axes.set(xlabel="Cluster", ylabel="Cluster")


def _draw_view(components: Floats, clusters: Integers, confidences: Floats, axes: Axes) -> None:
    present = np.unique(clusters)
    for cluster in present:
        inside = clusters == cluster
        axes.scatter(
            components[inside, 0],
            components[inside, 1],
            s=22,
            alpha=confidences[inside],
            marker=_SHAPES[cluster % len(_SHAPES)],
            linewidths=0,
            label=str(cluster),
        )
    axes.set(xlabel="First component", ylabel="Second component", xticks=[], yticks=[])
    if 1 < len(present) <= _MAX_LEGEND:
        axes.legend(title="Cluster", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
