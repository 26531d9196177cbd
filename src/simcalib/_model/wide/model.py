"""The model of a wide table: factors and a noise for each column, with nothing of size d x d."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._inputs.scalars import check_choice, check_count
from ..._io.container import require
from ..._kernels import Array, Floats
from ..._kernels.model.filling import FillKernel
from ..._runtime.blocks import slices
from ..._runtime.lazy import lazy
from ..base import Neighbors, Posterior
from ..gaussian.covariance import Factored, Loadings
from ..gaussian.factor_scores import FactorSolver, Scores
from ..gaussian.gap_covariance import GapCovariance
from ..holdout.copies import row_hashes
from ..table.model import TableModel

# A count of factors; "rows", where the rows themselves are those; "full"; or None to choose.
Rank = int | str | None
# Unless more are asked for. A query costs their square times d.
MOST_FACTORS = 512
# Rows that are conditioned together.
BLOCK_ROWS = 128
# Fewer fills may all lie near the mean by chance.
TELLING_GAPS = 30


def check_rank(rank: Any) -> Rank:
    if isinstance(rank, str):
        return check_choice(rank, "rank", ("rows", "full"))
    return None if rank is None else check_count(rank, "rank")


@dataclass(frozen=True, eq=False, repr=False)
class WideModel(TableModel):
    """It conditions many rows at once. Its kernel, for numba, gives the same means, and variances
    that differ a little."""

    # For a model of the rows: a hash of each as it was fitted, rising, and its share of the usual
    # variance. Such a row is among the factors, so conditioning cannot tell how well the other
    # rows predict it.
    keys: Array | None = None
    spreads: Floats | None = None

    @property
    def is_by_rows(self) -> bool:
        return self.keys is not None

    def knowing(self, rows: Floats, spreads: Floats) -> Self:
        keys = row_hashes(rows)
        return replace(self, keys=np.sort(keys), spreads=spreads[np.argsort(keys)])

    @property
    def rank(self) -> int | str:
        return "rows" if self.is_by_rows else super().rank

    @lazy
    def _solver(self) -> FactorSolver:
        covariance = self.distribution.covariance
        assert isinstance(covariance, Factored)
        return FactorSolver.of(covariance.split()[0], covariance.diagonal(), self.dtype)

    @property
    def work_per_row(self) -> float:
        return 30.0 * self.distribution.covariance.split()[0].size

    def _blocks(self, n_rows: int) -> Iterator[slice]:
        return slices(n_rows, BLOCK_ROWS)

    def _solve(self, rows: Floats, deviations: Floats) -> Scores:
        centred = self.standardize(rows) - self.distribution.mean
        found = self._solver.solve(centred, ~np.isnan(centred))
        deviations[:] = self._solver.variances(found)
        if self.keys is not None and self.spreads is not None:
            keys = row_hashes(rows)
            at = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
            deviations *= np.where(self.keys[at] == keys, self.spreads[at], 1)[:, None]
        means = self._solver.means(found).astype(float, copy=False)
        np.maximum(deviations, self._least_variances(centred, means), out=deviations)
        assert isinstance(self._kernel, FillKernel)
        self._kernel.restore(rows, means, np.ascontiguousarray(found.squares), deviations)
        return found

    def _least_variances(self, centred: Floats, means: Floats) -> Floats:
        """Hidden entries cannot show that a row's real gaps are unlike them, as when no row has
        both those columns and the row's own. Its fills then stay at the mean, and the variances
        rise to the columns' own."""
        marginals, gaps = self.scale.marginals, np.isnan(centred)
        sizes = np.nansum(centred**2, axis=1) / np.maximum(~gaps @ marginals, 1e-300)
        expected, counts = sizes * (gaps @ marginals), gaps.sum(axis=1)
        explained = np.sum(means**2, axis=1, where=gaps) / np.maximum(expected, 1e-300)
        shares = (1 - explained).clip(0) ** 8 * (counts >= TELLING_GAPS) * sizes.clip(max=1)
        return np.outer(shares / self.factors.of_fills(counts / gaps.shape[1]), marginals)

    def _run(
        self, rows: Floats, neighbors: Neighbors, n_threads: int, **outputs: Floats
    ) -> tuple[Floats, Floats]:
        if neighbors:
            return super()._run(rows, neighbors, n_threads, **outputs)
        self._solve(rows, outputs.get("deviations", np.empty(rows.shape)))
        return np.ones((len(rows), 1)), np.ones(len(rows))

    def posterior(self, row: Floats, neighbors: Neighbors) -> Posterior:
        """Any neighbours change its means and variances, but not its correlations."""
        block, gaps = row[None].copy(), np.flatnonzero(np.isnan(row))
        found = self._solve(block, deviations := np.zeros(block.shape))
        if neighbors:
            deviations = self.deviations(block := row[None].copy(), 1, neighbors)
        factors = self._solver.whitened[:, gaps] / np.sqrt(found.precisions.T, dtype=float)
        covariance = GapCovariance(factors, np.ones(len(gaps)))
        units = deviations[0, gaps] / np.sqrt(covariance.diagonal())
        return Posterior(block[0], 1.0, gaps, covariance, units)

    def learning(self, standard: Floats, n_prior: float) -> Self:
        """From more rows, beside which it stands for `n_prior`. It fills them, and keeps the
        leading directions of both. What it drops becomes noise."""
        mean, covariance, _ = self.distribution
        (factors, noise), is_observed = covariance.split(), ~np.isnan(standard)
        share = n_prior / (n_prior + len(standard))
        filled, noise = standard - mean, share * noise
        for some in self._blocks(len(filled)):
            found = self._solver.solve(filled[some], is_observed[some])
            np.copyto(filled[some], self._solver.means(found), where=~is_observed[some])
        noise += np.sum(~is_observed, axis=0) * covariance.split()[1] / n_prior
        shift = (1 - share) * filled.mean(axis=0)
        filled = (filled - shift) / np.sqrt(n_prior + len(standard))
        count = len(factors) + self.is_by_rows * max(
            0, min(len(filled), MOST_FACTORS - len(factors))
        )
        factors = np.vstack([factors, -shift]) * share**0.5
        for some in slices(len(filled), MOST_FACTORS):
            both = np.vstack([factors, filled[some]])
            factors = np.linalg.eigh(both @ both.T)[1][:, : -count - 1 : -1].T @ both
            noise += (np.sum(both**2, axis=0) - np.sum(factors**2, axis=0)).clip(0)
        learned = Loadings(factors, noise, ridge=covariance.ridge)
        return replace(
            self, distribution=self.distribution._replace(mean=mean + shift, covariance=learned)
        )

    def state(self) -> dict[str, Any]:
        known = {"fitted.keys": self.keys, "fitted.spreads": self.spreads}
        return super().state() | (known if self.is_by_rows else {})

    @classmethod
    def restore(cls, state: dict[str, Any], weights: dict[str, float], d: int) -> Self:
        keys, spreads = state.get("fitted.keys"), state.get("fitted.spreads")
        if keys is not None:
            require(
                spreads is not None and spreads.shape == keys.shape == (len(keys) or 1,), "fitted"
            )
        return replace(super().restore(state, weights, d), keys=keys, spreads=spreads)
