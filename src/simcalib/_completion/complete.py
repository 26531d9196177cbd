"""`complete`: fills the gaps of a table."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.results import deviations_table, filled_table
from .._inputs.scalars import check_flag, check_threads
from .._runtime.threads import limited_threads
from .job import Job
from .method import CompletionInfo
from .time_request import warn_of_time


def complete(
    X: ArrayLike,
    method: str = "auto",
    return_info: bool = False,
    *,
    bounds: Any = None,
    categorical: Any = None,
    ignore: Any = None,
    transform: Any = "auto",
    rank: int | str | None = None,
    detection_limit: Any = None,
    upper_limit: Any = None,
    time: Any = None,
    by: Any = None,
    time_methods: Any = "auto",
    cycles: Any = "auto",
    as_frame: bool = False,
    return_std: bool = False,
    kernel: str | None = None,
    degree: int | None = None,
    width: float | None = None,
    max_iter: int | None = None,
    n_threads: int | None = None,
    random_state: int | np.random.Generator | None = 0,
    progress: bool | None = None,
) -> Any:
    """Fill the gaps of a table, from how its columns vary together and from similar rows.

    Parameters
    ----------
    X : array_like of shape (n, d)
        NaN marks a gap. The columns may have any units. One with no observed entry stays NaN,
        with an `UndefinedWarning`. A frame's dates and durations are filled like numbers, and its
        ordered categories by their ranks.
    method : {"auto", "gaussian", "local", "pmc-w", "pmc-s", "nlmc", "vmc", "lrmc", "kfmc"}
        ``"gaussian"`` regresses a row's gaps on its observed entries, and ``"local"`` also draws
        on its neighbours. The others are the *polynomial* methods, which make a kernel matrix
        of the rows nearly low-rank: best on curved surfaces with little noise, and slow.
        ``"auto"`` hides some entries, and takes whichever restores them best of the first two
        and, for a curved table of up to 1,500 rows, ``"pmc-w"``.
    return_info : bool
        Whether to return `info` too.
    bounds : "observed", (low, high), or a dict of those by column, optional
        Limits for the fills. Each is a number, None, or one of those for each column; or for each
        cell, in the shape of `X` or as an array in the dict. ``"observed"`` is the range of the
        column's entries. Without a lower limit of its own, a column of 20 or more entries, none of
        them negative, gets no negative fill.
    categorical : list of column names or numbers, boolean mask, or False, optional
        More columns whose gaps get one of their own values, as a frame's category, boolean and
        text columns do. Blank text is a gap. False reads every column as numbers.
    ignore : list of column names or numbers, or boolean mask, optional
        Columns that are neither used nor filled, such as ids and targets. They come back as they
        are. So does a column ``Unnamed: 0`` of saved row numbers.
    transform : "auto", None, or a dict of "sqrt" and "log" by column
        ``"gaussian"`` and ``"local"`` can model a skewed column by its root or its logarithm.
        ``"auto"`` takes none, except with `time` or a limit. The fills and `std` are in the table's
        units either way. ``info.transforms`` names each column's, and can be passed.
    rank : int, "rows" or "full", optional
        As for `Index`. ``info.rank`` reports it.
    detection_limit : float, array_like of shape (d,) or (n, d), dict by column, or "min", optional
        A gap that has a limit lies below it. NaN means no limit, and ``"min"`` is the column's
        least entry. A dict may hold an array with a limit for each row. If `X` has no negative
        entry, the fills below a positive limit are positive, unless `bounds` say otherwise.
    upper_limit : as `detection_limit`, or "max", optional
        A gap that has one lies above it. A gap with both limits is filled on the likelier side.
    time : bool, a column's name, or array_like of shape (n,), optional
        Fill the gaps from the rows before and after too. A name may also be that of a level of
        pandas' index. True takes a frame's date index, or else the order of the rows.
        ``info.time_step`` is the step of regular times, and otherwise None.
    by : a column's name, a list of those, or array_like of shape (n,), optional
        The group of each row, such as its person or its school. A gap is then also filled from the
        other rows of its group. With several columns, a group is a combination of their values.
        ``"auto"`` then takes ``"gaussian"``. With `time`, each group is a series instead, and the
        series share one model.
    time_methods : str, one for each column, or a dict by column
        ``"interpolation"``, ``"mean"`` of the series, ``"without time"``, ``"autoregression"``, or
        a ``"blend"`` of those last two. ``"auto"`` hides outages like a column's own, and takes the
        method that restores them best. ``info.time_methods`` names each column's, and
        ``info.uses_time`` is false for ``"without time"``.
    cycles : "auto", a list of "day", "week" and "year", or a dict of those by column
        The cycles whose means are taken out before a fill in time. They need dates. ``"auto"``
        takes those that a column clearly shows, and ``info.cycles`` lists them.
    as_frame : bool
        Return frames: of the kind of `X` if it is one, and otherwise pandas'. A pandas `X` always
        gives those.
    return_std : bool
        Whether to return `std` too. The polynomial methods have none, so ``"auto"`` then leaves
        them out.
    kernel : {"gaussian", "polynomial"}, optional
        For ``"pmc-w"``, ``"pmc-s"`` and ``"kfmc"``, whose default is Gaussian. This and the next
        three are for the polynomial methods, and any of them turns ``"auto"`` into ``"pmc-w"``.
    degree : int, optional
        Of the polynomial kernel: 2 by default, and at most 5.
    width : float, optional
        Of the Gaussian kernel, in units of the typical distance between two rows: 2.5 by default.
    max_iter : int, optional
        The number of steps: by default 140, or 200 for ``"kfmc"``, or up to 1000 for ``"lrmc"``.
    n_threads : int, optional
        The most threads that the call uses, in BLAS too. The default is as for `Index`.
    random_state : int, numpy.random.Generator or None
        Seeds which rows are learned from, and which entries are hidden.
    progress : bool, optional
        Show a progress bar. By default a long run does, on a terminal or in a notebook.

    Returns
    -------
    filled : ndarray of shape (n, d), or a frame
        The observed entries are unchanged. Numbers with gaps become floats, if those hold them:
        float32 if all those of `X` are. Any other column of a frame keeps its type. An array is of
        objects if floats cannot hold some entries, such as text or long integers.
    std : of the same shape and kind, if asked for
        About 90% of the true values lie within 1.645 `std`, before `bounds`. It is 0 for an
        observed entry, NaN for a filled category, and a duration for a date.
    info : named tuple, if asked for
        ``objective``, at each step of a polynomial method after its warm start; ``iterations``;
        and ``converged``. Besides these three fields, ``info.method`` is the method that ran.
        ``"gaussian"`` and ``"local"`` take a limited number of EM steps, and do not warn at that
        limit. They have converged if the last moved the model by far less than its sampling error.

    Examples
    --------
    >>> t = np.linspace(-1, 1, 41)
    >>> table = np.column_stack([t, t**2, t**3])
    >>> table[30, 1] = np.nan
    >>> filled, info = complete(table, return_info=True)
    >>> print(filled[30].round(2), info.method)
    [0.5  0.25 0.12] pmc-w
    """
    spread_for = "return_std" if check_flag(return_std, "return_std") else None
    check_flag(as_frame, "as_frame")
    n_threads = check_threads(n_threads)
    job = Job.of(
        X,
        (method, kernel, degree, width, max_iter, random_state, progress, spread_for, rank),
        bounds=bounds,
        categorical=categorical,
        ignore=ignore,
        limits=(detection_limit, upper_limit),
        by=by,
        transform=transform,
        timing=(time, time_methods, cycles),
    )
    table, moments, *_ = problem = job.problem
    source = table.source
    if np.all(moments.counts == table.n_rows):
        filled = table.block(slice(None)).astype(table.float_dtype, copy=False)
        std = np.zeros_like(filled) if return_std else None
        info = CompletionInfo.of(job.settings.method.replace("auto", "gaussian"))
        info.transforms = (None,) * source.shape[1]
    else:
        if time is None and not problem.limits:
            warn_of_time(table)
        with limited_threads(n_threads):
            filled, std, info = job.fill(return_std)
        problem.warn_of_empty()

    library = "pandas" if as_frame or source.row_labels is not None else None
    if as_frame and source.library in ("polars", "pyarrow"):
        library = source.library
    results = [filled_table(table, filled, library)]
    results += [] if std is None else [deviations_table(table, std, library)]
    return (*results, info) if return_info else results[0] if std is None else tuple(results)
