"""Drop from a fitted blend the ranked features that no block reads.

Ranking is the dearest step of a prediction, and on wide data the trees split on few features.
"""

from dataclasses import replace

import numpy as np

from rpdask._typing import Integers
from rpdask.automatic.model import Blend
from rpdask.data.scaling import Scaling
from rpdask.ensemble.blocks import Blocks
from rpdask.ensemble.projections import Projections


def prune(blend: Blend) -> Blend:
    """Return a blend that votes alike, but ranks only the features that it needs."""
    trimmed: dict[int, tuple[Blocks, Integers]] = {}
    for place, (part, name) in enumerate(zip(blend.parts, blend.view_names, strict=True)):
        if name != "rank":
            continue
        if not isinstance(part, Blocks) or part.projections.weights is not None:
            return blend  # It mixes all the features.
        trimmed[place] = _without_idle_components(part)
    if not trimmed:
        return blend

    used = np.unique(np.concatenate([picked.ravel() for _, picked in trimmed.values()]))
    parts = list(blend.parts)
    scalings: dict[int, Scaling] = {}  # Parts that shared a scaling go on sharing it.
    for place, (blocks, picked) in trimmed.items():
        center, factor = blocks.scaling
        scaling = scalings.setdefault(id(center), Scaling(center[used], factor[used]))
        renumbered = Projections(np.searchsorted(used, picked), None)
        parts[place] = replace(blocks, scaling=scaling, projections=renumbered)
    views = [view.of_features(used) if view.name == "rank" else view for view in blend.views]
    return replace(blend, views=views, parts=parts)


def _without_idle_components(blocks: Blocks) -> tuple[Blocks, Integers]:
    """Return the blocks with their new rules, and the features that each still picks."""
    picked = blocks.projections.features
    assert picked is not None
    kept, rules = blocks.learner.drop_idle_components(blocks.rules)
    if kept is not None:
        picked = np.take_along_axis(picked, kept, axis=1)
    return replace(blocks, rules=rules), picked
