"""Read what format version 1 stored, in model files and in pickles alike.

That version stored each object's attributes as they were. A model is migrated from the inside out:
first each part, and then the estimator that holds the parts.
"""

import inspect
from typing import Any

from rpdask.persistence.schema import FORMAT_VERSION, MODELS
from rpdask.persistence.states import State, build_part, model_kind

_LEARNERS = ("lda", "qda", "knn", "logistic", "tree")


def part_from_version_1(tag: str, attributes: dict[str, Any]) -> Any:
    """Build today's part from the attributes of a version 1 part."""
    if tag in _LEARNERS:
        return build_part("learner", {"name": tag, "settings": attributes})
    if tag == "clusters":
        return build_part("learner", {"name": "mixture", "settings": attributes})
    if tag == "blocks":
        values = attributes["projections"]
        if values.dtype.kind == "f":
            fields = {"features": None, "weights": values}
        else:
            fields = {"features": values, "weights": None}
        attributes = attributes | {"projections": build_part("projections", fields)}
    return build_part(tag, attributes)


def state_from_version_1(cls: type, attributes: dict[str, Any]) -> State:
    """Turn the attributes of a version 1 estimator into today's state."""
    kind = model_kind(cls)
    other = _default_arguments(cls, kind) | attributes
    if kind == "AutoRPEnsembleClassifier" and "blocks_" in other:
        _gather_blend(other)
    fitted = {field: other.pop(f"{field}_") for field in MODELS[kind] if f"{field}_" in other}
    return {"version": FORMAT_VERSION, "fitted": fitted, "other": other}


def _gather_blend(attributes: dict[str, Any]) -> None:
    """Put an automatic model's blocks and views into one part. It had no normalisation."""
    view_names = attributes.pop("views_")
    knots = attributes.pop("knots_")
    views = [
        build_part("view", {"name": name, "knots": knots if name == "rank" else None})
        for name in dict.fromkeys(view_names)
    ]
    blend = {"views": views, "parts": attributes.pop("blocks_"), "view_names": view_names}
    attributes["blend_"] = build_part("blend", blend)
    attributes["normalization_"] = build_part("normalization", {"kind": None})


def _default_arguments(cls: type, kind: str) -> dict[str, Any]:
    """Find the defaults, which stand in for the arguments that version 1 did not have."""
    public = next(base for base in reversed(cls.__mro__) if base.__name__ == kind)
    parameters = inspect.signature(public).parameters
    return {name: parameter.default for name, parameter in parameters.items()}
