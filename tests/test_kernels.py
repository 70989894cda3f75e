import os

import numpy as np
import pytest
from processes import python
from scipy import stats

from rpdask.data.rows import DenseRows
from rpdask.ensemble.learners import Linear, Nearest, Quadratic
from rpdask.ensemble.projections import draw_projections
from rpdask.kernels.draws import child_keys, normals, subsets
from rpdask.kernels.scoring import ClassBounds


def keys(n, seed=1):
    return child_keys(np.array(seed, np.uint64), range(n))


def test_keys_are_splitmix64():
    assert keys(2, seed=1234567).tolist() == [6457827717110365317, 3203168211198807973]
    assert child_keys(np.array(1, np.uint64), range(5, 8)).tolist() == keys(8)[5:].tolist()


def test_normals_are_normal_and_independent():
    draws = normals(keys(20_000), (3, 17), 2.0).reshape(20_000, -1).astype(float) / 2
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    assert np.mean(np.abs(draws) > 3.5) == pytest.approx(2 * stats.norm.sf(3.5), rel=0.15)
    for values in draws, draws**2:
        assert np.abs(np.corrcoef(values.T) - np.eye(51)).max() < 4.5 / np.sqrt(20_000)


def test_a_draw_depends_on_its_key_alone():
    together = normals(keys(9), (3, 7), 1.0)
    np.testing.assert_array_equal(normals(keys(9)[4:5], (3, 7), 1.0)[0], together[4])


def test_subsets_are_uniform_without_repeats():
    pairs = subsets(keys(6000), 2, 4)
    counts = np.bincount(4 * pairs[:, 0] + pairs[:, 1], minlength=16).reshape(4, 4)
    assert not counts.diagonal().any()
    assert stats.chisquare(counts[~np.eye(4, dtype=bool)]).pvalue > 0.01


def test_haar_frames_are_orthonormal_and_uniform():
    frames = draw_projections("haar", keys(5000), 3, 3).weights
    np.testing.assert_allclose(frames @ frames.mT, np.tile(np.eye(3), (5000, 1, 1)), atol=1e-9)
    for row in range(3):  # A coordinate of a uniform point on the sphere is uniform.
        assert stats.kstest(frames[:, row, 0], "uniform", (-1, 2)).pvalue > 0.01


@pytest.mark.parametrize("spread", [1, 30, 1000])
@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("leave_out", [False, True])
@pytest.mark.parametrize("learner", [Linear(), Quadratic(), Nearest((3, 4, 11), (0, 1, 2))])
def test_float32_brackets_the_exact_count(learner, leave_out, rounded, spread):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(12, 150)) + spread * rng.normal(size=150)
    rows = DenseRows((columns.round() if rounded else columns) / 4096)
    bounds = np.array([0, 20, 70, 150])
    layout = ClassBounds(bounds, bounds, leave_out)
    candidates = draw_projections("axis" if rounded else "gaussian", keys(1000)[:, None], 4, 12)
    lower_bounds, upper_bounds = learner.count_errors(
        candidates.apply(rows, np.float32), layout, keys(1000)
    )
    exact, _ = learner.count_errors(candidates.apply(rows), layout, keys(1000))
    assert ((lower_bounds <= exact) & (exact <= upper_bounds)).all()
    if spread == 1 and not rounded:
        assert np.mean(lower_bounds == upper_bounds) > 0.8


def test_the_cache_is_used_and_survives_damage(folder):
    def count_compiled():
        script = """
            import numpy as np
            from rpdask.kernels import draws
            assert draws.child_keys(np.array(1234567, np.uint64), range(1)) == 6457827717110365317
            print(len(draws._fill_keys.stats.cache_misses))
        """
        with python(script, env=os.environ | {"NUMBA_CACHE_DIR": str(folder)}) as process:
            return int(process.communicate()[0])

    assert (count_compiled(), count_compiled()) == (1, 0)
    (kept,) = (path for path in folder.rglob("*") if path.is_file())
    kept.write_bytes(kept.read_bytes()[:100])
    assert (count_compiled(), count_compiled()) == (1, 0)
    kept.unlink()
    kept.mkdir()  # Now it can be neither read nor written.
    assert count_compiled() == 1
    assert list(kept.parent.iterdir()) == [kept]
