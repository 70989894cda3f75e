"""Dask arrays and data frames as sources of rows."""

from typing import Any

import dask
import numpy as np
import pandas as pd

from rpdask.data.chunks import Chunk, Chunks
from rpdask.data.sources import ChunkedSource
from rpdask.messages import examples


def is_chunked_collection(X: Any) -> bool:
    """Tell whether X is a Dask array or a Dask data frame."""
    # A delayed value claims to have every attribute, but its class does not.
    return hasattr(type(X), "map_blocks") or hasattr(type(X), "map_partitions")


def from_collection(X: Any) -> ChunkedSource:
    """Wrap a Dask array, with dense or sparse chunks, or a Dask data frame of numbers.

    Each pass computes the chunks again, unless the collection was persisted.
    """
    if X.ndim != 2:
        raise ValueError(f"X must have two axes, and it has {X.ndim}.")
    names = None
    if hasattr(X, "map_partitions"):
        _check_numeric(X.dtypes)
        if all(isinstance(name, str) for name in X.columns):
            names = list(X.columns)
        n_features = len(X.columns)
        is_sparse = all(isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes)
        nodes = X.to_delayed()
        lengths = dask.compute(*map(dask.delayed(len), nodes))
    else:
        if np.isnan(X.shape).any():
            X = X.copy().compute_chunk_sizes()
        if X.dtype.kind not in "biufO":
            raise ValueError(f"X must hold real numbers, and its type is {X.dtype}.")
        X = X.rechunk({1: -1})
        n_features = X.shape[1]
        is_sparse = hasattr(X._meta, "tocsr")
        nodes = X.to_delayed().ravel().tolist()
        lengths = X.chunks[0]
    if not sum(lengths) or not n_features:
        raise ValueError(f"X has {sum(lengths)} rows and {n_features} columns, so it is empty.")
    stops = np.cumsum(lengths).tolist()
    parts = [
        Chunk(None, range(stop - length, stop), key=node.key)
        for node, length, stop in zip(nodes, lengths, stops, strict=True)
        if length
    ]
    # The optimised graph drops the futures of a persisted collection.
    graph = dict(X.__dask_graph__()) | dict(nodes[0].dask)
    return ChunkedSource(Chunks(parts, graph=graph), n_features, is_sparse, names)


def _check_numeric(dtypes: "pd.Series[Any]") -> None:
    if others := [name for name, x in dtypes.items() if not pd.api.types.is_numeric_dtype(x)]:
        raise ValueError(f"X must hold numbers. Drop or encode the columns {examples(others)}.")
