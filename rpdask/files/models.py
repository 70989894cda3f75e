"""Save and load fitted models: a zip of NumPy arrays under a JSON header, with no pickle.

docs/api.md describes the format. A change to what a stored class holds needs a new version, a
migration, and a fixture.
"""

import dataclasses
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
from rpdask.ensemble.blocks import Blocks
from rpdask.ensemble.learners import BUILT_IN
from rpdask.ensemble.learners.external import External
from rpdask.ensemble.learners.mixture import Clusters
from rpdask.ensemble.learners.tree import Tree
from rpdask.ensemble.rows import Scaling
from rpdask.estimators.auto import AutoRPEnsembleClassifier
from rpdask.estimators.classifier import RPEnsembleClassifier
from rpdask.estimators.clustering import RPEnsembleClustering
from rpdask.estimators.discriminant import DiscriminantAnalysis
from rpdask.estimators.encoding import Encoding
from rpdask.estimators.mixture import MixtureModel
from rpdask.estimators.regressor import RPEnsembleRegressor
from rpdask.files.preparation import Preparation
from rpdask.files.tables.alignment import Schema
from rpdask.files.writing import PathLike, atomic_write
from rpdask.mixtures.em import Family, Mixture

FORMAT_VERSION = 1

# Loading builds these classes and no others.
_CLASSES: dict[str, Any] = {
    "RPEnsembleClassifier": RPEnsembleClassifier,
    "RPEnsembleRegressor": RPEnsembleRegressor,
    "DiscriminantAnalysis": DiscriminantAnalysis,
    "AutoRPEnsembleClassifier": AutoRPEnsembleClassifier,
    "MixtureModel": MixtureModel,
    "RPEnsembleClustering": RPEnsembleClustering,
    "mixture": Mixture,
    "family": Family,
    "encoding": Encoding,
    "clusters": Clusters,
    "blocks": Blocks,
    "scaling": Scaling,
    "preparation": Preparation,
    "schema": Schema,
    **BUILT_IN,
    "tree": Tree,
}
_TAGS = {kind: tag for tag, kind in _CLASSES.items()}
_DAMAGE = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError),
    *(MemoryError, ValueError, zipfile.BadZipFile, zlib.error),
)

Arrays = dict[str, NDArray[Any]]


def save(model: Any, path: PathLike) -> None:
    """Write a fitted model to `path`. An older file there survives any failure.

    A model with your own base classifier is refused, since only pickle can hold that. One with
    your own projection function keeps its matrices, and needs the function again only to refit.
    """
    if type(model) not in _TAGS or not isinstance(model, BaseEstimator):
        raise TypeError(
            f"save(model, path) takes one of rpdask's estimators, not a {type(model).__name__}. "
            "For a pipeline or a subclass, use pickle or joblib."
        )
    check_is_fitted(model)
    arrays: Arrays = {}
    header = {
        "format": "rpdask model",
        "version": FORMAT_VERSION,
        "written_by": rpdask.__version__,
        "model": _encode(model, arrays),
    }
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with atomic_write(path) as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def load(path: PathLike) -> Any:
    """Read a model that `save` or `rpdask fit` wrote. Loading runs no code from the file."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                if any(entry.compress_type for entry in zipfile.ZipFile(file).infolist()):
                    raise ValueError("it is compressed")
                header = json.loads(archive["header"].tobytes())
                if header["format"] != "rpdask model":
                    raise ValueError(f"it holds a {header['format']}")
                if header["version"] <= FORMAT_VERSION:
                    model = _decode(header["model"], archive)
                    check_is_fitted(model)
                    return model
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not an rpdask model ({error}).") from None
    raise ValueError(
        f"{path} has format version {header['version']}, from a newer rpdask. This one "
        f"({rpdask.__version__}) reads up to version {FORMAT_VERSION}: upgrade it."
    )


def _encode(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) in _TAGS:
        parts = {name: _encode(part, arrays) for name, part in _parts(value).items()}
        return {"class": _TAGS[type(value)], "parts": parts}
    if isinstance(value, External | BaseEstimator):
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
    name = f"array_{len(arrays)}"
    arrays[name] = np.ascontiguousarray(value)
    return {"array": name}


def _parts(value: Any) -> dict[str, Any]:
    if isinstance(value, BaseEstimator):
        arguments = {name: _plain(given) for name, given in value.get_params(deep=False).items()}
        if arguments.get("progress", False) is None:  # Format 1's mixtures have no such part.
            del arguments["progress"]
        return arguments | {name: part for name, part in vars(value).items() if _is_state(name)}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if hasattr(value, "_asdict") else {}


def _plain(argument: Any) -> Any:
    """Stand in for an argument that only a refit would need."""
    if isinstance(argument, np.random.RandomState):
        return None
    if hasattr(argument, "__fspath__"):
        return str(argument)
    if hasattr(argument, "to_dict"):
        return argument.to_dict() if argument.ndim == 1 else argument.to_dict("index")
    return "<function, not saved>" if callable(argument) else argument


def _decode(node: Any, archive: Any) -> Any:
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
        case {"class": tag, "parts": parts}:
            return _build(_CLASSES[tag], {name: _decode(parts[name], archive) for name in parts})
    return node


def _build(kind: Any, parts: dict[str, Any]) -> Any:
    built = kind(**{name: part for name, part in parts.items() if not _is_state(name)})
    if isinstance(built, BaseEstimator):
        vars(built).update({name: part for name, part in parts.items() if _is_state(name)})
    if hasattr(built, "is_whole") and not built.is_whole():
        raise ValueError("its arrays do not fit together")
    return built


def _is_state(name: str) -> bool:
    """Tell what `fit` or `set_output` left on an estimator from its arguments."""
    return name.endswith("_") or name == "_sklearn_output_config"
