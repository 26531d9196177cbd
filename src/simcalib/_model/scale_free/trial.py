"""The hold-out of the scale-free model: rows that it forgets, with some features hidden."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from ..._kernels import Floats, Ids
from ..._kernels.scanning.metric import CosineKernel
from ..base import N_NEIGHBORS, Trial
from ..holdout.copies import near_copies
from ..holdout.split import HOLD_OUT_EVERY, TRIALS, HoldOut, count_trials, query_masks

if TYPE_CHECKING:
    from .model import ScaleFreeModel, UnitRows

# Past so many columns, the queries are fewer in proportion.
LONG_ROW = 512

to_unit_length = CosineKernel().normalize


class Forgetting(NamedTuple):
    """A trial, and what it needs to be repeated with another model of the same rows."""

    trial: Trial[ScaleFreeModel]
    forgotten: Floats  # the held-out rows and their near copies
    remembered: Ids  # the numbers of all the others
    passed: Ids  # for each of its m queries, the rows that may not be its neighbours

    @classmethod
    def of(cls, model: ScaleFreeModel, rows: UnitRows, seed: int, n_threads: int) -> Self:
        """On some of the `rows`, all of which the model has seen."""
        (n, d), rng = rows.shape, np.random.default_rng([seed, 1])
        # Queries with one mask share its Cholesky factor.
        count = 2 * min(count_trials(d), TRIALS) * min(1, LONG_ROW / d)
        masks = query_masks(max(HOLD_OUT_EVERY, int(count) // HOLD_OUT_EVERY), d, rng)
        numbers = rng.permutation(n)[: -(-(n - 1) // HOLD_OUT_EVERY)]
        sources = np.resize(numbers, HOLD_OUT_EVERY * len(masks) if n > 1 else 0)
        truth, masks = rows.take(sources), masks.repeat(HOLD_OUT_EVERY, axis=0)[: len(sources)]
        kept = masks.any(axis=1) & np.any(truth * ~masks, axis=1)
        holdout = HoldOut(sources[kept], truth[kept], masks[kept])
        passed = np.c_[holdout.rows, near_copies(holdout.truth, rows.kernel, n_threads)]
        gone = np.setdiff1d(passed, [-1])[: n - 1]
        blind = replace(model, pool=rows, most_neighbors=min(N_NEIGHBORS, n - 2), dtype=rows.dtype)
        made = cls(Trial(blind, holdout), rows.take(gone), np.delete(np.arange(n), gone), passed)
        return made.with_model(model).with_shortlist(0, n_threads)

    def with_model(self, model: ScaleFreeModel) -> Self:
        """With the prior of another model of the same rows, and its moment less the forgotten."""
        moment = model.moment.without(self.forgotten)
        blind = replace(self.trial.model, moment=moment, prior=model.prior)
        return self.with_blind(blind.with_weights())

    def with_weights(self, **weights: float) -> Self:
        return self.with_blind(self.trial.model.with_weights(**weights))

    def with_blind(self, model: ScaleFreeModel) -> Self:
        """With a model that has not seen the forgotten rows."""
        return self._replace(trial=self.trial._replace(model=model))

    def with_shortlist(self, shortlist: int, n_threads: int) -> Self:
        """With the neighbours that it finds by that."""
        model, holdout = replace(self.trial.model, shortlist=shortlist), self.trial.holdout
        near = model.neighbors(holdout.queries(), n_threads, self.passed) if holdout else None
        return self._replace(trial=Trial(model, holdout, near))

    def squares(self, moment: tuple[Floats, Floats], shrinkages: Floats, n_threads: int) -> Floats:
        """Two squared errors of each query's vector x against its row q, as (2, s, m) for the s
        `shrinkages`.

        That of its cosines, (x - q)'C(x - q) with C the split `moment`, sees mostly the leading
        directions. |x - q|^2 sees the small ones too, which tell close neighbours apart.
        """
        model, (_, q, _), near = self.trial
        to_unit_length(x := self.trial.holdout.queries())
        model.with_weights(shrinkage=1.0).compiled().run(x, near, n_threads)
        # Another shrinkage s only rescales x, by a = 1 / sqrt(|x|^2 + s (1 - |x|^2)).
        lengths = np.sum(x * x, axis=1)
        a = 1 / np.sqrt(lengths + shrinkages[:, None] * (1 - lengths))
        (factors, rest), errors = moment, x - q
        both = np.array([x, errors])
        times_c = both @ factors.T @ factors + (both @ rest if rest.ndim == 2 else both * rest)
        # a x - q = (a - 1) x + (x - q), so each form is quadratic in (a - 1, 1).
        forms = np.einsum("kimd,jmd->kijm", np.array([times_c, both]), both)
        steps = np.array([a - 1, np.ones_like(a)])
        return np.asarray(np.einsum("kijm,ism,jsm->ksm", forms, steps, steps).clip(0))
