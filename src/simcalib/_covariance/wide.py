"""The estimator "em" for a wide table: the moments of the rows as the wide model fills
them, shrunk as those of whole rows are. It takes few matrices of the result's size."""

import numpy as np

from .._kernels import Floats
from .._model.holdout.sampling import value_order
from .._model.table.request import Request
from .._model.wide.model import WideModel
from .problem import CovarianceOptions


def expected_rows(standard: Floats, options: CovarianceOptions) -> tuple[Floats, Floats, int]:
    """The filled rows, each column's mean variance about them, and the steps of the fit."""
    rows = standard[value_order(standard, 0)]
    fit = WideModel.fit(rows, Request(0, {}, 0, options.n_threads, measures_errors=True))
    variances = np.mean(fit.model.deviations(rows, options.n_threads) ** 2, axis=0)
    return rows, variances * fit.model.variance_factor, fit.iterations
