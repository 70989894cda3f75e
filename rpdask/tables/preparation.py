"""What a fit learns from a table besides the model: its columns, medians and levels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rpdask._typing import Floats
from rpdask.data.filling import MAX_LEVELS, fill, indicators, learn_fill_values
from rpdask.messages import OptionError
from rpdask.tables import names
from rpdask.tables.alignment import AbsentFeaturesError, Schema, align, in_levels
from rpdask.tables.table import Table


@dataclass(frozen=True)
class Preparation:
    """Turns a table's features into finite numbers. It travels in the model file."""

    schema: Schema
    medians: Floats  # One for each of the schema's numeric features.
    levels: dict[str, list[str]]  # Each text feature becomes one 0/1 column for each level.
    normalize: str | None = None  # What the model then does to each row.

    @classmethod
    def learn(cls, table: Table) -> "Preparation":
        """Learn from training rows. A feature with no value in any of them is left out."""
        medians = learn_fill_values(table.numbers.to_numpy())
        known = ~np.isnan(medians)
        levels = {name: sorted(cells.dropna().unique()) for name, cells in table.words.items()}
        for name, found in levels.items():
            if len(found) > MAX_LEVELS:
                raise OptionError(
                    "Column {name!r} has {count} different values, and at most {most} can be "
                    "encoded. Leave it out with {drop}.",
                    name=name,
                    count=len(found),
                    most=MAX_LEVELS,
                )
        if not known.any() and not any(levels.values()):
            raise ValueError("Every feature is empty in the training rows.")
        label = None if table.labels is None else str(table.labels.name)
        numeric = table.numbers.columns[known].tolist()
        schema = Schema(
            numeric, list(levels), list(table.ids), label, table.columns, [*table.missing]
        )
        return cls(schema, medians[known], levels)

    def count_missing(self, table: Table) -> int:
        """Count the numeric cells that `apply` would fill."""
        return int(
            np.isnan(table.numbers.reindex(columns=self.schema.numeric).to_numpy(float)).sum()
        )

    def apply(self, table: Table) -> pd.DataFrame:
        """Fill missing cells, and encode text. A level that training lacked is all zeros."""
        columns = list(self.schema.numeric)
        values = table.numbers.reindex(columns=columns).to_numpy(np.float64)
        parts = [fill(values, self.medians, self.normalize)]
        for name, levels in self.levels.items():
            cells = table.words.get(name, pd.Series(index=table.words.index, dtype=object))
            parts.append(indicators(cells, levels).T)
            columns += [f"{name}={level}" for level in levels]
        filled = np.hstack(parts) if self.levels else parts[0]
        return pd.DataFrame(filled, columns=columns, copy=False)


class Passthrough:
    """Stands in for the `Preparation` of a model that takes a table's features as they are."""

    def __init__(self, schema: Schema, levels: dict[str, list[Any]], by_name: bool = True) -> None:
        self.schema = schema
        self.levels = levels
        self._by_name = by_name

    @classmethod
    def of_arrays(cls, model: Any) -> "Passthrough":
        """Describe the features of a model that was fitted to an array or a data frame."""
        features = list(getattr(model, "feature_names_in_", names.numbered(model.n_features_in_)))
        levels = {features[j]: found for j, found in getattr(model, "levels_", {}).items()}
        numeric = [name for name in features if name not in levels]
        schema = Schema(numeric, list(levels), [], None, features)
        return cls(schema, levels, hasattr(model, "feature_names_in_"))

    def count_missing(self, table: Table) -> int:
        """Count the cells that `apply` would fill, which are none."""
        return 0

    def apply(self, table: Table) -> Any:
        """Put the features in the model's order."""
        features = dict.fromkeys([*self.schema.numeric, *self.schema.text])
        order = dict.fromkeys(name for name in self.schema.columns if name in features) | features
        X = table.features.reindex(columns=list(order))
        return X if self._by_name else X.to_numpy()


def preparation_of(model: Any) -> Preparation | Passthrough:
    """Return what turns an aligned table into the rows that a model takes."""
    preparation = getattr(model, "preparation_", None)
    if preparation is None:
        return Passthrough.of_arrays(model)
    if model._takes_raw_cells:
        levels = {name: found for name, found in preparation.levels.items() if found}
        return Passthrough(replace(preparation.schema, text=list(levels)), levels)
    return preparation


def prepare_for(model: Any, table: Table) -> Any:
    """Turn a table into the rows that a fitted model takes. Refuse one that lacks a feature."""
    preparation = preparation_of(model)
    if not hasattr(model, "preparation_") and not hasattr(model, "feature_names_in_"):
        return table.features.to_numpy()  # The model knows its features only by position.
    try:
        aligned = align(table, preparation.schema)
    except AbsentFeaturesError as error:
        raise ValueError(f"The table does not fit the model: {error.fields['cause']}") from None
    return preparation.apply(in_levels(aligned, preparation.levels))
