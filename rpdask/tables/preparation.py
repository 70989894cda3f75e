"""What a fit learns from a table besides the model: its columns, medians and levels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rpdask._typing import Floats
from rpdask.data.filling import MAX_LEVELS, fill, indicators, learn_fill_values
from rpdask.messages import OptionError
from rpdask.tables.alignment import Schema
from rpdask.tables.table import Table


@dataclass(frozen=True)
class Preparation:
    """Turns a table's features into finite numbers. It travels in the model file."""

    schema: Schema
    medians: Floats  # One for each of the schema's numeric features.
    levels: dict[str, list[str]]  # Each text feature becomes one 0/1 column for each level.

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
        names = list(self.schema.numeric)
        values = table.numbers.reindex(columns=names).to_numpy(np.float64)
        parts = [fill(values, self.medians)]
        for name, levels in self.levels.items():
            cells = table.words.get(name, pd.Series(index=table.words.index, dtype=object))
            parts.append(indicators(cells, levels).T)
            names += [f"{name}={level}" for level in levels]
        filled = np.hstack(parts) if self.levels else parts[0]
        return pd.DataFrame(filled, columns=names, copy=False)
