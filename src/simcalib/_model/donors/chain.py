"""Chained equations: each column's gaps are drawn in turn, given the latest draws of the others."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..._inputs.table import Table
from ..._kernels import Array, Floats, Ids, Mask
from ..._kernels.donors.chance import child_seed, uniforms
from ..._kernels.donors.matcher import Matcher
from ..._kernels.donors.rows import Rows
from ..._runtime.interrupts import raise_if_abandoned
from ..._runtime.progress import CountStep, tick
from ..em.prior import LEAST_NOISE
from .design import Design
from .plans import Plan, Planner, Step

N_SWEEPS = 5


class Matches(NamedTuple):
    """The rows that lack a column, and the fitted row whose entry each one gets."""

    column: int
    takers: Array
    donors: Array


class Donors:
    """A table of codes, ready for any number of chains. It is not changed by one.

    `bounds` are the lows and the highs of the draws, each of shape (1, d) or (n, d). `groups` (n,)
    numbers those of the rows from 0.
    """

    def __init__(
        self,
        table: Table,
        is_categorical: Mask,
        bounds: tuple[Floats, Floats],
        groups: Ids | None = None,
        n_sweeps: int = N_SWEEPS,
        most_predictors: int | None = None,
    ) -> None:
        self._design, self._z = Design.fit(table, is_categorical)
        self._groups, self._n_sweeps = None if groups is None else groups.astype(np.intc), n_sweeps
        about = self._design.sources, bounds, self._groups, most_predictors
        self._planner = Planner(table.values, self._z, *about)
        self._plans = self._planner.plans()

    def chain(self, seed: int, count_sweep: CountStep = tick) -> tuple[list[Matches], Array]:
        """The draws for its own gaps, and its design with those in it."""
        z = self._z.copy()
        chain = Chain(z, np.arange(len(z), dtype=np.uint64), seed, z)
        return chain.run(self._plans, self._n_sweeps, self._groups, count_sweep), z

    def draw(self, table: Table, keys: Array, seed: int, fitted: Array) -> list[Matches]:
        """For later rows with these keys (m,), from the design that a `chain` has `fitted`."""
        chain = Chain(self._design.encode(table), keys, seed, np.require(fitted, requirements="W"))
        return chain.run(self._planner.plans(table.values), self._n_sweeps, None, tick)


class Chain:
    """It draws into the design z, from the rows of the `fitted` one. If those are other rows, they
    do not change, so the sweeps share their regressions.

    A row has one weight in all the regressions, so they err together as another sample's would.
    """

    def __init__(self, z: Array, keys: Array, seed: int, fitted: Array) -> None:
        self._z, self._keys, self._seed, self._fitted = z, keys, seed, fitted
        self._matchers: dict[int, Matcher] = {}

    def run(
        self, plans: list[Plan], n_sweeps: int, groups: Array | None, count_sweep: CountStep
    ) -> list[Matches]:
        """The matches of the last sweep."""
        for plan in plans:
            picks = self._chances(plan, plan.takers) * len(plan.donors)
            self._copy(plan, plan.takers, plan.donors[picks.astype(int)])
        # One scatter serves all the regressions, unless they leave out most of the columns.
        n_read = sum(len(plan.usual[0].columns) for plan in plans)
        shares = groups is None and 2 * n_read > len(plans) * self._z.shape[1]
        self._read(None, shares)
        # Twice, since the first time leans on random entries.
        for sweep, plan in product(range(2), plans):
            found = self._matched(plan, plan.first, 1 + sweep)
            if groups is not None:
                self._start_groups(plan, found, groups)
        if groups is not None:
            for plan in (plan for plan in plans if plan.unseen):
                self._read(groups)
                self._start_groups(plan, self._matched(plan, plan.unseen, 3), groups)
            self._read(groups)
        for sweep in range(n_sweeps):
            matches = [self._matched(plan, plan.usual, 4 + sweep) for plan in plans]
            count_sweep()
        return matches

    def _read(self, groups: Array | None, keeps_scatter: bool = False) -> None:
        """Hands the designs to the kernels, whose sums know of no other writes than their own."""
        self._donors = Rows(self._fitted, child_seed(self._seed, 0), groups, keeps_scatter)
        self._takers = self._donors if self._z is self._fitted else Rows(self._z, 0)

    def _seed_of(self, plan: Plan, sweep: int) -> int:
        return child_seed(child_seed(self._seed, 1 + plan.column), sweep)

    def _chances(self, plan: Plan, takers: Array) -> Floats:
        return uniforms(self._keys[takers], self._seed_of(plan, 0), 1)[:, 0]

    def _copy(self, plan: Plan, takers: Array, donors: Array) -> None:
        self._z[takers[:, None], plan.targets] = self._fitted[donors[:, None], plan.targets]

    def _matched(self, plan: Plan, steps: list[Step], sweep: int) -> Matches:
        raise_if_abandoned()
        seed = self._seed_of(plan, sweep)
        donors = [
            self._matcher(plan, own).draw(self._takers, own.takers, self._keys, seed, own.ends)
            for own in steps
        ]
        if len(steps) == 1:
            return Matches(plan.column, steps[0].takers, donors[0])
        return Matches(plan.column, np.hstack([own.takers for own in steps]), np.hstack(donors))

    def _matcher(self, plan: Plan, step: Step) -> Matcher:
        about = self._donors, step.donors, step.columns, len(plan.targets), LEAST_NOISE
        if self._donors is self._takers or step is not plan.usual[0]:
            return Matcher(*about)
        if plan.column not in self._matchers:
            self._matchers[plan.column] = Matcher(*about)
        return self._matchers[plan.column]

    def _start_groups(self, plan: Plan, found: Matches, groups: Array) -> None:
        """Makes a group's gaps alike, as the sweeps would be slow to. They get random entries of
        the group itself; or if it has none, of the group that one of its rows was matched with."""
        ordered = plan.donors[np.argsort(groups[plan.donors], kind="stable")]
        counts = np.bincount(groups[ordered], minlength=groups.max() + 1)
        matched, own = np.zeros_like(counts), groups[found.takers]
        matched[own] = groups[found.donors]
        own = np.where(counts[own] > 0, own, matched[own])
        places = (self._chances(plan, found.takers) * counts[own]).astype(int)
        self._copy(plan, found.takers, ordered[(counts.cumsum() - counts)[own] + places])
