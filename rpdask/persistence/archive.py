"""Save and load a model's state as a zip of NumPy arrays under a JSON header, with no pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import rpdask
from rpdask._files import PathLike, atomic_write
from rpdask.persistence.migrations import part_from_version_1, state_from_version_1
from rpdask.persistence.schema import FORMAT_VERSION, MODELS
from rpdask.persistence.states import get_state, set_state

# A damaged file can fail in any of these ways before a check of ours sees it.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)
_OUTPUT_CONFIG = "_sklearn_output_config"  # Where `set_output` leaves its choice.

Arrays = dict[str, NDArray[Any]]


def save(model: BaseEstimator, path: PathLike) -> None:
    """Write a fitted model to a file that `load` reads without running any code.

    A model with your own base classifier is refused, since only pickle can hold that. One with
    your own projection function keeps its matrices, and needs the function again only to refit.

    Parameters
    ----------
    model : estimator
        A fitted estimator of rpdask.
    path : str or path-like
        The file. An older file there survives any failure.

    Examples
    --------
    >>> import rpdask
    >>> X, y = rpdask.datasets.make_paper_model(2, 100, random_state=0)
    >>> rpdask.save(rpdask.RPEnsembleClassifier().fit(X, y), "model.rpd")
    """
    if type(model).__module__ != "rpdask" or type(model).__name__ not in MODELS:
        raise TypeError(
            f"save(model, path) takes one of rpdask's estimators, not a {type(model).__name__}. "
            "For a pipeline or a subclass, use pickle or joblib."
        )
    check_is_fitted(model)
    arguments = model.get_params(deep=False)
    other = {name: _storable_argument(value) for name, value in arguments.items()}
    if hasattr(model, _OUTPUT_CONFIG):
        other[_OUTPUT_CONFIG] = getattr(model, _OUTPUT_CONFIG)
    arrays: Arrays = {}
    header = {
        "format": "rpdask model",
        "version": FORMAT_VERSION,
        "written_by": rpdask.__version__,
        "estimator": type(model).__name__,
        "other": _encode(other, arrays),
        "fitted": _encode(get_state(model)["fitted"], arrays),
    }
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with atomic_write(path) as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def load(path: PathLike) -> Any:
    """Read a model that `save` or `rpdask fit` wrote, in this release or an earlier one.

    Loading runs no code from the file. A file with a missing part, NaN or a wrong shape is refused.

    Parameters
    ----------
    path : str or path-like
        The file.

    Returns
    -------
    estimator
        The fitted model.

    Examples
    --------
    >>> import rpdask
    >>> X, y = rpdask.datasets.make_paper_model(2, 100, random_state=0)
    >>> rpdask.save(rpdask.RPEnsembleClassifier().fit(X, y), "model.rpd")
    >>> rpdask.load("model.rpd").predict(X).shape
    (100,)
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                if any(entry.compress_type for entry in zipfile.ZipFile(file).infolist()):
                    raise ValueError("it is compressed")
                header = json.loads(archive["header"].tobytes())
                if header["format"] != "rpdask model":
                    raise ValueError(f"it holds a {header['format']}")
                if header["version"] <= FORMAT_VERSION:
                    # Each array is read once, so that the parts that shared it share it again.
                    return _read_model(header, dict(archive))
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not an rpdask model ({error}).") from None
    raise ValueError(
        f"{path} has format version {header['version']}, from a newer rpdask. This one "
        f"({rpdask.__version__}) reads up to version {FORMAT_VERSION}: upgrade it."
    )


def _read_model(header: dict[str, Any], archive: Mapping[str, Any]) -> BaseEstimator:
    kind = header["model"]["class"] if header["version"] == 1 else header["estimator"]
    if kind not in MODELS:
        raise ValueError(f"it holds a {kind}")
    model = getattr(rpdask, kind)()
    if header["version"] == 1:
        state = state_from_version_1(type(model), _decode_all(header["model"]["parts"], archive))
    else:
        state = {section: _decode(header[section], archive) for section in ("fitted", "other")}
    if strays := set(state["other"]) - {*vars(model), _OUTPUT_CONFIG}:
        raise ValueError(f"it has the unknown part {min(strays)}")
    set_state(model, state)
    check_is_fitted(model)
    return model


def _storable_argument(argument: Any) -> Any:
    """Stand in for an argument that only a refit would need."""
    if isinstance(argument, np.random.RandomState):
        return None
    if hasattr(argument, "__fspath__"):
        return str(argument)
    if hasattr(argument, "to_dict"):
        return argument.to_dict() if argument.ndim == 1 else argument.to_dict("index")
    return "<function, not saved>" if callable(argument) else argument


def _encode(value: Any, arrays: Arrays) -> Any:
    """Turn a state into JSON, moving each array of numbers to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, BaseEstimator):
        raise TypeError(
            "A model with your own base classifier cannot be saved, because loading it would run "
            "code. Use pickle or joblib for it, and load only files that you trust."
        )
    if isinstance(value, list | tuple | range):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        return {"dict": [_encode(list(pair), arrays) for pair in value.items()]}
    if not isinstance(value, np.ndarray):
        raise TypeError(f"A {type(value).__name__} cannot be saved.")
    if value.dtype.hasobject:  # NumPy would pickle it.
        return {"objects": _encode(value.tolist(), arrays)}
    for name, stored in arrays.items():
        if stored is value:  # Parts often share an array, such as their scaling.
            return {"array": name}
    name = f"array_{len(arrays)}"
    arrays[name] = np.ascontiguousarray(value)
    return {"array": name}


def _decode(node: Any, archive: Mapping[str, Any]) -> Any:
    match node:
        case list():
            return [_decode(item, archive) for item in node]
        case {"tuple": items}:
            return tuple(_decode(items, archive))
        case {"dict": pairs}:
            return dict(_decode(pairs, archive))
        case {"objects": items}:
            return np.array(_decode(items, archive), object)
        case {"array": name}:
            return np.ascontiguousarray(archive[name])
        case {"class": tag, "parts": parts}:  # Only version 1 has these.
            return part_from_version_1(tag, _decode_all(parts, archive))
    return node


def _decode_all(nodes: dict[str, Any], archive: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _decode(node, archive) for name, node in nodes.items()}
