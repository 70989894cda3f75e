"""Name the genes of a file, and put its columns in the order that a model knows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from rpdask._typing import Floats, Integers, Matrix
from rpdask.cells.formats import CellFile
from rpdask.data.filling import fill
from rpdask.data.sources import ChunkedSource
from rpdask.messages import counted
from rpdask.tables.alignment import AbsentFeaturesError, Say, match_by_name
from rpdask.tables.preparation import Passthrough, Preparation


def make_unique(names: Iterable[str]) -> list[str]:
    """Rename a second "TBCE" to "TBCE-1", as scanpy does, so that its files match."""
    unique = list(names)
    taken = set(unique)
    seen: Counter[str] = Counter()
    for place, name in enumerate(unique):
        if seen[name]:
            while f"{name}-{seen[name]}" in taken:
                seen[name] += 1
            unique[place] = f"{name}-{seen[name]}"
            taken.add(unique[place])
        seen[name] += 1
    return unique


def gene_expression_only(file: CellFile) -> CellFile:
    """Leave out a 10x file's antibodies, guides and peaks, whose counts are on other scales."""
    if "feature_types" not in file.genes:
        return file
    is_gene = (file.genes["feature_types"] == "Gene Expression").to_numpy()
    genes = file.genes.drop(columns="feature_types")
    if is_gene.all() or not is_gene.any():
        return replace(file, genes=genes)
    note = f"Left out {counted(int((~is_gene).sum()), 'feature')} not of gene expression."
    places = np.flatnonzero(is_gene)
    chunks = file.matrix.stored.then(partial(_select, places, np.zeros(len(places)), None))
    matrix = ChunkedSource(chunks, len(places), is_sparse=True)
    return replace(file, matrix=matrix, genes=genes[is_gene], notes=[*file.notes, note])


def with_best_names(
    source: ChunkedSource, genes: pd.DataFrame, wanted: Iterable[str]
) -> ChunkedSource:
    """Name the columns by whichever of a file's symbols, IDs or other aliases a model knows."""
    known = set(wanted)
    choices = [make_unique(names) for _, names in genes.items()]
    return replace(source, feature_names=max(choices, key=lambda names: len(known & set(names))))


def match_features(
    source: ChunkedSource,
    preparation: Preparation | Passthrough,
    fill_absent: bool = False,
    say: Say = lambda note: None,
) -> ChunkedSource:
    """Put named columns in a model's order. An absent one is refused, or gets its median."""
    schema = preparation.schema
    if schema.text:
        raise ValueError(f"the model needs columns of text, such as {schema.text[0]!r}.")
    try:
        found = match_by_name(schema, list(source.feature_names or ()), fill_absent, say)
    except AbsentFeaturesError as error:
        n_present = len(set(schema.numeric) & set(source.feature_names or ()))
        if 2 * n_present >= len(schema.numeric):
            raise
        # A table's remedy for so few, to transpose it, does not apply.
        raise ValueError(f"{error.fields['cause']} Are the genes named in another way?") from None
    places = np.array([found.get(name, -1) for name in schema.numeric])
    if isinstance(preparation, Preparation):
        select = partial(_select, places, preparation.medians, preparation.normalize)
    else:
        select = partial(_select, places, np.zeros(len(places)), None)
    is_same = np.array_equal(places, np.arange(source.n_features))
    chunks = source.stored if is_same else source.stored.then(select)
    return ChunkedSource(chunks, len(places), source.is_sparse, schema.numeric)


def _select(places: Integers, medians: Floats, normalize: str | None, X: Matrix) -> Matrix:
    """Take the columns at these places, and fill those whose place is -1."""
    is_present = places >= 0
    if isinstance(X, np.ndarray):
        picked = X[:, places]
        return (
            picked
            if is_present.all()
            else fill(np.where(is_present, picked, np.nan), medians, normalize)
        )
    dtype = np.result_type(X.dtype, np.float32)
    present = np.flatnonzero(is_present)
    ones = np.ones(len(present), dtype)
    selected = X @ sparse.csr_array((ones, (places[present], present)), (X.shape[1], len(places)))
    selected.sort_indices()
    filled = np.flatnonzero(~is_present & (medians != 0))
    if not filled.size:
        return selected
    # `fill` needs only the sum of a row's other cells, which here is its first column.
    rows = np.full((X.shape[0], 1 + len(filled)), np.nan)
    rows[:, 0] = selected.sum(axis=1)
    typical = np.concatenate([[medians[present].sum()], medians[filled]])
    values = fill(rows, typical, None if normalize == "center" else normalize)[:, 1:]
    spread = sparse.eye_array(len(places), dtype=dtype, format="csr")[filled]
    return selected + sparse.csr_array(values, dtype=dtype) @ spread
