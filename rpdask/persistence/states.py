"""Turn a model into its state, and back. Both `save` and pickle store the state.

A state is made of dictionaries, lists, arrays and plain values, and names no class of rpdask. Each
part of the model becomes a dictionary that has the part's name under the key "rpdask part".
"""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from rpdask.ensemble.learners import Learner, find_learner
from rpdask.persistence.schema import FORMAT_VERSION, MODELS, PARTS, Array, Fields, IfPresent

State = dict[str, Any]

PART = "rpdask part"
_PART_NAMES = {part.cls: name for name, part in PARTS.items()}


class DamagedModelError(ValueError):
    """What was stored is not a whole model."""


def model_kind(cls: type) -> str:
    """Name the public estimator that a class is, or inherits from."""
    return next(base.__name__ for base in cls.__mro__ if base.__module__ == "rpdask")


def get_state(model: BaseEstimator) -> State:
    """Collect a model's state.

    "fitted" holds the fields that `schema.MODELS` lists. "other" holds the constructor's
    arguments, and whatever scikit-learn or a subclass has added.
    """
    other = dict(vars(model))
    fitted = {
        field: _flatten(other.pop(f"{field}_"))
        for field in MODELS[model_kind(type(model))]
        if f"{field}_" in other
    }
    return {"version": FORMAT_VERSION, "fitted": fitted, "other": other}


def set_state(model: BaseEstimator, state: State) -> None:
    """Return a new estimator a state. Refuse one with a missing part, NaN or a wrong shape."""
    fitted = {field: _rebuild(value) for field, value in state["fitted"].items()}
    vars(model).update(state["other"])
    vars(model).update({f"{field}_": value for field, value in fitted.items()})
    if fitted:
        _check_fields(fitted, MODELS[model_kind(type(model))])
        if not model._is_consistent():
            raise DamagedModelError("its arrays do not fit together")


def build_part(name: str, fields: dict[str, Any]) -> Any:
    """Build one part of a model from its fields, which are built already."""
    if name == "learner":
        return find_learner(fields["name"])(**fields["settings"])
    part = PARTS[name].cls(**fields)
    for field, value in fields.items():
        # A block's own error is only a diagnostic, and rows that cannot be left out make it NaN.
        if field != "errors" and _holds_nan(value):
            raise DamagedModelError(f"its {name} holds NaN, in {field}")
    # The kernels check no index, so arrays from a file are checked before they reach one.
    if hasattr(part, "is_consistent") and not part.is_consistent():
        raise DamagedModelError(f"the arrays of its {name} do not fit together")
    return part


def _flatten(value: Any) -> Any:
    if isinstance(value, Learner):
        return {PART: "learner", "name": value.name, "settings": dict(vars(value))}
    if type(value) in _PART_NAMES:
        name = _PART_NAMES[type(value)]
        fields = {field: _flatten(getattr(value, field)) for field in PARTS[name].fields}
        return {PART: name, **fields}
    if isinstance(value, list):
        return [_flatten(item) for item in value]
    return value


def _rebuild(value: Any) -> Any:
    if isinstance(value, list):
        return [_rebuild(item) for item in value]
    if isinstance(value, dict) and isinstance(value.get(PART), str):
        fields = {field: _rebuild(item) for field, item in value.items() if field != PART}
        return build_part(value[PART], fields)
    return value


def _check_fields(fitted: dict[str, Any], expected: Fields) -> None:
    lengths = {"features": fitted.get("n_features_in")}
    for field, kind in expected.items():
        if field not in fitted:
            if isinstance(kind, IfPresent):
                continue
            raise DamagedModelError(f"it lacks its {field}")
        value = fitted[field]
        if isinstance(kind, IfPresent):
            kind = kind.kind
        if not _is_of_kind(value, kind, lengths):
            raise DamagedModelError(f"its {field} has the wrong type or shape")
        if _holds_nan(value) and not getattr(kind, "may_hold_nan", False):
            raise DamagedModelError(f"its {field} holds NaN")


def _is_of_kind(value: Any, kind: Array | type, lengths: dict[str, Any]) -> bool:
    """Check a value's type or shape. `lengths` learns the length of each new axis."""
    if not isinstance(kind, Array):
        return isinstance(value.item() if isinstance(value, np.generic) else value, kind)
    if not isinstance(value, np.ndarray) or value.ndim != len(kind.axes):
        return False
    axes = zip(kind.axes, value.shape, strict=True)
    return all(lengths.setdefault(axis, length) == length for axis, length in axes)


def _holds_nan(value: Any) -> bool:
    if isinstance(value, dict):
        return any(_holds_nan(item) for key, item in value.items() if key != "errors")
    if isinstance(value, np.ndarray):
        return value.dtype.kind == "f" and value.size > 0 and bool(np.isnan(value.min()))
    return isinstance(value, float) and bool(np.isnan(value))
