"""Tables 1 to 3 and Figures 1 to 3 of the calibration paper: their cells, and their layout."""

from itertools import product
from pathlib import Path

from ..baselines.dykstra import PAPER_TOL
from ..datasets import MISSING_SHARES
from . import calibration, published
from .calibration import CONTROL, DATA, ESTIMATORS, FILLS, PAPER_SOLVERS, REPAIRS
from .cells import Cell
from .pages import BASELINE_STYLE, SUBJECT_STYLE, beside, new_figure, number, page, save, table
from .scales import Scale, Size, size_for_errors, size_for_times, size_for_tolerances


def reductions(size: Size, n: int, m: int) -> list[str]:
    """How a cell ran smaller than n candidates and m queries."""
    notes = [
        (size.n != n, f"n = {size.n:,}"),
        (size.m != m, f"m = {size.m:,}"),
        (size.masks, f"{size.masks} masks"),
        (size.first_step, "first step"),
    ]
    return [note for applies, note in notes if applies]


def marked(text: str, notes: list[str]) -> str:
    return f"{text} *[{', '.join(notes)}]*" if notes else text


class Errors:
    METHODS = ("masked", *FILLS, *REPAIRS, *PAPER_SOLVERS, *ESTIMATORS)
    CONTROL_METHODS = ("zero", "mean", "kNN", "LR", "GROUSE", "DMC", "SMC")
    PLOTTED = ("mnist", "cifar10_grey", "sift")

    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        self.methods = dict.fromkeys(DATA, self.METHODS) | {CONTROL: self.CONTROL_METHODS}
        self.cells = {
            (method, data, share): Cell(
                calibration.error_and_recall,
                (method, data, share, size_for_errors(method, data, scale), PAPER_TOL),
                scale.n_runs,
            )
            for data, methods in self.methods.items()
            for share, method in product(MISSING_SHARES, methods)
        }

    def write(self, results: dict, out: Path) -> str:
        shares = [f"{share:.0%}" for share in MISSING_SHARES]
        heading = ["method", *(f"{name}, {s}" for name in ("error", "recall") for s in shares)]
        parts = [
            f"n = m = {self.scale.n:,}, with 20, 50 and 80% of each query missing. Parentheses "
            "hold the published error, and square brackets mark a row that ran smaller.",
            self.recall_figure(results, out),
        ]
        for data, methods in self.methods.items():
            rows = [self.row(method, data, results) for method in methods]
            title = f"{data}, beside the paper's ImageNet" if data == CONTROL else data
            parts += [f"## {title}", table(heading, rows)]
        return page("Table 1: error and recall@10", *parts)

    def row(self, method: str, data: str, results: dict) -> list[str]:
        errors, recalls = zip(*(results[method, data, s] for s in MISSING_SHARES), strict=True)
        theirs = [published.error(method, data, share) for share in MISSING_SHARES]
        notes = reductions(size_for_errors(method, data, self.scale), self.scale.n, self.scale.n)
        return [
            marked(method, notes),
            *map(beside, map(number, errors), [value and number(value) for value in theirs]),
            *map(number, recalls),
        ]

    def recall_figure(self, results: dict, out: Path) -> str:
        figure = new_figure(1, 3, 2.6)
        percents = [100 * share for share in MISSING_SHARES]
        labels = {name: f'"{name}"' for name in ("local", "projection")}
        labels |= {name: f"{name} fill" for name in ("kNN", "mean", "zero")}
        for panel, data in zip(figure.axes, self.PLOTTED, strict=True):
            for method, label in labels.items():
                recalls = [results[method, data, share][1] for share in MISSING_SHARES]
                style = BASELINE_STYLE if method in FILLS else SUBJECT_STYLE
                panel.plot(percents, recalls, label=label, **style)
            panel.set(title=data, xlabel="features missing (%)", xticks=percents, ylim=(0, 1))
        figure.axes[0].set_ylabel("recall@10")
        return save(figure, out / "recall.png")


class Times:
    METHODS = ("DMC", "CMC", *PAPER_SOLVERS, "cg", *ESTIMATORS)

    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        # The paper's nearest sizes whose figures are at hand.
        self.published_sizes = {scale.n: 2000, 5 * scale.n: 4000}
        self.cells = {
            (method, data, n): Cell(
                calibration.seconds_and_candidates,
                (method, data, size_for_times(method, data, n, scale)),
                scale.n_runs,
            )
            for n, data, method in product(self.published_sizes, DATA, self.METHODS)
            if data != "rcv1" or method not in ("gaussian", "local")  # they refuse sparse rows
        }

    def write(self, results: dict, out: Path) -> str:
        parts = [
            f"Seconds for m = {self.scale.n:,} queries with half missing, on all the cores. DMC "
            "and CMC work in float32 and are given the masked cosines. The others work in float64, "
            "and their time includes fitting and the masked cosines. Square brackets mark a cell "
            "that ran smaller; CMC's first step is one of its 40 sweeps."
        ]
        for n, their_n in self.published_sizes.items():
            rows = [
                [method, *(self.text(method, data, n, results) for data in DATA)]
                for method in self.METHODS
            ]
            parts += [
                f"## n = {n:,}",
                f"Parentheses hold the published time at n = {their_n:,}.",
                table(["method", *DATA], rows),
            ]
        return page("Table 2: time", *parts)

    def text(self, method: str, data: str, n: int, results: dict) -> str:
        if (method, data, n) not in results:
            return ""
        seconds, n_used = results[method, data, n]
        size = size_for_times(method, data, n, self.scale)._replace(n=int(n_used))
        ours = marked(number(seconds), reductions(size, n, self.scale.n))
        return beside(ours, published.seconds(method, data, self.published_sizes[n]))


class Eigenvalues:
    def __init__(self, scale: Scale) -> None:
        self.sizes = [multiple * scale.n for multiple in range(1, 6)]
        self.data = [*DATA, CONTROL]
        self.cells = {
            key: Cell(calibration.spectrum, key) for key in product(self.data, self.sizes)
        }

    def write(self, results: dict, out: Path) -> str:
        rows = []
        for data in self.data:
            columns = [self.column(data, n, results) for n in self.sizes]
            for name, *texts in zip(["largest", "least", "rank"], *columns, strict=True):
                rows.append([data if name == "largest" else "", name, *texts])
        return page(
            "Table 3: eigenvalues of the candidates' similarities",
            "Parentheses hold the published figure. An eigenvalue below 1e-12 of the largest "
            f"counts as 0. Beside {CONTROL} stands the paper's ImageNet. Square brackets mark a "
            "data set that has fewer rows.",
            table(["data", "eigenvalue", *(f"n = {n:,}" for n in self.sizes)], rows),
        )

    def column(self, data: str, n: int, results: dict) -> list[str]:
        largest, least, rank, n_used = results[data, n]
        their_largest, their_least = published.eigenvalues(data, n)
        notes = reductions(Size(int(n_used), 0), n, 0)
        return [
            beside(marked(number(largest), notes), their_largest and number(their_largest)),
            beside(f"{least:.2g}", their_least),
            f"{rank:,.0f}",
        ]


class Tolerances:
    METHODS = ("QASMC", "cg", "CQASMC")

    def __init__(self, scale: Scale) -> None:
        self.size = size_for_tolerances(scale)
        self.tols = [1e-1, 1e-2, 1e-3, 1e-4, 1e-5][:: scale.stride]
        self.cells = {
            (method, data, share, tol): Cell(
                calibration.error_and_recall, (method, data, share, self.size, tol), scale.n_runs
            )
            for data, share, method, tol in product(DATA, MISSING_SHARES, self.METHODS, self.tols)
        }

    def write(self, results: dict, out: Path) -> str:
        figure = new_figure(len(MISSING_SHARES), len(self.METHODS))
        rows = []
        panels = product(MISSING_SHARES, self.METHODS)
        for panel, (share, method) in zip(figure.axes, panels, strict=True):
            curves = [[results[method, data, share, tol][0] for tol in self.tols] for data in DATA]
            for data, errors in zip(DATA, curves, strict=True):
                panel.plot(self.tols, errors, label=data, **SUBJECT_STYLE)
            title = f"{method}, {share:.0%} missing"
            panel.set(title=title, xlabel="tol", ylabel="error", xscale="log", yscale="log")
            changes = zip(
                *([abs(e - errors[-1]) for e in errors] for errors in curves), strict=True
            )
            rows.append([title, *(number(max(change)) for change in changes)][:-1])
        return page(
            "Figures 1 to 3: error against tolerance",
            f"n = {self.size.n:,} and m = {self.size.m:,}; the paper has 1,000 of each.",
            save(figure, out / "tolerances.png"),
            f"The largest change in the error on any data set, from that at tol = {self.tols[-1]}:",
            table(["solver", *(f"tol = {tol}" for tol in self.tols[:-1])], rows),
        )
