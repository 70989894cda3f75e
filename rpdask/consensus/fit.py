"""Fit the ensemble for one number of clusters, or for several and choose among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rpdask._typing import Floats, Integers, Matrix
from rpdask.consensus import merging, significance
from rpdask.consensus.embedding import Embedding, learn_embedding
from rpdask.data.folds import random_rows
from rpdask.data.seeds import derive_seed, shuffler
from rpdask.ensemble.blocks import Blocks
from rpdask.ensemble.search import Search
from rpdask.execution.batches import split
from rpdask.execution.fingerprints import digest
from rpdask.fitting.planning import EnsembleSettings, LabelledRows, plan_search
from rpdask.fitting.runner import Runner

MAX_ROWS = 2000  # Of more, a sample is clustered, and the others are assigned to its clusters.
_MAX_TESTED_ROWS = 400  # The test runs k-means thousands of times, and needs few rows.
LEVEL = 0.02  # Of the test for any clusters at all.
STABLE = 0.85  # The mean Jaccard index from which Hennig calls a cluster highly stable.


@dataclass(frozen=True)
class Candidate:
    """One number of clusters, and how its blocks are fitted."""

    k: int
    n_coordinates: int
    settings: EnsembleSettings


class Consensus(NamedTuple):
    """The merged blocks of one number of clusters."""

    blocks: Blocks
    numbering: Integers  # (n_blocks, k)
    stabilities: Floats  # (k,)


class Clustering(NamedTuple):
    """A finished fit."""

    embedding: Embedding
    consensus: Consensus
    selection: dict[str, Floats | Integers]  # What each k scored. Empty if k was given.


def count_coordinates(k: int) -> int:
    """Choose how many principal components are searched for k clusters."""
    return 2 * k + 8


def fit_clustering(
    X: Matrix, candidates: Sequence[Candidate], normalize: str | None, runner: Runner
) -> Clustering:
    """Cluster the rows. Several candidates must begin with k = 1, and one of them is chosen."""
    n_axes = max(candidate.n_coordinates for candidate in candidates) + 1
    embedding = learn_embedding(X, n_axes, normalize, candidates[0].settings.standardize)
    components = embedding.components(X)
    jobs = {
        f"{candidate.k} clusters": (
            _plan(candidate, embedding, components, runner.seed),
            candidate.settings.n_blocks,
        )
        for candidate in candidates
    }
    merged = [
        _merge(blocks, candidate.k, runner.seed)
        for candidate, blocks in zip(candidates, runner.run(jobs).values(), strict=True)
    ]
    if len(candidates) == 1:
        return Clustering(embedding, merged[0], {})

    stabilities = np.array([consensus.stabilities.min() for consensus in merged[1:]])
    p_values = _test(candidates[1:], embedding, components, runner)
    selection = {
        "n_clusters": np.array([candidate.k for candidate in candidates[1:]]),
        "stability": stabilities,
        "p_value": p_values,
    }
    chosen = choose(stabilities, p_values)
    return Clustering(embedding, merged[0 if chosen is None else chosen + 1], selection)


def choose(stabilities: Floats, p_values: Floats) -> int | None:
    """Of the significant k, find the last that is stable, or else the most stable."""
    significant = np.flatnonzero(p_values <= LEVEL)
    if not significant.size:
        return None
    enough = min(STABLE, stabilities[significant].max())
    return int(significant[stabilities[significant] >= enough][-1])


def _plan(candidate: Candidate, embedding: Embedding, components: Floats, seed: int) -> Search:
    coordinates = embedding.coordinates(components, candidate.n_coordinates)
    settings = replace(candidate.settings, standardize=False)  # The embedding has done it.
    plan = plan_search(settings, LabelledRows(coordinates, np.zeros(len(coordinates), np.int64)))
    return replace(plan.seeded(derive_seed(seed, candidate.k)), origin=(digest(coordinates),))


def _merge(blocks: Blocks, k: int, seed: int) -> Consensus:
    numbering = merging.merge(blocks.votes, k, derive_seed(seed, "consensus"))
    labels = merging.vote_shares(blocks.votes, numbering).argmax(axis=1)
    return Consensus(blocks, numbering, merging.cluster_stabilities(blocks.votes, labels, k))


def _test(
    candidates: Sequence[Candidate], embedding: Embedding, components: Floats, runner: Runner
) -> Floats:
    widths = {candidate.k: candidate.n_coordinates for candidate in candidates}
    seed = derive_seed(runner.seed, "rotations")
    tested = random_rows(len(components), _MAX_TESTED_ROWS, shuffler(seed))
    test = significance.RotationTest(embedding, components[tested], widths, seed)
    n_runs = significance.N_ROTATIONS + 1
    seconds = test.seconds_per_rotation
    batches = split(n_runs, runner.executor.batch_size(n_runs * seconds, seconds))
    shares = runner.executor.map(
        significance.unexplained_shares, test, batches, "rotation", runner.options.progress
    )
    return significance.p_values(np.concatenate(shares))
