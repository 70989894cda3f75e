import struct
import zlib

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from samples import blobs
from scipy import special, stats
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from rpdask import MixtureModel, RPEnsembleClustering, load, save
from rpdask.estimators import mixture
from rpdask.jobs.segmentation import read_pixels
from rpdask.mixtures.cuckoo import levy_step

X, y = blobs(403, 3, 3, gap=7)
every_covariance = pytest.mark.parametrize("covariance", ["diag", "tied", "full"])


def fitted(rows, k=3, **options):
    return MixtureModel(k, **{"random_state": 0, **options}).fit(rows)


def mixed_table():
    rng = np.random.default_rng(0)
    colours = np.array(["red", "green", "blue"])[np.where(rng.random(len(y)) < 0.8, y, 0)]
    table = pd.DataFrame({"colour": colours, "size": X[:, 0], "flag": y == 1, "mass": X[:, 1]})
    return table.astype({"flag": object}).mask(rng.random(table.shape) < 0.1)


@every_covariance
@pytest.mark.parametrize("n_iter", [1, 7])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_iterations_match_scikit_learn(covariance, n_iter):
    rows = blobs(403, 3, 3)[0] * [1, 30, 0.1] + 3
    precisions = 1 / rows.var(axis=0)
    shaped = {
        "diag": [precisions] * 3,
        "tied": np.diag(precisions),
        "full": [np.diag(precisions)] * 3,
    }
    start = {"weights_init": [0.2, 0.3, 0.5], "means_init": rows[:3], "max_iter": n_iter, "tol": 0}
    start["precisions_init"] = np.array(shaped[covariance])
    ours = MixtureModel(3, covariance=covariance, **start).fit(rows)
    theirs = GaussianMixture(3, covariance_type=covariance, reg_covar=0, **start).fit(rows)
    for name in "weights_", "means_", "covariances_", "precisions_", "lower_bound_", "n_iter_":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9)
    for name in "predict_proba", "score_samples", "score", "bic", "aic":
        np.testing.assert_allclose(
            getattr(ours, name)(rows), getattr(theirs, name)(rows), 1e-9, 1e-12
        )


def test_iris_reaches_wekas_likelihood():
    iris = load_iris().data
    iris[[34, 37]] = [4.9, 3.1, 1.5, 0.1]  # Weka has UCI's copy, with its two slips.
    assert fitted(iris).score(iris) > -2.054997 - 1e-3


def test_levels_and_missing_cells_against_the_formulas():
    table = mixed_table()
    model = fitted(table, tol=1e-13, max_iter=1000)
    summary, logs = model.summary(), np.tile(np.log(model.weights_), (len(table), 1))
    for name, cells in table.items():
        known = cells.notna().to_numpy()
        if name in ("size", "mass"):
            logs[known] += stats.norm(*summary.loc[name].to_numpy()).logpdf(
                cells[known].to_numpy()[:, None]
            )
        else:
            logs[known] += np.log([summary.loc[name].T[level] for level in cells[known]])
    np.testing.assert_allclose(model.score_samples(table), special.logsumexp(logs, axis=1))
    members = pd.DataFrame(special.softmax(logs, axis=1))
    seen, red = members[table["colour"].notna()].sum(), members[table["colour"] == "red"].sum()
    np.testing.assert_allclose(summary.loc["colour", "red"], (1 + red) / (3 + seen), 1e-5)
    means = members.mul(table["size"], axis=0).sum() / members[table["size"].notna()].sum()
    np.testing.assert_allclose(summary.loc["size", "mean"], means, 1e-5)
    assert adjusted_rand_score(y, model.predict(table)) > 0.8


def test_a_new_level_is_a_missing_one():
    table = mixed_table()
    model = fitted(table)
    np.testing.assert_array_equal(
        model.predict_proba(table.assign(colour="mauve")),
        model.predict_proba(table.assign(colour=None)),
    )


@pytest.mark.parametrize("criterion", ["cv", "bic"])
@pytest.mark.parametrize("search", ["restarts", "cuckoo"])
def test_the_number_of_clusters_is_found(criterion, search):
    model = fitted(X, None, criterion=criterion, search=search, max_passes=200)
    assert model.n_components_ == 3
    assert adjusted_rand_score(y, model.predict(X)) > 0.9


@every_covariance
def test_units_constant_columns_and_threads_change_nothing(covariance):
    units, plain = np.array([1e-9, 1, 1e12]), fitted(X, covariance=covariance, n_jobs=1)
    rows = np.c_[X * units + [0, 1e6, 0], np.full(len(X), 7.0)]
    changed = fitted(rows, covariance=covariance, n_jobs=2, n_init=1)
    assert adjusted_rand_score(changed.predict(rows), plain.predict(X)) == 1
    assert changed.score(rows) == pytest.approx(plain.score(X) - np.log(units).sum(), abs=1e-5)
    assert np.isfinite(changed.predict_proba([[1e300, 0, -1e300, 3]])).all()


@every_covariance
@pytest.mark.parametrize("search", ["restarts", "cuckoo"])
def test_repeated_values_make_no_spike(covariance, search):
    rows = np.repeat(X[:4].round(), 20, axis=0)[:, [0, 1, 2, 0]]
    model = fitted(rows, 4, covariance=covariance, search=search, max_passes=200)
    assert len(set(model.predict(rows))) == 4
    assert model.score(rows) < 4 * np.log(1 / 0.02)  # No deviation is below a fiftieth of a step.


@every_covariance
def test_samples_follow_the_model(covariance):
    model = fitted(X, covariance=covariance)
    rows, labels = model.sample(20_000)
    np.testing.assert_allclose(rows[labels == 1].mean(axis=0), model.means_[1], atol=0.08)
    assert model.score(rows) == pytest.approx(model.score(X), abs=0.05)
    assert list(fitted(mixed_table()).sample(5)[0]) == list(mixed_table())


@every_covariance
def test_a_tall_dask_array_is_fitted_by_chunks(monkeypatch, covariance):
    expected = fitted(X, covariance=covariance, tol=1e-12)
    monkeypatch.setattr(mixture, "MAX_SEARCH_ROWS", 100)
    monkeypatch.setattr(da.Array, "__array__", lambda *_, **__: pytest.fail("it was gathered"))
    rows = da.from_array(X, (90, 2))
    model = fitted(rows, covariance=covariance, tol=1e-12)
    assert model.score(rows) == pytest.approx(expected.score(X), abs=1e-8)
    assert adjusted_rand_score(model.predict(rows).compute(), expected.predict(X)) == 1


def test_cuckoo_search_beats_restarts_on_many_uneven_clusters():
    rng = np.random.default_rng(0)
    labels = rng.choice(20, 1500, p=rng.dirichlet(np.full(20, 2)))
    rows = (
        rng.uniform(0, 30, (20, 2))[labels]
        + rng.normal(size=(1500, 2)) * rng.uniform(0.1, 1.5, (20, 2))[labels]
    )
    cuckoo = fitted(rows, 20, search="cuckoo", max_passes=800, n_jobs=2)
    restarts = fitted(rows, 20, n_init=12)
    assert cuckoo.n_passes_ <= min(restarts.n_passes_, 800)
    assert cuckoo.score(rows) > restarts.score(rows)
    again = fitted(rows, 20, search="cuckoo", max_passes=800, n_jobs=1)
    np.testing.assert_array_equal(again.means_, cuckoo.means_)


def test_levy_steps_follow_mantegna():
    rng = np.random.default_rng(0)
    expected = rng.normal(0, 0.6966, 20_000) / np.abs(rng.normal(size=20_000)) ** (1 / 1.5)
    assert stats.ks_2samp([levy_step(rng) for _ in range(20_000)], expected).pvalue > 0.01


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.tile(X[:2], (9, 1)), {}, "2 distinct rows, too few for 3"),
        (np.c_[X, np.full(len(X), np.nan)], {}, "Column 3 has no values"),
        (np.ones((9, 2)), {}, "No column varies"),
        (mixed_table(), {"covariance": "full"}, "'colour' holds levels"),
        (np.where(X > 3, np.nan, X), {"covariance": "tied"}, "missing cells"),
        (X, {"nominal": [5]}, "nominal holds 5"),
        (X, {"means_init": X[:2]}, "means_init must be"),
    ],
)
def test_refusals(rows, options, message):
    with pytest.raises(ValueError, match=message):
        fitted(rows, **options)


def test_ensemble_clustering_of_wide_rows():
    (rows, labels), (new, new_labels) = (
        blobs(70, 800, 3, gap=2.5),
        blobs(70, 800, 3, gap=2.5, seed=1),
    )
    model = RPEnsembleClustering(3, n_blocks=30, block_size=3, random_state=0).fit(rows)
    assert adjusted_rand_score(labels, model.labels_) > 0.9
    assert adjusted_rand_score(new_labels, model.predict(new)) > 0.9
    np.testing.assert_array_equal(model.predict(rows), model.labels_)


def test_the_mixture_command(run, folder):
    mixed_table().assign(kind=y, blank=None).rename_axis("id").to_csv("data.csv")
    result = run("mixture data.csv --label kind --seed 1 -k 3 -o clusters.csv --save model.rpd")
    assert "Adjusted Rand index: 0.8" in result.stdout
    assert "no values: 'blank'" in result.stderr
    assert run("predict model.rpd data.csv").stdout == (folder / "clusters.csv").read_text()
    pd.DataFrame(X).add_prefix("g").to_csv("numbers.csv", index=False)
    run("mixture numbers.csv --ensemble -k 3 --seed 1 -o clusters.csv")
    assert adjusted_rand_score(y, pd.read_csv("clusters.csv")["cluster"]) > 0.8


@pytest.mark.parametrize("form", ["RGB", "L", "RGBA", "P", "16-bit", "rotated"])
def test_segmenting_each_kind_of_image(run, form):
    truth = np.tile(np.arange(30) // 10, (20, 1))
    levels = 40 + 80 * truth[..., None] + np.random.default_rng(0).integers(-9, 9, (20, 30, 3))
    image, exif = Image.fromarray(levels.astype(np.uint8)), Image.Exif()
    if form == "16-bit":
        image = Image.fromarray((levels[..., 0] * 256).astype(np.uint16))
    elif form == "rotated":
        image, exif[0x0112] = image.transpose(Image.Transpose.ROTATE_90), 6
    else:
        image = image.quantize(60) if form == "P" else image.convert(form)
    if form == "RGBA":
        truth[:5] = 3
        image.putalpha(Image.fromarray(np.uint8(255 * (truth < 3))))
    image.save("in.png", exif=exif)
    run("segment in.png -k 3 -o out.png --seed 0")
    regions = np.asarray(Image.open("out.png"))
    assert regions.shape == truth.shape
    assert adjusted_rand_score(truth.ravel(), regions.ravel()) == 1


@pytest.mark.parametrize("nominal", [None, [3]])
def test_an_irrelevant_flag_does_not_become_the_clusters(nominal):
    rows, labels = blobs(300, 3, gap=9)
    rows = np.c_[rows, np.random.default_rng(0).integers(2, size=300)]
    model = fitted(rows, 2, nominal=nominal)
    assert list(model.levels_) == (nominal or [])
    assert adjusted_rand_score(labels, model.predict(rows)) > 0.9


def test_levels_of_any_kind_are_saved_and_respelled(run):
    table = mixed_table().assign(band=pd.cut(X[:, 2], 3))
    save(fitted(table), "model.rpd")
    np.testing.assert_array_equal(load("model.rpd").predict(table), fitted(table).predict(table))
    table.assign(colour=table["colour"].str.upper()).to_csv("new.csv", index=False)
    run("predict model.rpd new.csv -o out.csv")
    found = pd.read_csv("out.csv").filter(like="probability")
    np.testing.assert_allclose(found, fitted(table).predict_proba(table), atol=1e-6)


@pytest.mark.parametrize("method", ["score", "bic", "aic"])
def test_criteria_of_dask_collections_of_unknown_length(method):
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=3)
    criterion = getattr(fitted(X), method)
    assert criterion(frame.to_dask_array()) == pytest.approx(criterion(X))
    assert criterion(frame) == pytest.approx(criterion(X))


def test_a_polars_frame_is_read_like_a_pandas_one():
    table = mixed_table().drop(columns="flag")
    frame = pl.from_pandas(table)
    np.testing.assert_array_equal(
        fitted(frame).predict_proba(frame), fitted(table).predict_proba(table)
    )


def png_of(samples):
    """A 16-bit colour PNG, which Pillow cannot write."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    height, width, n_channels = samples.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[n_channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def tiff_of(samples, deflate):
    """A 16-bit colour TIFF. Pillow reads a compressed one through libtiff."""
    strip = samples.astype("<u2").tobytes()
    strip = zlib.compress(strip) if deflate else strip
    tags = {256: samples.shape[1], 257: len(samples), 258: 16, 259: 8 if deflate else 1, 262: 2}
    tags |= {273: 8 + 2 + 8 * 12 + 4, 277: 3, 279: len(strip)}
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + strip


@pytest.mark.parametrize("form", ["png", "png with opacity", "tiff", "deflated tiff"])
@pytest.mark.parametrize("step", [80, 5000])
def test_16_bit_colour_is_read_at_full_depth(run, folder, form, step):
    truth = np.tile(np.arange(30) // 10, (20, 1))
    samples = 40 + step * truth[..., None] + np.random.default_rng(0).integers(-9, 9, (20, 30, 4))
    if form != "png with opacity":
        samples = samples[..., :3]
    contents = png_of(samples) if "png" in form else tiff_of(samples, form == "deflated tiff")
    (folder / "in").write_bytes(contents)
    np.testing.assert_array_equal(read_pixels("in").values, samples[..., :3])
    run("segment in -k 3 -o out.png --seed 0")
    assert adjusted_rand_score(truth.ravel(), np.ravel(Image.open("out.png"))) == 1


def test_16_bit_grey_with_opacity_is_read_at_full_depth(folder):
    (folder / "in.png").write_bytes(png_of(np.array([[[7, 1], [300, 65535], [9, 0]]])))
    pixels = read_pixels("in.png")
    assert pixels.values[0, :, 0].tolist() == [7, 300, 9]
    assert pixels.visible.tolist() == [[True, True, False]]
