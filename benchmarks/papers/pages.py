"""Markdown tables, and figures of curves."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

SUBJECT_STYLE = {"marker": "o", "markersize": 4, "linewidth": 1.8}
BASELINE_STYLE = {"marker": ".", "linestyle": "--", "linewidth": 1.1}


def table(heading: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def page(title: str, *parts: str) -> str:
    source = "Written by `make papers`. [The papers' experiments](../papers.md) gives the method."
    return "\n\n".join([f"# {title}", source, *parts]) + "\n"


def number(value: float) -> str:
    """Three decimals below 1, and otherwise three significant digits."""
    return f"{value:.3f}" if value < 1 else f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def beside(ours: str, published: object) -> str:
    return ours if published is None else f"{ours} ({published})"


def new_figure(n_rows: int, n_columns: int, panel_width: float = 3.0) -> Figure:
    figure = Figure((panel_width * n_columns + 1.5, 2.7 * n_rows), layout="constrained")
    figure.subplots(n_rows, n_columns)
    return figure


def save(figure: Figure, path: Path) -> str:
    """With one legend for all the panels. Returns the Markdown that shows it."""
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)
    return f"![{path.stem}]({path.name})"
