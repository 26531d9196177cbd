"""`complete`: fills the gaps of a table whose rows lie near curved surfaces."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.conversion import is_pandas
from .._inputs.table import Table, read_table
from .._kernels import Floats
from .model import Completion, CompletionInfo, check_settings
from .scaling import Scaling


def complete(
    X: ArrayLike,
    method: str = "pmc-w",
    return_info: bool = False,
    *,
    kernel: str | None = None,
    degree: int = 2,
    width: float = 2.5,
    max_iter: int | None = None,
    random_state: int | np.random.Generator | None = 0,
    progress: bool | None = None,
) -> Any:
    """Fill the gaps of a table by making a kernel matrix of its rows nearly low-rank.

    Parameters
    ----------
    X : array_like of shape (n, d)
        NaN marks a gap. The columns may have any units, and each needs an observed entry.
    method : {"pmc-w", "pmc-s", "nlmc", "vmc", "lrmc", "kfmc"}
        The first four minimise a function of the kernel matrix's eigenvalues, in blocks of at
        most 1,500 similar rows. ``"kfmc"`` learns a small dictionary, and is much faster on long
        tables. ``"lrmc"`` minimises the nuclear norm of the table itself.
    return_info : bool
        Whether to return `info` too.
    kernel : {"gaussian", "polynomial"}, optional
        For ``"pmc-w"``, ``"pmc-s"`` and ``"kfmc"``, whose default is Gaussian.
    degree : int
        Of the polynomial kernel, at most 5.
    width : float
        Of the Gaussian kernel, in units of the typical distance between two rows.
    max_iter : int, optional
        The number of steps: by default 140, or 200 for ``"kfmc"``, or up to 1000 for ``"lrmc"``.
    random_state : int, numpy.random.Generator or None
        Seeds the dictionary, and the check for columns that the others do not predict.
    progress : bool, optional
        Whether to show a progress bar. By default a long run does, if tqdm is installed.

    Returns
    -------
    filled : ndarray of shape (n, d), or a DataFrame if `X` is one
        float32 if `X` is, and otherwise float64. The observed entries are unchanged.
    info : named tuple
        ``objective``, at each step after the warm start; ``iterations``; and ``converged``.

    Examples
    --------
    >>> t = np.linspace(-1, 1, 41)
    >>> table = np.column_stack([t, t**2, t**3])
    >>> table[30, 1] = np.nan
    >>> print(complete(table)[30].round(2))
    [0.5  0.25 0.12]
    """
    settings = check_settings(method, kernel, degree, width, max_iter, random_state, progress)
    table, values = read_gappy_table(X)
    gaps = np.isnan(values)
    info = CompletionInfo(np.empty(0), 0, True)
    if gaps.any():
        scaling = Scaling(values)
        completion = Completion(scaling.standardise(values), settings)
        completion.warn_if_unsettled()
        info = completion.info
        limit = np.finfo(table.float_dtype).max
        values[gaps] = scaling.restore(completion.filled)[gaps].clip(-limit, limit)
    filled = table.like_rows(
        values.astype(table.float_dtype, copy=False), getattr(X, "columns", None)
    )
    return (filled, info) if return_info else filled


def read_gappy_table(X: Any) -> tuple[Table, Floats]:
    """The table and a float64 copy. An error names the column."""
    if is_pandas(X) and X.ndim == 2:
        for label, column in X.items():
            read_table(column, f"X[{label!r}]").reject_infinity()
    table = read_table(X, "X", vector_ok=False)
    table.reject_infinity()
    values = table.block(slice(None))
    check_columns_observed(values, table.columns)
    return table, values


def check_columns_observed(values: Floats, names: Any) -> None:
    unobserved = np.flatnonzero(np.isnan(values).all(axis=0))
    if len(values) and len(unobserved):
        name = int(unobserved[0]) if names is None else names[unobserved[0]]
        raise ValueError(f"column {name!r} of X has no observed entry to fill it from; drop it")
