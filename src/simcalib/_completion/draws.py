"""Random draws for a table's gaps: from donors, or beyond a limit from the censored model."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from .._inputs.scalars import check_seed
from .._inputs.table import Table
from .._kernels import Array, Floats
from .._kernels.donors.chance import child_seed
from .._model.columns.scale import within
from .._model.donors.chain import N_SWEEPS, Donors, Matches
from .._model.holdout.copies import row_keys
from .._runtime.progress import CountStep, tick, ticking
from .._runtime.threads import limited_blas
from .completer import Completer
from .fitting import Problem
from .job import Job
from .method import CompletionInfo, Settings, Steps


class Drawn(NamedTuple):
    """One imputation of the gaps of a table of codes (n, d)."""

    codes: Array  # with any draws beyond a limit, but with the other gaps still open
    matches: list[Matches]
    given: Array  # the codes of the fitted table in that state, which the donors give
    bounds: tuple[Floats, Floats]

    def values(self, matches: Matches) -> Array:
        """The entries of those donors, or the nearest that the bounds allow."""
        j, takers, donors = matches
        lows, highs = (own[takers if len(own) > 1 else 0, j] for own in self.bounds)
        return np.asarray(self.given[donors, j].clip(*within(lows, highs, self.codes.dtype)))

    def filled(self) -> Array:
        codes = self.codes.copy()
        for own in self.matches:
            codes[own.takers, own.column] = self.values(own)
        return codes


class Drawing:
    """Makes independent imputations of the table of a job. It makes no use of time."""

    def __init__(
        self, job: Job, n_sweeps: int = N_SWEEPS, most_predictors: int | None = None
    ) -> None:
        problem = job.problem
        if problem.table.n_rows > np.iinfo(np.intc).max:
            raise ValueError("X has 2^31 rows or more; draw for a part of it at a time")
        lows = np.where(problem.is_categorical, -np.inf, problem.bounds.lows)
        self.bounds = lows, np.where(problem.is_categorical, np.inf, problem.bounds.highs)
        self._settings, self.codes = job.settings, _codes_of(problem.table)
        self._options = problem.is_categorical, self.bounds, job.groups, n_sweeps, most_predictors
        # A draw beyond a limit is an entry like any other to the donors, so each has its own.
        self._censored = job.modelled()[0] if problem.limits else None
        self._shared = None if problem.limits else self._donors_of(self.codes)

    def fit(self, seed: int, count_sweep: CountStep = tick) -> tuple[Drawn, "Fitted"]:
        """An imputation, and what it leaves for later rows."""
        beyond, codes = None, self.codes
        if censored := self._censored:
            settings = replace(self._settings, seed=seed, progress=False, is_bootstrap=True)
            beyond, keys = censored.fit(settings, warns=False), np.arange(len(codes), dtype="u8")
            codes = beyond.draw(censored.table, keys, seed)[:, : codes.shape[1]]
        donors = self._shared or self._donors_of(codes)
        matches, design = donors.chain(child_seed(seed, 0), count_sweep)
        return Drawn(codes, matches, codes, self.bounds), Fitted(codes, donors, design, beyond)

    def _donors_of(self, codes: Array) -> Donors:
        return Donors(Table("X", codes, False), *self._options)


class Fitted(NamedTuple):
    codes: Array
    donors: Donors
    design: Array  # with the chain's draws
    beyond: Completer | None  # the censored model, if there are limits


class Drawer(NamedTuple):
    """In the place of a `Completer`, it draws the gaps of any rows from the fitted ones."""

    fitted: Fitted
    bounds: tuple[Floats, Floats]
    info: CompletionInfo
    seed: int | None  # None for other draws in each call

    @classmethod
    def fit(cls, problem: Problem, settings: Settings, is_seeded: bool) -> Self:
        problem.warn_of_rare()
        table, seed = problem.table, seeds_from(settings.seed, 1)[0]
        problem = problem._replace(table=replace(table, values=table.values.copy()))
        with limited_blas(1), ticking(settings.progress, "fitting"):
            fitted = (drawing := Drawing(Job(problem, settings, None, None))).fit(seed)[1]
        info = CompletionInfo.of("donors", Steps(np.empty(0), N_SWEEPS, True))
        no_transforms = (None,) * table.given_columns()[1]
        info.transforms = fitted.beyond.info.transforms if fitted.beyond else no_transforms
        return cls(fitted, drawing.bounds, info, child_seed(seed, 1) if is_seeded else None)

    def check_later(self, table: Table) -> None:
        table.reject_infinity()
        if self.fitted.beyond:
            self.fitted.beyond.check_later(table)

    def fill(self, table: Table, is_fitted_table: bool = False) -> Array:
        """The table's codes, with their gaps drawn. Even the fitted rows are drawn as later ones,
        so that the seed and a row's entries fix its draws."""
        (given, donors, design, beyond), seed = self.fitted, check_seed(self.seed)
        keys = row_keys(codes := _codes_of(table))
        codes = beyond.draw(table, keys, seed) if beyond else codes
        with limited_blas(1):
            matches = donors.draw(Table("X", codes, False), keys, child_seed(seed, 0), design)
        return Drawn(codes, matches, given, self.bounds).filled()


def seeds_from(seed: int, count: int) -> list[int]:
    """Independent ones of 64 bits. The first few do not depend on the count."""
    return list(np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist())


def _codes_of(table: Table) -> Array:
    """As a dense matrix of floats, which may be the user's own."""
    if isinstance(table.values, np.ndarray) and table.values.dtype == table.float_dtype:
        return table.values
    return table.block(slice(None)).astype(table.float_dtype, copy=False)
