"""The result of `evaluate_fills`, as text, as a DataFrame and as a figure."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array
from .._runtime.extras import import_extra

# The figure has the errors of so many columns, and the draws of so many: those with the most gaps.
MOST_BARS, MOST_PANELS = 30, 6
N_BINS = 20


class FillScore(NamedTuple):
    column: Hashable
    missing: float
    error: float
    bias: float
    coverage: float
    gaps_follow: Hashable | None


class Sample(NamedTuple):
    """Of one column. With levels, the values are their positions."""

    column: Hashable
    levels: tuple[Hashable, ...]
    observed: Array
    drawn: Array


@dataclass(frozen=True, repr=False)
class FillEvaluation:
    """What `evaluate_fills` measured.

    Attributes
    ----------
    scores : tuple of named tuples
        One for each ``column`` that is not ignored. A figure that cannot be measured is NaN.

        - ``missing`` is its share of gaps.
        - ``error`` is the root mean squared error of the fills, over that of the column's mean.
          For a category, it is the count of wrong levels over that of the commonest level.
        - ``bias`` is the mean error of the fills, in standard deviations of the column.
        - ``coverage`` is the share of the true values within 1.645 ``std``, which should be 0.9.
        - ``gaps_follow`` is the column that best predicts its gaps, or None if none does.
    decided : dict
        For each column whose gaps another column's value decides, that other column. Such a gap
        often means "does not apply".
    method : str
        The method that filled.
    """

    scores: tuple[FillScore, ...]
    decided: dict[Hashable, Hashable]
    method: str
    _samples: tuple[Sample, ...]

    def to_frame(self) -> Any:
        """The scores as a pandas DataFrame, with a row for each column."""
        pandas = import_extra("pandas", "pandas")
        follows = pandas.Series([own.gaps_follow for own in self.scores], dtype=object)
        return pandas.DataFrame(list(self.scores)).assign(gaps_follow=follows)

    def plot(self) -> Any:
        """Draw the errors, and the observed values beside those that `multiple_imputation` draws,
        for the columns with the most gaps. Returns the Matplotlib figure."""
        pyplot = import_extra("matplotlib.pyplot", "plot")
        scores = sorted(self.scores, key=lambda own: -own.missing)[:MOST_BARS]
        n_across = -(-len(self._samples) // 2)
        size = 4 + 2.8 * n_across, max(4.5, 0.22 * len(scores))
        figure = pyplot.figure(figsize=size, layout="constrained")
        grid = figure.add_gridspec(2, 1 + n_across)
        bars = figure.add_subplot(grid[:, 0])
        bars.barh(range(len(scores)), [own.error for own in scores], color="0.5")
        bars.set_yticks(range(len(scores)), [str(own.column) for own in scores])
        bars.axvline(1, color="black", linestyle=":")
        bars.set(xlabel="error (the mean's = 1)", ylim=(len(scores), -1))
        for k, sample in enumerate(self._samples):
            panel = figure.add_subplot(grid[k // n_across, 1 + k % n_across])
            _compare(panel, sample)
            if k == 0:
                panel.legend()
        return figure

    def __repr__(self) -> str:
        room = max(len("column"), *(len(str(own.column)) for own in self.scores))
        lines = [f"{'column':{room}}  missing  error   bias  coverage  gaps follow"]
        for column, missing, error, bias, coverage, follows in self.scores:
            figures = f"{missing:7.2f}{error:7.2f}{bias:z7.2f}{coverage:10.2f}".replace(
                "nan", "  -"
            )
            lines.append(f"{column!s:{room}}  {figures}  {'-' if follows is None else follows}")
        lines += [""] * bool(self.decided)
        lines += [
            f'{cause!r} decides the gaps of {column!r}, which may mean "does not apply"'
            for column, cause in self.decided.items()
        ]
        return "\n".join(lines)


def _compare(panel: Any, sample: Sample) -> None:
    """The shares of the observed and of the drawn values, in the same bins."""
    column, levels, *both = sample
    values = np.unique(np.concatenate(both))
    if levels or len(values) <= N_BINS:
        both, bins = [values.searchsorted(own) for own in both], np.arange(len(values) + 1) - 0.5
        names = [str(levels[int(own)]) if levels else f"{own:g}" for own in values]
        if len(names) <= N_BINS:
            panel.set_xticks(range(len(names)), names, rotation=90 * (len("".join(names)) > N_BINS))
    else:
        # The outer bins also hold the farthest values, which would squeeze the rest into one.
        bins = np.histogram_bin_edges(np.quantile(np.concatenate(both), [0.01, 0.99]), N_BINS)
        both = [own.clip(bins[0], bins[-1]) for own in both]
    weights = [np.full(len(own), 1 / len(own)) for own in both]
    panel.hist(both, bins, weights=weights, label=["observed", "drawn"])
    panel.set(title=str(column), ylabel="share")
