"""Runs a method on a standardised table, and keeps what fills new rows."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._inputs.scalars import check_choice, check_count, check_random_state, check_real
from .._kernels import Floats
from .._runtime.diagnostics import ConvergenceWarning
from .._runtime.progress import CountStep, progress_bar
from . import kfmc, lrmc, spectral
from .adam import has_settled
from .dictionary import Dictionary
from .mercer import Mercer
from .reliability import column_weights

BOTH = "gaussian", "polynomial"
# The kernels of each method, its default first.
METHODS = {
    "pmc-w": BOTH,
    "pmc-s": BOTH,
    "nlmc": ("gaussian",),
    "vmc": ("polynomial",),
    "lrmc": ("linear",),
    "kfmc": BOTH,
}
MAX_DEGREE = 5
# Completed rows that the other methods keep, to fill new rows with.
MOST_KEPT_ROWS = 1000


class CompletionInfo(NamedTuple):
    objective: Floats
    iterations: int
    converged: bool


@dataclass(frozen=True)
class Settings:
    method: str
    degree: int  # 0 for the Gaussian kernel
    width: float
    max_iter: int | None
    rng: np.random.Generator
    progress: bool | None


def check_settings(
    method: Any,
    kernel: Any,
    degree: Any,
    width: Any,
    max_iter: Any,
    random_state: Any,
    progress: Any,
) -> Settings:
    kernels = METHODS[check_choice(method, "method", METHODS)]
    kernel = kernels[0] if kernel is None else check_choice(kernel, "kernel", kernels)
    if check_count(degree, "degree") > MAX_DEGREE:
        raise ValueError(f"degree is {degree}; pass at most {MAX_DEGREE}")
    return Settings(
        method,
        {"gaussian": 0, "linear": 1, "polynomial": int(degree)}[kernel],
        check_real(width, "width", 1e-3, 1e3, closed=True),
        None if max_iter is None else check_count(max_iter, "max_iter"),
        check_random_state(random_state),
        progress,
    )


class Completion:
    """`filled` is the table without gaps. A row with nothing observed gets zeros, the means.

    `shrinks` turns on the guard of reliability.py.
    """

    def __init__(self, table: Floats, settings: Settings, shrinks: bool = True) -> None:
        # Two standardised rows are sqrt(2 d) apart, in the root mean square.
        d = max(1, table.shape[1])
        gamma = 1 / d if settings.degree else 1 / (4 * d * settings.width**2)
        self._mercer = Mercer(gamma, settings.degree)
        self._settings = settings
        self._dictionary: Dictionary | None = None
        self.filled = np.nan_to_num(table)
        self._weights = np.ones(table.shape[1])
        self.info = CompletionInfo(np.empty(0), 0, True)
        used = np.flatnonzero(~np.isnan(table).all(axis=1))
        if len(used) == 0:
            return
        table = table[used]
        run = {"kfmc": self._run_kfmc, "lrmc": self._run_lrmc}.get(settings.method)
        has_work = settings.method == "kfmc" or np.isnan(table).any()  # kfmc learns a dictionary
        with progress_bar(settings.progress, settings.method, None) as count_step:
            filled = (run or self._run_spectral)(table, count_step) if has_work else table
        if settings.method != "kfmc":
            self._atoms = filled[settings.rng.permutation(len(filled))[:MOST_KEPT_ROWS]]
        if shrinks and settings.method != "lrmc":
            self._weights = column_weights(table, filled, self._mercer, settings.rng)
        self.filled[used] = np.where(np.isnan(table), filled * self._weights, table)

    def warn_if_unsettled(self) -> None:
        """Call this from a public function."""
        if not self.info.converged:
            warnings.warn(
                f"{self._settings.method} had not settled after {self.info.iterations} steps; "
                "every gap is filled, but a larger max_iter may fill it better",
                ConvergenceWarning,
                stacklevel=3,
            )

    def fill(self, table: Floats) -> Floats:
        """New rows, each alone."""
        filled = np.nan_to_num(table)
        gaps = np.isnan(table)
        rows = gaps.any(axis=1) & ~gaps.all(axis=1)
        if rows.any():
            self._dictionary = self._dictionary or Dictionary(self._atoms, self._mercer)
            guesses = self._dictionary.fill(table[rows]) * self._weights
            filled[rows] = np.where(gaps[rows], guesses, table[rows])
        return filled

    def _run_spectral(self, table: Floats, count_step: CountStep) -> Floats:
        n_steps = self._settings.max_iter or spectral.DEFAULT_STEPS
        objective = spectral.OBJECTIVES[self._settings.method]
        filled = table.copy()
        histories = []
        rough = table
        if len(table) > spectral.MAX_BLOCK_ROWS:
            # Rows whose gaps held the means would often land in the wrong block.
            rough = self._fill_by_kfmc(table, count_step)[0]
        for rows in spectral.similar_blocks(rough, np.arange(len(table))):
            if np.isnan(table[rows]).any():
                filled[rows], history = spectral.complete_block(
                    table[rows], self._mercer, objective, n_steps, self._settings.rng, count_step
                )
                histories.append(history)
        total = np.sum(histories, axis=0)
        self.info = CompletionInfo(total, n_steps, has_settled(total))
        return filled

    def _run_kfmc(self, table: Floats, count_step: CountStep) -> Floats:
        filled, self._atoms, history = self._fill_by_kfmc(table, count_step)
        settled = has_settled(history[len(history) // 2 :] + 0.01 * history[0])
        self.info = CompletionInfo(history, len(history), settled)
        return filled

    def _fill_by_kfmc(self, table: Floats, count_step: CountStep) -> tuple[Floats, Floats, Floats]:
        """The filled table, the atoms, and the loss at each step."""
        n_steps = self._settings.max_iter or kfmc.DEFAULT_STEPS
        rng = self._settings.rng
        atoms, history = kfmc.learn_atoms(table, self._mercer, n_steps, rng, count_step)
        filled = table.copy()
        rows = np.isnan(table).any(axis=1)
        filled[rows] = Dictionary(atoms, self._mercer).fill(table[rows], count_step)
        return filled, atoms, history

    def _run_lrmc(self, table: Floats, count_step: CountStep) -> Floats:
        n_steps = self._settings.max_iter or lrmc.DEFAULT_STEPS
        filled, history, converged = lrmc.complete_low_rank(table, n_steps, count_step)
        self.info = CompletionInfo(history, len(history), converged)
        return filled
