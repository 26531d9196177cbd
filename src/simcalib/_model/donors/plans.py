"""What a chain does for each column: which rows take, which give, and what predicts."""

from typing import NamedTuple

import numpy as np

from ..._kernels import Array, Floats, Ids, Mask
from ..columns.groups import are_few

# By default a regression has at most so many predictors, and one for every two donors.
MOST_PREDICTORS = 100


class Step(NamedTuple):
    """One regression. Its numbers of rows and of columns are C's int."""

    takers: Array
    donors: Array
    columns: Array  # of the design: the predictors, and then the targets
    ends: tuple[Floats, Floats] | None  # the bounds of `Matcher.draw`


class Plan(NamedTuple):
    """For the gaps of one column."""

    column: int
    targets: Ids  # its columns in the design
    takers: Array
    donors: Array
    first: list[Step]  # which start a chain
    unseen: list[Step]  # which then start the groups that have no donor
    usual: list[Step]  # of each sweep


class Planner:
    """For a table of codes (n, d) and its design z (n, p), whose columns come from the `sources`
    (p,) of the table. The other arguments are those of `Donors`."""

    def __init__(
        self,
        table: Array,
        z: Array,
        sources: Ids,
        bounds: tuple[Floats, Floats],
        groups: Array | None,
        most_predictors: int | None,
    ) -> None:
        self._table, self._z, self._sources, self._bounds = table, z, sources, bounds
        self._groups, self._most, self._varies = groups, most_predictors, z.any(axis=0)
        self._gaps = np.isnan(table.T, order="C")
        # A sweep takes the fullest columns first, which is exact for gaps that nest.
        self._order = np.argsort(counts := self._gaps.sum(axis=1), kind="stable")
        self._places, self._has_donors = np.argsort(self._order)[sources], counts < len(table)
        if groups is not None:
            self._n_mates = np.bincount(groups)[groups] - 1
            self._sums = _sums_by(groups, z)

    def plans(self, later: Array | None = None) -> list[Plan]:
        """Those of its own gaps or of `later` rows', in the order of a sweep."""
        gaps = self._gaps if later is None else np.isnan(later.T)
        is_drawn = (gaps.any(axis=1) & self._has_donors)[self._order]
        return [self._plan(j, gaps) for j in self._order[is_drawn].tolist()]

    def _plan(self, j: int, gaps: Mask) -> Plan:
        targets = np.flatnonzero(self._sources == j)
        donors = self._donors_within_bounds(j, takers := _numbers_of(gaps[j]))

        def step(takers: Array, donors: Array, predictors: Ids) -> Step:
            columns = np.concatenate([np.sort(predictors), targets]).astype(np.intc)
            return Step(takers, donors, columns, self._ends(j, takers, donors))

        ties = np.abs((own := self._z[:, targets]).T @ self._z).max(axis=0)
        ranked = self._ranked(ties, j, len(donors))
        first = [step(some, donors, kept) for some, kept in self._starts(j, takers, gaps, ranked)]
        unseen, usual, groups = [], [step(takers, donors, ranked)], self._groups
        if groups is not None and len(mated := donors[self._n_mates[donors] > 0]):
            # A row's product with its mates' mean is that with its group's sum, less its own.
            shared = own / np.maximum(self._n_mates, 1)[:, None].astype(np.float32)
            to_means = _sums_by(groups, shared).T @ self._sums - shared.T @ self._z
            both = self._ranked(np.r_[ties, np.abs(to_means).max(axis=0)], j, len(mated))
            is_own, has_mates = np.isin(both, len(ties) + targets), self._n_mates[takers] > 0
            is_unseen = has_mates & ~np.isin(groups[takers], groups[donors])
            unseen = [step(takers[is_unseen], mated, both[~is_own])]
            if are_few(len(np.unique(groups[mated])), int(np.sum(both >= len(ties)))):
                both[is_own] += len(ties)
            usual = [step(takers[~has_mates], donors, ranked), step(takers[has_mates], mated, both)]
        steps = ([own for own in some if len(own.takers)] for some in (first, unseen, usual))
        return Plan(j, targets, takers, donors, *steps)

    def _ranked(self, ties: Array, j: int, n_donors: int) -> Ids:
        """The predictors of column j, from the most correlated down."""
        is_open = np.resize(self._varies, len(ties))
        is_open[: len(self._sources)] &= self._sources != j
        found = np.flatnonzero(is_open)
        if len(found) > (most := self._most or max(1, min(MOST_PREDICTORS, n_donors // 2))):
            found = found[np.argpartition(-ties[found], most)[:most]]
        return np.asarray(found[np.argsort(-ties[found], kind="stable")])

    def _starts(self, j: int, takers: Array, gaps: Mask, ranked: Ids) -> list[tuple[Array, Ids]]:
        """The takers and the predictors of each first step.

        Two near copies that a row lacks only repeat each other's random start, and never learn of
        the rest of the row. So a first step leaves out the columns that are yet to be drawn and
        that most of its takers lack. Those that lack the closest such column get their own step.
        That goes by the fitted table, so that no later row changes the draws of another.
        """
        is_late = self._places[ranked] > self._places[np.argmax(self._sources == j)]
        if not len(late := self._sources[ranked[is_late]]):
            return [(takers, ranked)]
        lacked, starts = self._gaps[late[:, None], np.flatnonzero(self._gaps[j])], []
        for lacks in True, False:
            is_out, alike = np.zeros(len(ranked), bool), lacked[:, lacked[0] == lacks]
            is_out[is_late] = (2 * alike.sum(axis=1) > alike.shape[1]) | lacks & (late == late[0])
            starts.append((takers[gaps[late[0], takers] == lacks], ranked[~is_out]))
        return starts

    def _donors_within_bounds(self, j: int, takers: Array) -> Array:
        """Those of some taker; or all the donors, if none is."""
        lows, highs = (side[takers if len(side) > 1 else 0, j] for side in self._bounds)
        is_within = (self._table[:, j] >= lows.min()) & (self._table[:, j] <= highs.max())
        return _numbers_of(is_within if is_within.any() else ~self._gaps[j])

    def _ends(self, j: int, takers: Array, donors: Array) -> tuple[Floats, Floats] | None:
        """For bounds by cell. A taker with no donor within its bounds may match any."""
        sides = [side[:, j] for side in self._bounds]
        if all(len(side) == 1 or np.all(side == side[0]) for side in sides):
            return None
        ends = np.column_stack([np.broadcast_to(side, len(self._table))[takers] for side in sides])
        ordered = np.sort((entries := np.asarray(self._table[:, j], float))[donors])
        is_shut = ordered.searchsorted(ends[:, 0]) == ordered.searchsorted(ends[:, 1], "right")
        ends[is_shut] = -np.inf, np.inf
        return entries, ends


def _numbers_of(is_listed: Mask) -> Array:
    return np.flatnonzero(is_listed).astype(np.intc)


def _sums_by(groups: Array, rows: Array) -> Array:
    return np.column_stack([np.bincount(groups, own) for own in rows.T]).astype(np.float32)
