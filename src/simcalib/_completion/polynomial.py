"""The methods of polynomial matrix completion, which fill all the rows of a table together.

Their tables are standardised.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from .._kernels import Floats
from .._runtime.blocks import slices
from .._runtime.lazy import lazy
from .._runtime.progress import CountStep, progress_bar
from . import kfmc, lrmc, spectral
from .adam import has_settled
from .dictionary import MOST_ATOMS, Dictionary
from .mercer import Mercer
from .method import CompletionInfo, Method, Settings, Steps
from .reliability import column_weights

# KFMC fills so many rows in about the time of one of its steps.
ROWS_PER_STEP = 256


class Polynomial(Method):
    """`shrinks` turns on the guard of reliability.py."""

    is_guarded: ClassVar[bool] = True

    def __init__(self, table: Floats, settings: Settings, shrinks: bool = True) -> None:
        self._mercer = Mercer.of(table.shape[1], settings.degree, settings.width)
        self._settings = settings
        self._weights = np.ones(table.shape[1])
        self.filled: Floats = np.nan_to_num(table)
        self.info = CompletionInfo.of(settings.method)
        used = np.flatnonzero(~np.isnan(table).all(axis=1))
        if len(used) == 0:
            return
        table = table[used]
        with progress_bar(settings.progress, settings.method, self._n_steps(table)) as count_step:
            filled, self._atoms, steps = self._learn(table, count_step)
        self.info = CompletionInfo.of(settings.method, steps)
        if shrinks and self.is_guarded:
            self._weights = column_weights(table, filled, self._mercer, settings.rng)
        self.filled[used] = np.where(np.isnan(table), filled * self._weights, table)

    def fill(self, table: Floats) -> Floats:
        filled = np.nan_to_num(table)
        gaps = np.isnan(table)
        rows = gaps.any(axis=1) & ~gaps.all(axis=1)
        if rows.any():
            guesses = self._dictionary.fill(table[rows]) * self._weights
            filled[rows] = np.where(gaps[rows], guesses, table[rows])
        return filled

    @lazy
    def _dictionary(self) -> Dictionary:
        return Dictionary(self._atoms, self._mercer)

    @abstractmethod
    def _n_steps(self, table: Floats) -> int:
        """The most that `_learn` counts."""

    def _learn(self, table: Floats, count_step: CountStep) -> tuple[Floats, Floats, Steps | None]:
        """The filled table, the atoms that fill new rows, and the steps if it took any."""
        filled, steps = self._run(table, count_step) if np.isnan(table).any() else (table, None)
        return filled, filled[self._settings.rng.permutation(len(filled))[:MOST_ATOMS]], steps

    def _run(self, table: Floats, count_step: CountStep) -> tuple[Floats, Steps]:
        raise NotImplementedError


class Spectral(Polynomial):
    def _n_steps(self, table: Floats) -> int:
        n_blocks = 1 << ((len(table) - 1) // spectral.MAX_BLOCK_ROWS).bit_length()
        return n_blocks * (self._settings.max_iter or spectral.DEFAULT_STEPS)

    def _run(self, table: Floats, count_step: CountStep) -> tuple[Floats, Steps]:
        settings = self._settings
        n_steps = settings.max_iter or spectral.DEFAULT_STEPS
        objective = spectral.OBJECTIVES[settings.method]
        filled = table.copy()
        histories = []
        rough = table
        if len(table) > spectral.MAX_BLOCK_ROWS:
            # Rows whose gaps held the means would often land in the wrong block.
            rough = _fill_by_kfmc(table, self._mercer, settings, lambda count=1: None)[0]
        for rows in spectral.similar_blocks(rough, np.arange(len(table))):
            if np.isnan(table[rows]).any():
                filled[rows], history = spectral.complete_block(
                    table[rows], self._mercer, objective, n_steps, settings.rng, count_step
                )
                histories.append(history)
        total = np.sum(histories, axis=0)
        return filled, Steps(total, n_steps, has_settled(total))


class Kfmc(Polynomial):
    def _n_steps(self, table: Floats) -> int:
        n_steps = self._settings.max_iter or kfmc.DEFAULT_STEPS
        return n_steps + -(-len(table) // ROWS_PER_STEP)

    def _learn(self, table: Floats, count_step: CountStep) -> tuple[Floats, Floats, Steps]:
        filled, atoms, history = _fill_by_kfmc(table, self._mercer, self._settings, count_step)
        settled = has_settled(history[len(history) // 2 :] + 0.01 * history[0])
        return filled, atoms, Steps(history, len(history), settled)


class LowRank(Polynomial):
    is_guarded = False

    def _n_steps(self, table: Floats) -> int:
        return self._settings.max_iter or lrmc.DEFAULT_STEPS

    def _run(self, table: Floats, count_step: CountStep) -> tuple[Floats, Steps]:
        filled, history, converged = lrmc.complete_low_rank(table, self._n_steps(table), count_step)
        return filled, Steps(history, len(history), converged)


def _fill_by_kfmc(
    table: Floats, mercer: Mercer, settings: Settings, count_step: CountStep
) -> tuple[Floats, Floats, Floats]:
    """The filled table, the atoms, and the loss at each step."""
    n_steps = settings.max_iter or kfmc.DEFAULT_STEPS
    atoms, history = kfmc.learn_atoms(table, mercer, n_steps, settings.rng, count_step)
    filled, dictionary = table.copy(), Dictionary(atoms, mercer)
    for rows in slices(len(table), ROWS_PER_STEP):
        gappy = rows.start + np.flatnonzero(np.isnan(table[rows]).any(axis=1))
        filled[gappy] = dictionary.fill(table[gappy])
        count_step()
    return filled, atoms, history
