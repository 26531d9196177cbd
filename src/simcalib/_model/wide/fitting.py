"""Chooses between the dense model of a table and the wide one, and fits the second."""

from dataclasses import replace

import numpy as np

from ..._kernels import Array, Floats, Ids
from ..._kernels.model.filling import DEGREES_OF_FREEDOM
from ..._runtime.blocks import row_blocks
from ..columns.scale import Scale
from ..columns.transforms import Transforms
from ..gaussian.covariance import MAX_DENSE_FEATURES, Loadings
from ..gaussian.distribution import Distribution
from ..holdout.split import Trials
from ..holdout.validation import Validation
from ..table.fitting import EM_ROWS, TableFit, TableRequest, fit_table, scale_of
from ..table.model import TableModel
from .by_factors import FactorFit
from .by_rows import fit_by_rows
from .model import MOST_FACTORS, WideModel
from .trials import Fitted, Hidden

# With so few columns, the dense model is quick at any shape.
LEAST_COLUMNS = 100
# Under this share of gaps, neither a second model nor more steps show in the result.
FEW_GAPS, MOST_STEPS = 0.02, 12


def is_wide(n: int, d: int) -> bool:
    return d > MAX_DENSE_FEATURES or d > max(n, LEAST_COLUMNS)


def fit_model(rows: Floats, request: TableRequest) -> TableFit:
    """The rows are in random order, and not empty."""
    n, d = rows[:EM_ROWS].shape
    if request.rank == "full" and d > MAX_DENSE_FEATURES:
        raise ValueError(
            f'rank="full" takes at most {MAX_DENSE_FEATURES:,} columns, as a row costs their cube, '
            f"and there are {d:,}; leave it out"
        )
    if request.rank == "rows" and n > MAX_DENSE_FEATURES:
        raise ValueError(
            f'rank="rows" takes at most {MAX_DENSE_FEATURES:,} rows, as a column costs their cube; '
            "leave it out"
        )
    if request.rank == "full" or (request.rank is None and not is_wide(n, d)):
        return fit_table(rows, request)
    return fit_wide(rows[:EM_ROWS], request)


def fit_wide(rows: Floats, request: TableRequest) -> TableFit:
    """It takes no transforms and no neighbours, unless those are given."""
    rng, (n, d), n_threads = np.random.default_rng([request.seed, 1]), rows.shape, request.n_threads
    transforms = Transforms.none(d)
    if any(request.transforms or ()):
        transforms = Transforms.of(rows, request.transforms).reaching(rows)
    scale = _scale_of(rows, transforms, request)
    standard: Array = np.empty((n, d), request.dtype)
    for some in row_blocks(n, d):
        standard[some] = scale.standardize(transforms.apply(rows[some]))
    has_few_gaps = np.isnan(standard).mean() < FEW_GAPS
    hidden = Hidden.of(standard, request.fields, rng, n_threads)
    standard[hidden.positions] = np.nan

    rank, ridge, fits = request.rank, request.fixed.get("ridge"), []
    if rank == "rows" or (rank is None and n <= MOST_FACTORS):
        fits.append(fit_by_rows(standard, hidden, 1 if has_few_gaps else MOST_STEPS, n_threads))
    if not isinstance(rank, str) and not (fits and has_few_gaps):
        fits.append(FactorFit(standard, hidden, rng).run(rank, ridge))
    blind, whole = min(fits, key=lambda both: both[0].loss)
    del standard, fits

    def model_of(found: Fitted, scale: Scale, rows: Floats, numbers: Ids) -> WideModel:
        factors, noise = found.covariance.split()
        covariance = Loadings(factors.astype(float, copy=False), noise)
        distribution = Distribution(found.mean, covariance, DEGREES_OF_FREEDOM)
        model = WideModel(distribution, scale, transforms, ridge or found.covariance.ridge)
        if found.spreads is not None and len(rows):
            model = model.knowing(rows, found.spreads[numbers])
        return model.changed(prior_share=10 * (d / n) ** 2, dtype=request.dtype)

    mask = np.zeros((len(hidden.rows), d), bool)
    mask[:, hidden.columns] = hidden.mask
    numbers = np.arange(len(mask))
    trials = Trials(numbers, rows[hidden.rows], mask, 0 * numbers, 0 * numbers)
    common = scale._replace(rarities=0 * scale.rarities)
    validation = Validation[TableModel](
        [model_of(blind, common, trials.queries(), hidden.rows)], trials
    )
    factors = validation.fill_factors(n_threads, True, scale.totals == 0)
    model = replace(model_of(whole, scale, rows, np.arange(n)), factors=factors)
    if request.n_pooled and request.fixed.get("neighbor_weight"):
        model = model.with_pool_of(model.standardize(rows[: request.n_pooled]), n_threads)
        given = request.fixed.keys() & {"neighbor_weight", "neighbor_ridge"}
        model = model.changed(**{name: request.fixed[name] for name in given})
    return TableFit(model, validation, whole.iterations, True)


def _scale_of(rows: Floats, transforms: Transforms, request: TableRequest) -> Scale:
    """A block of columns at a time, as it takes many copies."""
    floors = np.broadcast_to(request.floors, rows.shape[1])
    blocks = np.array_split(np.arange(rows.shape[1]), min(rows.size >> 19, rows.shape[1]) or 1)
    parts = [
        scale_of(rows.take(own, 1), Transforms(*(part[own] for part in transforms)), floors[own])
        for own in blocks
    ]
    return Scale(*np.hstack(parts)).with_categories(request.fields, request.totals)
