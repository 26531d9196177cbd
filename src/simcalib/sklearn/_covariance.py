from __future__ import annotations

from typing import Self

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import check_is_fitted

from .._covariance.calls import check_request
from .._covariance.estimation import ESTIMATORS, estimate
from .._covariance.problem import to_correlations
from .._inputs.scalars import check_choice, check_count, check_flag, check_threads
from .._inputs.table import Table
from .._kernels import Floats
from .._model.gaussian.covariance import DenseCovariance
from .._model.gaussian.distribution import Distribution
from .._runtime.threads import default_threads
from ._base import GappyEstimator, names_of_features, validate

# A column whose variance, given the others, is below this share of its own is their combination.
LEAST_RESIDUAL = 1e-13


class GappyCovariance(GappyEstimator):
    """`simcalib.covariance` as a scikit-learn covariance estimator, for rows with gaps.

    A column that was constant or empty in fitting has zeros in both matrices, and counts for
    nothing in `score` and `mahalanobis`.

    Parameters
    ----------
    estimator : {"em", "pairwise"}
    assume_centered : bool
        Take the mean to be 0. `covariance_` then holds the second moments about 0.
    min_overlap, shrinkage, ddof, robust, tol, max_iter, n_threads
        As for `simcalib.covariance`. `ddof` is 0 by default, as in scikit-learn.

    Attributes
    ----------
    location_ : ndarray of shape (d,)
    covariance_, precision_ : ndarray of shape (d, d)
    shrinkage_ : float
    outliers_ : boolean ndarray of shape (n, d), or None
        With `robust`, the cells that fitting treated as gaps.
    n_iter_ : int
        The steps that fitting took; 1 if it needed none.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> nan = float("nan")
    >>> model = GappyCovariance(shrinkage=0).fit([[1, 2], [2, 1], [3, 5], [4, 4], [9, nan]])
    >>> model.mahalanobis([[3.8, nan], [9, 0]]).round(1)
    array([ 0. , 75.7])
    """

    def __init__(
        self,
        estimator: str = "em",
        *,
        assume_centered: bool = False,
        min_overlap: int = 2,
        shrinkage: float | str = "auto",
        ddof: int = 0,
        robust: bool = False,
        tol: float | None = None,
        max_iter: int = 500,
        n_threads: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.assume_centered = assume_centered
        self.min_overlap = min_overlap
        self.shrinkage = shrinkage
        self.ddof = ddof
        self.robust = robust
        self.tol = tol
        self.max_iter = max_iter
        self.n_threads = n_threads

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Estimate the mean and the covariance."""
        check_choice(self.estimator, "estimator", [k for k, v in ESTIMATORS.items() if v])
        how = self.min_overlap, self.shrinkage, self.robust, self.tol, self.max_iter, self.n_threads
        request = check_request(self.estimator, *how, None)
        request = request._replace(ddof=check_count(self.ddof, "ddof", least=0))
        table = Table("X", validate(self, X, reset=True), False)
        table.columns = names_of_features(self)
        self.covariance_, info = estimate(table, request)
        self.location_, self.shrinkage_ = info.means, info.shrinkage
        if check_flag(self.assume_centered, "assume_centered"):
            means, self.location_ = np.nan_to_num(info.means), np.zeros_like(info.means)
            share = table.n_rows / max(1, table.n_rows - self.ddof)
            self.covariance_ = self.covariance_ + share * np.outer(means, means)
        self.outliers_ = info.outliers
        self.n_iter_ = max(1, info.iterations)

        used = np.flatnonzero(self.covariance_.diagonal())
        block = np.ix_(used, used)
        spreads = np.sqrt(self.covariance_.diagonal()[used])
        self.precision_ = np.zeros_like(self.covariance_)
        self._used, self._spreads, self._standard = used, spreads, None
        if len(used):
            self._standard = _unless_singular(to_correlations(self.covariance_[block]))
            self.precision_[block] = (
                scipy.linalg.pinvh(self.covariance_[block])
                if self._standard is None
                else self._standard.inverted.precision / np.outer(spreads, spreads)
            )
        return self

    error_norm = EmpiricalCovariance.error_norm

    def get_precision(self) -> Floats:
        """`precision_`, which is a pseudo-inverse if the covariance is singular."""
        check_is_fitted(self)
        return self.precision_

    def mahalanobis(self, X: ArrayLike) -> Floats:
        """Each row's squared Mahalanobis distance from the mean, over its observed entries.

        For Gaussian rows it is chi-squared, with a degree of freedom for each of those.
        """
        return self._judge(X)[0]

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean log-likelihood of the rows' observed entries."""
        squares, constants = self._judge(X)
        return -float(np.mean(squares + constants)) / 2

    def _judge(self, X: ArrayLike) -> tuple[Floats, Floats]:
        """Each row's square, and log det(2 pi S_oo)."""
        check_is_fitted(self)
        values = validate(self, X, reset=False)
        if len(self._used) == 0:
            return np.zeros(len(values)), np.zeros(len(values))
        if self._standard is None:
            raise ValueError("covariance_ is singular, so rows have no density; raise shrinkage")
        standard = (values.take(self._used, axis=1) - self.location_[self._used]) / self._spreads
        # In units of its largest entry, no row overflows before its square does.
        sizes = np.fmax.reduce(np.abs(standard), axis=1, initial=1)
        gaussian = Distribution(np.zeros(len(self._used)), self._standard)
        n_threads = check_threads(self.n_threads) or default_threads()
        squares, log_determinants = gaussian.mahalanobis(standard / sizes[:, None], n_threads)
        units = ~np.isnan(standard) @ (np.log(2 * np.pi) + 2 * np.log(self._spreads))
        return squares * sizes**2, log_determinants + units


def _unless_singular(correlations: Floats) -> DenseCovariance | None:
    covariance = DenseCovariance(correlations)
    try:
        precision = covariance.inverted.precision
    except np.linalg.LinAlgError:
        return None
    return covariance if precision.diagonal().max() < 1 / LEAST_RESIDUAL else None
