"""Counts, depths and the levels of whole rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits

import rpdask
from rpdask import AutoRPEnsembleClassifier
from rpdask.data.normalizing import Normalization, looks_like_counts

RNG = np.random.default_rng(0)
LABELS = np.arange(160) % 2
LOG_MEANS = RNG.normal(2, 1.8, 600) + np.outer(LABELS, RNG.normal(0, 0.25, 600))
COUNTS = RNG.poisson(np.exp(LOG_MEANS + RNG.normal(0, 0.3, LOG_MEANS.shape)))


def auto(**options):
    return AutoRPEnsembleClassifier(n_blocks=100, random_state=0, **options)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_each_normalisation_has_its_textbook_value(form):
    X = np.array([[1.0, 2, 5, 0], [4, 4, 8, 16], [0, 0, 0, 0]])
    logs = np.log([[1, 2, 5, 0.5], [4, 4, 8, 16], [1, 1, 1, 1]])
    expected = {
        "log_cpm": np.log1p(X * [[4 / 8], [4 / 32], [0]]),
        "clr": logs - logs.mean(axis=1, keepdims=True),
        "center": X - X.mean(axis=1, keepdims=True),
    }
    for kind, values in expected.items():
        found = Normalization(kind, 4).apply(form(X))
        np.testing.assert_allclose(sparse.csr_array(found).toarray(), values, atol=1e-12)


def test_only_sequencing_counts_are_recognised():
    others = {
        "logarithms": np.log1p(COUNTS),
        "genotypes": RNG.binomial(2, 0.3, (50, 3000)),
        "words": RNG.poisson(3 / (10 + np.arange(2000)), (50, 2000)),
        "pixels": np.tile(load_digits().data, 10),
        "a narrow table": COUNTS[:, :30],
    }
    assert [name for name, X in others.items() if looks_like_counts(X)] == []
    assert looks_like_counts(COUNTS)
    assert looks_like_counts(sparse.csr_array(COUNTS.astype(np.float32)))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_depth_of_counts_does_not_matter(folder, form):
    rpdask.save(auto().fit(form(COUNTS[:80]), LABELS[:80]), "model.rpd")
    clf = rpdask.load("model.rpd")
    assert clf.normalize_ == "log_cpm"
    new = COUNTS[80:]
    np.testing.assert_array_equal(clf.vote_shares(form(8 * new)), clf.vote_shares(new))
    assert clf.score(np.random.default_rng(0).binomial(new, 0.05), LABELS[80:]) > 0.9


def test_a_shift_of_whole_rows_of_logarithms_hardly_matters():
    X = np.log2(COUNTS + 1.0)
    clf = auto().fit(X[:60], LABELS[:60])
    assert clf.normalize_ is None
    assert [clf.score(X[60:] + shift, LABELS[60:]) > 0.95 for shift in (-1, 0, 1)] == [True] * 3


def test_logarithms_are_not_taken_twice():
    with pytest.raises(ValueError, match="normalize='clr' takes counts or intensities"):
        auto(normalize="clr").fit(LOG_MEANS, LABELS)
    with pytest.raises(ValueError, match="normalize must be one of"):
        auto(normalize="tpm").fit(COUNTS, LABELS)


def test_the_command_says_what_it_chose_and_fills_absent_genes_at_a_rows_depth(run):
    genes = pd.DataFrame(COUNTS).add_prefix("gene_")
    genes[:80].assign(label=LABELS[:80]).to_csv("deep.csv", index=False)
    shallow = np.random.default_rng(0).binomial(genes[80:], 0.05)
    pd.DataFrame(shallow, columns=genes.columns).iloc[:, 150:].to_csv("shallow.csv", index=False)
    fit = "fit deep.csv --label label --blocks 100 --seed 0 -o model.rpd"
    assert "Rows are not normalised." in run(fit, "--normalize", "none").stderr
    assert "(log_cpm), since the values look like raw counts" in run(fit).stderr
    run("predict model.rpd shallow.csv --fill-absent -o predictions.csv")
    predictions = pd.read_csv("predictions.csv")
    assert (predictions["prediction"] == LABELS[80:]).mean() > 0.9
    assert (predictions["probability_1"] - 0.5).abs().mean() > 0.3


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_an_empty_row_has_log_ratios_of_exactly_zero(dtype):
    assert not Normalization("clr").apply(np.zeros((1, 400), dtype)).any()
