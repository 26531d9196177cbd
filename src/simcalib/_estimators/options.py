"""The options of `Index` that go to its estimator."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from .._inputs.scalars import check_choice, check_count, check_seed
from .._kernels.scanning.store import MOST_SHORTLISTED
from .._model.columns.transforms import Names
from .._model.table.request import Rank, check_rank
from .._model.weights import LIMITS, check_weights
from .._runtime.diagnostics import warn_caller
from .._solvers.settings import SolverSettings, check_solver

Named = dict[str, Any]

DEFAULTS: Named = {
    "solver": "auto",
    "tol": None,
    "max_iter": None,
    "sample": None,
    "shortlist": None,
}
LEAST_SHORTLISTED = 64


@dataclass(frozen=True)
class Options:
    settings: SolverSettings = field(default_factory=SolverSettings)
    sample: int | None = None
    seed: int = 0
    weights: dict[str, float] = field(default_factory=dict)  # those not left to tuning
    transforms: Names | None = None
    shortlist: int | None = None  # None to choose it
    rank: Rank = None

    @property
    def has_axes(self) -> bool:
        """Whether a learned estimator lets a row's variance count in its scores."""
        return self.weights.get("variance_weight") != 0


def check_options(
    estimator: str, takes: Collection[str], seed: Any, given: Named, transforms: Names | None
) -> Options:
    """`given` has `rank`, any weights, and any of DEFAULTS. It warns of those of the last that the
    estimator ignores."""
    given = DEFAULTS | given
    settings = check_solver(given["solver"], given["tol"], given["max_iter"])
    sample = None if given["sample"] is None else check_count(given["sample"], "sample")
    fixed = {name: own for name, own in given.items() if name in LIMITS and own is not None}
    if isinstance(fixed.get("variance_weight"), str):
        check_choice(fixed.pop("variance_weight"), "variance_weight", ["auto"])
    if "variance_weight" not in takes and check_weights(fixed).get("variance_weight") == 0:
        del fixed["variance_weight"]
    for name, value in fixed.items():
        if name not in takes:
            raise ValueError(
                f"{name} is {value!r}, but estimator {estimator!r} has none; "
                'leave it out, or choose estimator="local"'
            )
    ignored = [name for name in DEFAULTS if name not in takes and given[name] != DEFAULTS[name]]
    if ignored:
        listed = ", ".join(f"{name}={given[name]!r}" for name in ignored)
        taker = "local" if "shortlist" in ignored else "projection"
        remedy = f'leave that out, or choose estimator="{taker}"'
        warn_caller(f"estimator {estimator!r} ignores {listed}; {remedy}")
    shortlist = None if "shortlist" in ignored else given["shortlist"]
    shortlist = None if shortlist is None else check_count(shortlist, "shortlist", least=0)
    if shortlist and not LEAST_SHORTLISTED <= shortlist <= MOST_SHORTLISTED:
        raise ValueError(
            f"shortlist is {shortlist}; pass 0, or from {LEAST_SHORTLISTED} to {MOST_SHORTLISTED}"
        )
    sample = None if "sample" in ignored else sample
    weights = check_weights(fixed)
    rank = check_rank(given["rank"])
    return Options(settings, sample, check_seed(seed), weights, transforms, shortlist, rank)
