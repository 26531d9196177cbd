"""The result of `evaluate`, as text, as a DataFrame and as a figure."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._estimators import ESTIMATORS
from .._runtime.extras import import_extra


class Score(NamedTuple):
    method: str
    missing: float | str
    error: float
    recall: float
    seconds_per_query: float


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` measured.

    Attributes
    ----------
    scores : tuple of named tuples
        One for each ``method`` and kind of gap: ``missing`` is a share, or else a label. ``error``
        is the squared error of the scores as a share of the masked ones', or NaN if that is 0.
        ``recall`` is the share of the true k neighbours found. ``seconds_per_query`` is that of
        a batch, with any filling.
    k, n_candidates, n_queries : int
    truth : str or None
        What was measured against, if the candidates have gaps.
    """

    scores: tuple[Score, ...]
    k: int
    n_candidates: int
    n_queries: int
    truth: str | None = None

    @property
    def best(self) -> str:
        """The estimator with the highest mean recall; of equals, the one with the least error."""
        methods = self._by_method()
        names = [method for method in methods if method in ESTIMATORS]
        return max(
            [name for name in names if self.truth is None or ESTIMATORS[name].takes_gaps] or names,
            key=lambda method: (
                sum(score.recall for score in methods[method]),
                -sum(score.error for score in methods[method]),
            ),
        )

    def to_frame(self) -> Any:
        """The scores as a pandas DataFrame.

        Examples
        --------
        >>> import numpy as np, simcalib
        >>> result = simcalib.evaluate(np.random.default_rng(0).random((100, 6)), missing=0.5)
        >>> list(result.to_frame().columns)
        ['method', 'missing', 'error', 'recall', 'seconds_per_query']
        """
        return import_extra("pandas", "pandas").DataFrame(list(self.scores))

    def plot(self) -> Any:
        """Draw error, recall and time against what is missing; return the Matplotlib figure.

        Examples
        --------
        >>> import numpy as np, simcalib
        >>> result = simcalib.evaluate(np.random.default_rng(0).random((100, 6)), missing=0.5)
        >>> len(result.plot().axes)
        3
        """
        pyplot = import_extra("matplotlib.pyplot", "plot")
        figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
        has_labels = any(isinstance(score.missing, str) for score in self.scores)
        for method, scores in self._by_method().items():
            _, missing, *measures = zip(*scores, strict=True)
            for panel, values in zip(axes, measures, strict=True):
                panel.plot(
                    list(map(_heading, missing)) if has_labels else missing,
                    values,
                    "o-" if method in ESTIMATORS else "o:",
                    label=method,
                )
        labels = "squared error (masked = 1)", f"recall@{self.k}", "seconds per query"
        for panel, label, scale in zip(axes, labels, ("log", "linear", "log"), strict=True):
            panel.set(xlabel="missing", ylabel=label, yscale=scale)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
        return figure

    def __repr__(self) -> str:
        order = list(dict.fromkeys(score.missing for score in self.scores))
        width = max(7, *(len(_heading(missing)) for missing in order))
        room = 1 + max(10, *(len(score.method) for score in self.scores))
        measures = f"{'error':>9}{f'recall@{self.k}':>11}{'us/query':>10}"
        lines = [
            f"{self.n_queries} queries against {self.n_candidates} candidates",
            "",
            f"{'missing':>{width}}  {'method':{room}}{measures}",
        ]
        for missing in order:
            heading = _heading(missing)
            for method, _, error, recall, seconds in (
                s for s in self.scores if s.missing == missing
            ):
                figures = f"{error:9.3f}{recall:11.3f}{1e6 * seconds:10.1f}"
                lines.append(f"{heading:>{width}}  {method:{room}}{figures}")
                heading = ""
        lines += ["", "error: squared error of the scores, as a share of the masked ones'"]
        if self.truth is not None:
            lines += textwrap.wrap(f"measured against: {self.truth}", 90)
            lines += [
                f'"{name}" takes no gaps, so its candidates were filled with means'
                for name in self._by_method()
                if name in ESTIMATORS and not ESTIMATORS[name].takes_gaps
            ]
        return "\n".join([*lines, f'best recall: estimator="{self.best}"'])

    def _by_method(self) -> dict[str, list[Score]]:
        methods: dict[str, list[Score]] = {}
        for score in self.scores:
            methods.setdefault(score.method, []).append(score)
        return methods


def _heading(missing: float | str) -> str:
    return missing if isinstance(missing, str) else f"{100 * missing:g}%"
