"""The estimator "em" for more columns than rows: the moments of the rows as the wide model fills
them, shrunk as those of whole rows are. It takes few matrices of the result's size."""

import numpy as np

from .._kernels import Floats
from .._model.table.fitting import TableRequest
from .._model.wide.fitting import fit_wide
from .problem import CovarianceOptions

# Up to so many columns, EM on the whole covariance is quick.
LEAST_COLUMNS = 500


def is_wide(n: int, d: int) -> bool:
    return d > max(n, LEAST_COLUMNS)


def expected_rows(standard: Floats, options: CovarianceOptions) -> tuple[Floats, Floats, int]:
    """The filled rows, each column's mean variance about them, and the steps of the fit."""
    rows = standard[np.argsort(np.nansum(np.sin(3 * standard), axis=1))]  # in no telling order
    request = TableRequest(0, {}, 0, options.n_threads)
    model, _, iterations, _ = fit_wide(rows, request)
    factors = model.factors.of_fills(np.isnan(rows).mean(axis=1))
    deviations = model.deviations(rows, options.n_threads)
    return rows, factors @ deviations**2 / len(rows), iterations
