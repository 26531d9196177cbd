"""The result of `evaluate`, as text, as a DataFrame and as a figure."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from .._estimators import ESTIMATORS
from .._runtime.extras import import_extra


class Score(NamedTuple):
    method: str
    missing: float
    error: float
    recall: float
    seconds_per_query: float


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` measured.

    Attributes
    ----------
    scores : tuple of named tuples
        One for each ``method`` and share ``missing``. ``error`` is the squared error of the
        cosines as a share of the masked cosine's, or NaN if that is 0. ``recall`` is the share
        of the true k neighbours found. ``seconds_per_query`` is that of one batch.
    k, n_candidates, n_queries : int
    """

    scores: tuple[Score, ...]
    k: int
    n_candidates: int
    n_queries: int

    @property
    def best(self) -> str:
        """The estimator with the highest mean recall; of equals, the one with the least error."""
        methods = self._by_method()
        return max(
            (method for method in methods if method in ESTIMATORS),
            key=lambda method: (
                sum(score.recall for score in methods[method]),
                -sum(score.error for score in methods[method]),
            ),
        )

    def to_frame(self) -> Any:
        """The scores as a pandas DataFrame."""
        return import_extra("pandas", "pandas").DataFrame(list(self.scores))

    def plot(self) -> Any:
        """Draw error, recall and time against the share missing; return the Matplotlib figure."""
        pyplot = import_extra("matplotlib.pyplot", "plot")
        figure, axes = pyplot.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
        for method, scores in self._by_method().items():
            _, missing, *measures = zip(*scores, strict=True)
            for panel, values in zip(axes, measures, strict=True):
                panel.plot(missing, values, "o-" if method in ESTIMATORS else "o:", label=method)
        labels = "squared error (masked = 1)", f"recall@{self.k}", "seconds per query"
        for panel, label, scale in zip(axes, labels, ("log", "linear", "log"), strict=True):
            panel.set(xlabel="share of features missing", ylabel=label, yscale=scale)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
        return figure

    def __repr__(self) -> str:
        lines = [
            f"{self.n_queries} queries against {self.n_candidates} candidates",
            "",
            f"missing  method     {'error':>9}{f'recall@{self.k}':>11}{'us/query':>10}",
        ]
        last_share = None
        for method, share, error, recall, seconds in sorted(self.scores, key=lambda s: s.missing):
            heading = "" if share == last_share else f"{100 * share:g}%"
            last_share = share
            lines.append(
                f"{heading:>7}  {method:11}{error:9.3f}{recall:11.3f}{1e6 * seconds:10.1f}"
            )
        lines += [
            "",
            "error: squared error of the cosines, as a share of the masked cosine's",
            f'best recall: estimator="{self.best}"',
        ]
        return "\n".join(lines)

    def _by_method(self) -> dict[str, list[Score]]:
        methods: dict[str, list[Score]] = {}
        for score in self.scores:
            methods.setdefault(score.method, []).append(score)
        return methods
