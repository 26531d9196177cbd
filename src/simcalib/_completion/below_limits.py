"""Completion where a gap means that the value was below its column's limit."""

import numpy as np

from .._inputs.columns import Columns, name_columns
from .._kernels import Array, Floats, Mask
from .._model.censored.fitting import Margins, Propagation, fit_censored, usual_shrinkage
from .._model.censored.truncated import Truncated
from .._model.columns.moments import FEW, Moments
from .._model.columns.transforms import Names
from .._model.em.loop import STEP_LIMITS, TOL
from .._runtime.diagnostics import warn_caller
from .._runtime.threads import default_threads
from .method import CompletionInfo, Method, Steps

# A column of positive entries is taken by its logarithm if that gains this in log-likelihood.
LOG_GAIN = 3


class BelowLimits(Method):
    """A column with under two distinct entries is left out of the model. It gets its constant, or
    its limit if that is lower."""

    def __init__(self, table: Floats, limits: Floats, names: Names | None) -> None:
        if "sqrt" in (names or ()):
            raise ValueError("with detection_limit, a transform is 'log' or None; choose one")
        moments = Moments.of(table)
        self._used = used = np.flatnonzero(moments.spreads > 0)
        self._constants = np.minimum(moments.lows, limits)
        self.scarce = moments.counts < FEW
        self.scarce |= (moments.spreads == 0) & (limits < np.inf)
        rows, limits, self._moments = table[:, used], limits[used], moments.take(used)
        self._is_log = _chosen_logs(
            rows, limits, self._moments, np.array(names, bool)[used] if names else None
        )
        self._margins = Margins.of(self._transformed(rows), self._transformed(limits))
        rows, self._limits = self._standard(rows), self._standard(limits)
        self.transforms = tuple(
            "log" if j in used[self._is_log] else None for j in range(len(table.T))
        )

        self.info, self._model = CompletionInfo.of("gaussian"), None
        if len(used) == 0:
            return
        stop = TOL / 2 / len(rows) ** 0.5, 2 * STEP_LIMITS[0]
        run = fit_censored(
            rows, self._limits, usual_shrinkage(*rows.shape), *stop, default_threads()
        )
        self._model = run.found
        factors, rest = self._model.covariance.split()
        self.rank = "full" if rest.ndim == 2 else len(factors)
        self.info = CompletionInfo.of("gaussian", Steps(np.empty(0), *run[1:]))

    def _transformed(self, rows: Floats) -> Floats:
        logs = np.log(np.where(self._is_log, rows, 1).clip(np.finfo(float).tiny))
        return np.where(self._is_log, logs, self._moments.standardize(rows))

    def _standard(self, rows: Floats) -> Floats:
        return np.asarray(
            (self._transformed(rows) - self._margins.means) / self._margins.deviations
        )

    def _run(self, table: Floats, seeds: list[int] | None = None) -> tuple[Floats, Floats]:
        filled = np.where(np.isnan(table), self._constants, table)
        deviations = np.where(np.isnan(table), 0 * self._constants, 0)
        if self._model is None or len(table) == 0:
            return filled, deviations
        propagation = Propagation(
            self._standard(table[:, self._used]), self._limits, default_threads()
        )
        cavities, (rows, columns) = propagation.settled(self._model), np.nonzero(propagation.gaps)
        centres, units = self._margins.means[columns], self._margins.deviations[columns]
        means, spreads, limits = (part * units for part in cavities)
        found, is_log = Truncated(centres + means, spreads, centres + limits), self._is_log[columns]
        fills, variances = found.moments()
        if seeds is None:
            logs = Truncated(*(part[is_log] for part in found))
            fills[is_log], variances[is_log] = logs.exponential_moments()
        else:
            fills = found.at_scores(propagation.normal_scores(self._model, seeds))
            fills[is_log] = np.exp(fills[is_log])
        moments, at = self._moments.take(columns), (rows, self._used[columns])
        filled[at] = np.where(is_log, fills, moments.restore(fills * ~is_log))
        deviations[at] = np.sqrt(variances) * np.where(is_log, 1, moments.deviations)
        return filled, deviations

    def fill(self, table: Floats) -> Floats:
        return self._run(table)[0]

    def deviations(self, table: Floats) -> tuple[Floats, Floats]:
        return self._run(table)

    def draw(self, table: Floats, seeds: list[int]) -> Floats:
        return self._run(table, seeds)[0]


def _chosen_logs(rows: Floats, limits: Floats, moments: Moments, given: Mask | None) -> Mask:
    is_positive = np.minimum(moments.lows, limits) > 0
    if given is not None:
        if np.any(given & ~is_positive):
            raise ValueError(
                "with detection_limit, transform='log' needs a column's entries and its limit to "
                "be above 0; leave it out there"
            )
        return given
    logs, own = np.log(rows[:, is_positive]), np.log(limits[is_positive])
    plain = Margins.of(moments.standardize(rows), moments.standardize(limits)).log_likelihoods
    plain = (plain - moments.counts * np.log(moments.deviations))[is_positive]
    with np.errstate(all="ignore"):  # entries can differ while their logarithms do not
        gains = Margins.of(logs, own).log_likelihoods - np.nansum(logs, axis=0) - plain
    is_positive[is_positive] = gains > LOG_GAIN
    return np.asarray(is_positive)


def warn_of_negative_fills(filled: Array, limits: Floats, columns: Columns | None) -> None:
    if len(suspect := np.flatnonzero((limits > 0) & (limits < np.inf) & (filled < 0).any(axis=0))):
        warn_caller(
            f"X has only positive entries in {name_columns(suspect, columns)}, but gets negative "
            "fills there; their limit may not be sharp, or the values not Gaussian. Pass `bounds`, "
            "or transform 'log' for raw concentrations"
        )
