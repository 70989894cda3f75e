"""The search among wide rows, at a cost for each candidate that is free of their width.

With K = X X' and Q = X' K^(-1/2), a Gaussian projection A acts on the rows only through the small
Gaussian matrix A Q. So candidates are drawn small and applied to K^(1/2), and only a winner is
completed with its part outside the rows' span. See docs/method.md.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rpdask._typing import Floats, Keys
from rpdask.data.rows import DenseRows, Rows
from rpdask.ensemble.projections import ProjectionKind, Projections
from rpdask.ensemble.space import Space
from rpdask.execution.blas import one_blas_thread
from rpdask.kernels.draws import normals
from rpdask.kernels.frames import orthonormalize

_MAX_ROWS = 5000  # Beyond, factoring K takes minutes.
_MIN_EIGENVALUE = 1e-8  # As a share of the largest. A smaller one counts as zero.
_TOLERANCE = 1e-9
_CELLS_LIFTED_AT_ONCE = 2**22


@dataclass(frozen=True)
class RowSpace(Space):
    """A space whose `rows` are K^(1/2), followed for Haar projections by zero features."""

    original: Rows
    root: Floats  # K^(1/2) in full, even if `rows` has been restricted to a fold
    inverse_root: Floats  # K^(-1/2), zero on K's null space

    def draw(self, keys: Keys) -> Projections:
        """Draw each candidate's small matrix A Q."""
        d = self.n_components
        n, p = self.original.shape
        if self.kind == "gaussian":
            return Projections(None, normals(keys, (d, n), p**-0.5))
        # Gram-Schmidt needs only the inner products of the other p - n coordinates. Those are
        # Wishart, so d coordinates that hold Bartlett's triangular factor can stand in.
        draws = normals(keys, (d, n + d), 1.0)
        diagonal = np.arange(d)
        uniform = special.ndtr(draws[..., diagonal, n + diagonal].astype(np.float64))
        draws[..., n:] = np.tril(draws[..., n:])
        draws[..., diagonal, n + diagonal] = np.sqrt(special.chdtri(p - n - diagonal, uniform))
        return Projections(None, orthonormalize(draws))

    def lift(self, winners: Projections, keys: Keys) -> Projections:
        """Complete the winners to projections of the original features, a few at a time."""
        lifted = np.empty((*winners.shape, self.original.n_features), np.float32)
        step = max(_CELLS_LIFTED_AT_ONCE // lifted[0].size, 64 // winners.shape[1], 1)
        for start in range(0, len(keys), step):
            some = slice(start, start + step)
            lifted[some] = self._complete(winners[some], keys[some])
        return Projections(None, lifted)

    def _complete(self, winners: Projections, keys: Keys) -> Floats:
        """Draw each winner's part outside the rows' span."""
        n, p = self.original.shape
        inside = winners.to_matrices(self.rows.n_features)[..., :n]
        fresh = normals(keys, (winners.shape[1], p), p**-0.5)
        if self.kind == "gaussian":
            return self._replace_inside(fresh, inside)
        spanned = inside @ self.root @ self.inverse_root
        missing = np.eye(self.n_components) - spanned @ spanned.mT
        outside = orthonormalize(self._replace_inside(fresh, np.zeros_like(inside)))
        return self._replace_inside(np.linalg.cholesky(missing) @ outside, inside)

    def _replace_inside(self, projections: Floats, inside: Floats) -> Floats:
        """Keep the projections' part outside the rows' span, and put `inside` Q' within it."""
        flat = projections.reshape(-1, projections.shape[-1])
        present = self.original.combine_features(flat) @ self.inverse_root
        change = (inside.reshape(len(flat), -1) - present) @ self.inverse_root
        result = self.original.combine_rows(change)
        result += flat
        return result.reshape(projections.shape)

    def is_accurate(self) -> bool:
        """Tell whether one trial projection gives the same rows here as among the features.

        It may not, since K squares the spread between large and small features.
        """
        keys = np.zeros((1, 1), np.uint64)
        candidate = self.draw(keys)
        expected = candidate.apply(self.rows)
        completed = Projections(None, self._complete(candidate[0], keys[0] + 1))
        found = completed[None].apply(self.original)
        return bool(np.linalg.norm(found - expected) <= _TOLERANCE * np.linalg.norm(expected))


def saves_work(
    shape: tuple[int, int], n_stored: int, kind: ProjectionKind, n_components: int
) -> bool:
    """Tell whether rows are so few and so wide that a search among them is quicker."""
    n, p = shape
    wide = p > 1.5 * n + n_components and n <= _MAX_ROWS and n * n <= 100 * n_stored
    return wide and kind in ("gaussian", "haar")


@one_blas_thread()
def cheapest_space(rows: Rows, kind: ProjectionKind, n_components: int) -> Space:
    """Choose the row space where it saves work and loses nothing, and else the features."""
    if saves_work(rows.shape, rows.n_stored, kind, n_components):
        space = row_space(rows, kind, n_components)
        if space.is_accurate():
            return space
    return Space(rows, kind, n_components)


def row_space(rows: Rows, kind: ProjectionKind, n_components: int) -> RowSpace:
    """Factor the rows, of which there must be at least `n_components` fewer than features."""
    values, vectors = np.linalg.eigh(rows.gram())
    kept = values > _MIN_EIGENVALUE * values[-1]
    roots = np.sqrt(values[kept])
    vectors = vectors[:, kept]
    root = (vectors * roots) @ vectors.T  # Symmetric, so the eigenvectors' signs cannot matter.
    small = DenseRows(np.pad(root, ((0, n_components), (0, 0))) if kind == "haar" else root)
    inverse_root = (vectors / roots) @ vectors.T
    return RowSpace(small, kind, n_components, original=rows, root=root, inverse_root=inverse_root)
