"""`pool`: Rubin's rules, which combine the fits to the tables of a multiple imputation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from .._inputs.columns import list_some
from .._inputs.conversion import is_pandas, to_real_array
from .._inputs.scalars import check_real
from .._kernels import Floats
from .._runtime.extras import import_extra


def pool(
    fits: Any, variances: Any = None, df: float | None = None, *, confidence: float = 0.95
) -> Any:
    """Combine the fits of one model to the tables of `multiple_imputation`, by Rubin's rules.

    The estimate is the mean of the fits'. Its variance is the mean of theirs, plus the variance
    between the fits. The degrees of freedom are Barnard and Rubin's.

    Parameters
    ----------
    fits : sequence of m results, or array_like of shape (m,) or (m, k)
        Results with ``params`` and ``bse``, as statsmodels gives. With `variances`, the estimates.
    variances : array_like of the same shape, optional
        The squared standard errors of the estimates.
    df : float, optional
        The degrees of freedom that the model would have without gaps. The default is the results'
        ``df_resid``, or fewer if their errors are clustered. For estimates it is infinite.
    confidence : float
        The level of the interval from ``low`` to ``high``.

    Returns
    -------
    pandas.DataFrame with a row for each term, or for plain arrays a dict of arrays
        It has ``estimate``, ``std_error``, ``df``, ``low``, ``high``, a ``p_value`` for an estimate
        of 0, and ``missing_information``: the share of the variance that is due to the gaps.
        A term that is NaN in any fit is NaN.

    Examples
    --------
    >>> pooled = pool([1.0, 2.0, 3.0], [0.5, 0.5, 1.0])
    >>> print(pooled["estimate"], pooled["std_error"].round(3), pooled["df"].round(1))
    2.0 1.414 4.5
    """
    confidence = check_real(confidence, "confidence", 0, 1)
    is_lone = hasattr(fits, "params") or not np.iterable(fits)
    fits = [fits] if is_lone else _by_fit(fits)
    if len(fits) < 2:
        raise ValueError(
            f"pool needs the fits of at least two tables, and got {len(fits)}; one table cannot "
            "show how much its draws vary, so fit the model to each of multiple_imputation's"
        )
    if are_results := variances is None:
        if not all(hasattr(own, "params") and hasattr(own, "bse") for own in fits):
            raise TypeError(
                "fits has an item without params and bse; pass fitted results as statsmodels gives "
                "them, or the estimates and their variances"
            )
        df = _residual_df(fits) if df is None else df
        fits, variances = [own.params for own in fits], [own.bse**2 for own in fits]
    elif len(variances := _by_fit(variances) if np.iterable(variances) else []) != len(fits):
        raise ValueError(f"there are {len(fits)} estimates, and {len(variances)} variances")
    terms = _flat(fits[0]).index if is_pandas(fits[0]) else None
    means, squares = _stacked(fits, terms, "estimates"), _stacked(variances, terms, "variances")
    if means.shape != squares.shape:
        raise ValueError(f"the estimates have the shape {means.shape}, and their variances another")
    if np.any(squares < 0):
        raise ValueError("a variance is negative; pass the squares of the standard errors")
    df = np.inf if df is None or df == np.inf else check_real(df, "df", 0, np.inf)
    pooled = rubins_rules(means, squares, df, confidence)
    if terms is None and not are_results:
        return pooled
    columns = {name: own.ravel() for name, own in pooled.items()}
    return import_extra("pandas", "pandas").DataFrame(columns, terms)


def rubins_rules(
    estimates: Floats, variances: Floats, df: float, confidence: float
) -> dict[str, Floats]:
    """Over the first axis, of m fits. With the share s = (1 + 1/m) between / total,

    1 / degrees = s^2 / (m - 1) + (df + 3) / ((df + 1) df (1 - s)).
    """
    m, estimate = len(estimates), estimates.mean(axis=0)
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    error = np.sqrt(total := variances.mean(axis=0) + between)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(total == 0, 0, between / total)
        of_sample = 0 if df == np.inf else (df + 3) / ((df + 1) * df * (1 - share))
        degrees = 1 / (share**2 / (m - 1) + of_sample)
        reach = stdtrit(degrees, (1 + confidence) / 2) * error
        p_value = 2 * stdtr(degrees, -np.abs(estimate) / error)
    found = {"estimate": estimate, "std_error": error, "df": degrees, "low": estimate - reach}
    found |= {"high": estimate + reach, "p_value": p_value}
    found["missing_information"] = share + (1 - share) * 2 / (degrees + 3)
    return {name: np.asarray(own) for name, own in found.items()}


def _by_fit(given: Any) -> list[Any]:
    """A frame has a row for each."""
    is_frame = is_pandas(given) and given.ndim == 2
    return [row for _, row in given.iterrows()] if is_frame else list(given)


def _residual_df(fits: Sequence[Any]) -> float:
    names = "df_resid_inference", "df_resid"
    found = (getattr(own, name, None) for own in fits for name in names)
    return float(min((own for own in found if own is not None), default=np.inf))


def _flat(terms: Any) -> Any:
    """A multinomial model has a column of terms for each class."""
    return terms.unstack() if terms.ndim == 2 else terms


def _stacked(items: list[Any], terms: Any, name: str) -> Floats:
    """With each fit's terms in the order of the first's."""
    rows = []
    for number, item in enumerate(items):
        if terms is not None and is_pandas(item) and not (item := _flat(item)).index.equals(terms):
            if odd := list(map(repr, terms.symmetric_difference(item.index, sort=False))):
                raise ValueError(
                    f"fits 0 and {number} have different terms: only one has "
                    f"{list_some(odd, len(odd))}; fit the same model to every table"
                )
            item = item[terms]
        rows.append(to_real_array(np.asarray(item), name).astype(np.float64))
        if rows[-1].shape != rows[0].shape:
            raise ValueError(
                f"fits 0 and {number} have different terms: {rows[0].size} and {rows[-1].size} "
                f"{name}; fit the same model to every table"
            )
    return np.array(rows)
