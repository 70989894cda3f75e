"""How kernels are compiled and cached, and that they stay inside their arrays."""

import json
import os
import sys
import time

import numpy as np
import pytest
from neighbour_votes import search_for_neighbours
from numba.extending import is_jitted
from processes import python
from samples import blobs

import rpdask
from rpdask.data.folds import sort_by_class
from rpdask.kernels import chunked, kmeans, rescaling, trees
from rpdask.kernels.compiler import cache, processor
from rpdask.kernels.scoring import ClassBounds

NAME = "rpdask.kernels.example"


def test_no_flipped_bit_is_accepted(folder):
    store = cache.Store(folder, NAME)
    store.save("key", [1.5, b"code"])
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    assert store.load("key") == [1.5, b"code"]
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        assert store.load("key") is None


def test_only_kernels_that_are_long_unused_are_removed(folder):
    def age(path, days):
        path.touch()
        os.utime(path, (time.time() - days * 24 * 3600,) * 2)
        return path

    store = cache.Store(folder, NAME)
    store.save("used", 1)
    (used,) = folder.iterdir()
    age(used, 400)
    assert store.load("used") == 1
    kept = [used, age(folder / f"{NAME}-other.nbc", 30), age(folder / "draws.cpython.pyc", 400)]
    removed = [age(folder / f"{NAME}-old.nbc", 90), age(folder / f"{NAME}-killed.draft", 90)]
    store.save("new", 2)
    assert all(path.exists() for path in kept)
    assert not any(path.exists() for path in removed)


def test_a_disabled_compiler_is_named():
    script = "import neighbour_votes; neighbour_votes.search_for_neighbours()"
    with python(script, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}) as process:
        assert "NUMBA_DISABLE_JIT is set" in process.communicate()[1].splitlines()[-1]


@pytest.mark.parametrize(
    ("machine", "features", "expected"),
    [
        ("x86_64", "+avx2,+avx512f,+fma", "avx512"),
        ("AMD64", "+avx2,-avx512f,+fma", "avx2"),
        ("x86_64", "", "other"),
        ("arm64", "", "neon"),
    ],
)
def test_the_instruction_set_is_recognised(machine, features, expected):
    assert processor.instruction_set(machine, features) == expected


@pytest.mark.parametrize("tile_bytes", sorted({16, 32, 64} - {processor.TUNING.tile_bytes}))
def test_votes_are_the_same_at_every_width(tile_bytes):
    n_accumulators = 2 if tile_bytes == 16 else 4
    script = f"""
        import json
        from rpdask.kernels.compiler import processor
        processor.TUNING = processor.Tuning({tile_bytes}, {n_accumulators}, 0)
        from rpdask.kernels.knn.tiles import scratch
        from neighbour_votes import search_for_neighbours
        assert scratch(1, dtype="f4").nbytes == {tile_bytes}
        print(json.dumps(search_for_neighbours()))
    """
    with python(script) as process:
        expected = search_for_neighbours()
        printed, complaints = process.communicate()
    assert process.returncode == 0, complaints
    assert json.loads(printed) == expected


GUARD_BYTES = 1024
GUARD = 0xFF  # As a float it is NaN, so a result that was read from a guard shows too.


def with_guards(kernel, called):
    """Wrap a kernel, so that it works on copies of its arrays that lie between guards."""

    def call(*arguments):
        copies = {}

        def move(value):
            if isinstance(value, tuple):
                return type(value)(*map(move, value))
            if not isinstance(value, np.ndarray) or not value.size:
                return value
            owner = value
            while isinstance(owner.base, np.ndarray):
                owner = owner.base
            if id(owner) not in copies:
                contents = owner.ravel("K").view(np.uint8)
                copies[id(owner)] = contents, np.pad(contents, GUARD_BYTES, constant_values=GUARD)
            offset = GUARD_BYTES + value.ctypes.data - owner.ctypes.data
            return np.ndarray(value.shape, value.dtype, copies[id(owner)][1], offset, value.strides)

        result = kernel(*map(move, arguments))
        for contents, copy in copies.values():
            assert (copy[:GUARD_BYTES] == GUARD).all(), kernel
            assert (copy[-GUARD_BYTES:] == GUARD).all(), kernel
            contents[:] = copy[GUARD_BYTES:-GUARD_BYTES]
        called.add(kernel)
        return result

    return call


def test_a_guard_catches_a_write_past_the_end():
    def overrun(array):
        np.lib.stride_tricks.as_strided(array, (4,))[3] = 0

    with pytest.raises(AssertionError):
        with_guards(overrun, set())(np.ones(3))


def use_every_kernel(n_rows, d):
    X, y = blobs(n_rows, d + 2, 3)
    serial = {"n_jobs": 1, "random_state": 0}
    small = {"n_components": d, "n_blocks": 2, "block_size": 3, **serial}
    results = [rpdask.RPEnsembleRegressor(**small).fit(X, X[:, 0] + y).coef_]
    for base in "lda", "qda", "knn", "logistic":
        for projection in "haar", "axis":
            model = rpdask.RPEnsembleClassifier(base, projection=projection, **small)
            model.set_params(error_estimate="loo")
            rows = X.round() if projection == "axis" else X
            results.append(model.fit(rows, y).vote_matrix(rows[1:]))
    results.append(rpdask.DiscriminantAnalysis("quadratic").fit(X, y).predict_proba(X))
    for covariance in "diag", "full":
        model = rpdask.MixtureModel(2, covariance=covariance, n_init=1, max_iter=3, **serial)
        results.append(model.fit(X).predict_proba(X))
    results.append(rescaling.place(X, np.arange(d + 2), np.sort(X[:11].T).copy()))
    projected = X.T[None].copy()
    grown = trees.grow(projected, np.sort(y), 2, np.ones(1, np.uint64))
    results.append(trees.vote(projected, grown))
    results.append(kmeans.kmeans(X.T, 3, 2, np.uint64(1))[0])
    _, bounds = sort_by_class(y)
    for pooled in True, False:
        rules = chunked.fit_rules(chunked.find_moments(projected, bounds, pooled))
        results.append(chunked.score_rows(projected, ClassBounds(bounds, bounds, True), rules)[1])
    return results


# The rows leave tiles whole, nearly empty and nearly full. The last case searches by the tree.
@pytest.mark.parametrize(("n_rows", "d"), [(48, 1), (49, 4), (63, 9), (1301, 2)])
def test_kernels_stay_inside_their_arrays(monkeypatch, n_rows, d):
    expected = use_every_kernel(n_rows, d)
    kernels, called = set(), set()
    for name, module in list(sys.modules.items()):
        for attribute, value in list(vars(module).items()) if name.startswith("rpdask.") else ():
            if is_jitted(value) and not value.targetoptions.get("no_cpython_wrapper"):
                kernels.add(value)
                monkeypatch.setattr(module, attribute, with_guards(value, called))
    for result, wanted in zip(use_every_kernel(n_rows, d), expected, strict=True):
        np.testing.assert_array_equal(result, wanted)
    assert called == kernels
