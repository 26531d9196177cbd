"""The even steps that an autoregression takes, on which an absent row is a row of gaps."""

from typing import NamedTuple, Self

import numpy as np

from ..._inputs.timeline import Timeline
from ..._kernels import Floats, Ids

# A break of more steps than this splits its series. So do the longest others, while the grid would
# have over so many times the table's rows.
LONGEST_BREAK, MOST_GROWTH = 128, 4


class Grid(NamedTuple):
    slots: Ids  # of each row of the table
    ages: Ids  # of each slot: how many come before it, since its series began or was split

    @classmethod
    def of(cls, timeline: Timeline) -> Self:
        """For the rows in its order."""
        series, times = timeline.series, timeline.times
        counts = np.rint(np.diff(times, prepend=times[0])).clip(1)
        is_first = (np.diff(series, prepend=-1) != 0) | (counts > LONGEST_BREAK)
        sizes = np.sort(np.where(is_first, 1, counts))
        is_affordable = np.cumsum(sizes - 1) <= (MOST_GROWTH - 1) * len(sizes)
        is_first |= counts >= sizes[~is_affordable].min(initial=np.inf)
        counts = np.where(is_first, 1, counts).astype(np.int64)
        slots = np.cumsum(counts) - 1
        starts = np.maximum.accumulate(np.where(is_first, slots, 0))
        return cls(slots, np.arange(slots[-1] + 1) - starts.repeat(counts))

    def laid_out(self, table: Floats) -> Floats:
        rows = np.full((len(self.ages), table.shape[1]), np.nan)
        rows[self.slots] = table
        return rows
