"""The single-query kernels, callable from Python and inside ``@njit`` and ``prange`` code.

They run on the calling thread and allocate nothing. Each returns a status, a position in
`STATUSES`, where `Index` would warn. Without the GIL, as in ``prange``, an error is a status
too: ``"infinite"`` for a query that holds infinity, and ``"misused"`` for an unfit argument.
They need the extra: pip install 'simcalib[numba]'.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._capsule import prepared
from ._completion.imputer import Imputer
from ._kernels.handle import Call, from_numba_address
from ._kernels.reports import STATUS_NAMES as STATUSES
from ._runtime.extras import import_extra
from ._search.index import Index

__all__ = ["STATUSES", "Kernel", "embed", "fill", "prepare", "search"]

_numba = import_extra("numba", "numba")

# Calling by a symbol's name, not its address, keeps the user's functions cacheable. The name
# changes with the signature, so that a stale cache fails to link.
_SYMBOL = "simcalib_from_numba_v1"
import_extra("llvmlite.binding", "numba").add_symbol(_SYMBOL, from_numba_address())
_from_numba = _numba.types.ExternalFunction(_SYMBOL, _numba.intp(*[_numba.intp] * 13))
if _numba.config.DISABLE_JIT:  # the functions below then run as Python
    _from_numba = ctypes.PYFUNCTYPE(*[ctypes.c_ssize_t] * 14)(from_numba_address())
_SEARCH, _EMBED, _FILL = map(int, Call)


class Kernel(NamedTuple):
    """An index or an imputer as `prepare` found it, for this process. No write changes it.

    A thread needs a workspace of its own: ``np.empty(kernel.workspace_size)``.
    """

    handle: NDArray[np.uint8]
    workspace_size: int


def prepare(
    index: Index | Imputer, max_k: int = 100, *, allow: Any = None, probes: int | str | None = None
) -> Kernel:
    """Make a dense index, or an imputer of numbers, callable from compiled code.

    Parameters
    ----------
    index, max_k, allow, probes
        As for `simcalib.capsule`.

    Returns
    -------
    Kernel
        The first argument of `search`, `embed` and `fill`.

    Examples
    --------
    >>> kernel = prepare(Index([[3, 4], [0, 2]]))
    >>> workspace = np.empty(kernel.workspace_size)
    >>> STATUSES[embed(kernel, np.ones(2), workspace, np.empty(2))]
    'complete'
    """
    return Kernel(*prepared(index, max_k, allow, probes))


def _check_vector(name: str, given: Any, dtypes: tuple[str, ...], is_written: bool) -> None:
    is_vector = isinstance(given, _numba.types.Array) and given.ndim == 1
    if not (is_vector and str(given.dtype) in dtypes and (given.mutable or not is_written)):
        wanted = f"{'writable ' * is_written}contiguous 1-D {' or '.join(dtypes)} array"
        raise _numba.errors.TypingError(f"{name} is {given}; pass a {wanted}")


def _check_types(handle: Any, query: Any, workspace: Any, out: Any, ids: Any) -> None:
    """Compiled, it does nothing when it runs, as compiling it has checked the arguments' types."""
    _while_compiling(*map(_numba.typeof, (handle, query, workspace, out, ids)))


def _do_nothing(handle: Any, query: Any, workspace: Any, out: Any, ids: Any) -> None:
    pass


@_numba.extending.overload(_check_types)
def _while_compiling(handle: Any, query: Any, workspace: Any, out: Any, ids: Any) -> Any:
    _check_vector("kernel.handle", handle, ("uint8",), False)
    _check_vector("query", query, ("float32", "float64"), False)
    _check_vector("workspace", workspace, ("float64",), True)
    _check_vector("the output", out, ("float32", "float64"), True)
    if ids != _numba.types.none:
        _check_vector("ids", ids, ("int64",), True)
    return _do_nothing


@_numba.njit(nogil=True)
def _address(vector: Any) -> int:
    """0 if it is strided. Not by type, as numba types a row of `for row in matrix` as strided."""
    is_strided = vector.size > 1 and vector.strides[0] != vector.itemsize
    address: int = 0 if is_strided else _numba.intp(vector.ctypes.data)
    return address


@_numba.njit(nogil=True)
def _run(call: int, handle: Any, query: Any, workspace: Any, out: Any, ids: tuple[int, int]) -> int:
    """`ids` is their address and their count."""
    # fmt: off
    status: int = _from_numba(
        call, _address(handle), handle.size,
        _address(query), query.size, query.itemsize,
        _address(workspace), workspace.size,
        _address(out), out.size, out.itemsize,
        ids[0], ids[1],
    )
    # fmt: on
    if status == -1:
        raise ValueError(
            "the kernel was copied or pickled; pass it as an argument, since numba copies a "
            "global, and call prepare in this process"
        )
    if status == -2:
        raise ValueError("the query or an output has the wrong length")
    if status == -3:
        raise ValueError("the workspace is too small; pass np.empty(kernel.workspace_size)")
    if status == -4:
        raise ValueError("the query holds infinity; replace it with a finite value or NaN")
    if status == -5:
        raise ValueError("ids must have a length from 1 to prepare's max_k, and at most n")
    if status == -6:
        raise ValueError(
            'the kernel lacks this call: an imputer only fills, estimator "masked" has no '
            'embedding, and only "gaussian" and "local" can fill'
        )
    if status == -7:
        raise ValueError("an array is strided; pass contiguous ones")
    return status


def _compiled(function: Callable[..., int]) -> Callable[..., int]:
    """To numba, an @njit function. A call from Python releases the GIL, yet raises errors."""
    dispatcher, holding_the_gil = _numba.njit(nogil=True)(function), _numba.njit(function)

    @wraps(function)
    def from_python(*arguments: Any, **keywords: Any) -> int:
        status: int = dispatcher(*arguments, **keywords)
        if STATUSES[status] in ("infinite", "misused"):
            holding_the_gil(*arguments, **keywords)  # which raises
        return status

    if dispatcher is not function:
        vars(from_python)["_numba_type_"] = _numba.typeof(dispatcher)
    return from_python


@_compiled
def search(kernel: Kernel, query: Any, workspace: Any, scores: Any, ids: Any) -> int:
    """Find one query's best candidates, as `Index.search` does.

    Parameters
    ----------
    kernel : Kernel
        From `prepare`.
    query : contiguous float32 or float64 array of shape (d,)
        NaN marks a missing feature.
    workspace : float64 array of shape (kernel.workspace_size,)
        Scratch, which no other thread may use meanwhile.
    scores, ids : float32 or float64 array, and int64 array, of shape (k,)
        Overwritten with the results, best first. For string ids, `ids` gets their positions in
        `Index.ids` as it was when the kernel was prepared.

    Returns
    -------
    int
        The query's status, as a position in `STATUSES`.

    Examples
    --------
    >>> kernel = prepare(Index([[3, 4], [0, 2]]))
    >>> scores, ids = np.empty(1), np.empty(1, np.int64)
    >>> status = search(kernel, np.array([0.0, 5]), np.empty(kernel.workspace_size), scores, ids)
    >>> scores, ids
    (array([1.]), array([1]))
    """
    _check_types(kernel.handle, query, workspace, scores, ids)
    status: int = _run(_SEARCH, kernel.handle, query, workspace, scores, (_address(ids), ids.size))
    return status


@_compiled
def embed(kernel: Kernel, query: Any, workspace: Any, out: Any) -> int:
    """Turn one query into an ordinary vector, as `Index.embed` does.

    Parameters
    ----------
    kernel, query, workspace
        As for `search`.
    out : float32 or float64 array of shape (d,)
        Overwritten with the embedding. For a Euclidean index, its shape is (d + 1,).

    Returns
    -------
    int
        The query's status, as a position in `STATUSES`.

    Examples
    --------
    >>> kernel = prepare(Index([[3, 4], [0, 2]]))
    >>> vector = np.empty(2)
    >>> status = embed(kernel, np.array([6.0, 8]), np.empty(kernel.workspace_size), vector)
    >>> vector
    array([0.6, 0.8])
    """
    _check_types(kernel.handle, query, workspace, out, None)
    status: int = _run(_EMBED, kernel.handle, query, workspace, out, (0, 0))
    return status


@_compiled
def fill(kernel: Kernel, row: Any, workspace: Any, out: Any) -> int:
    """Fill the gaps of one row, as `Imputer.fill` or `Index.fill` does.

    Parameters
    ----------
    kernel, workspace
        As for `search`.
    row : contiguous float32 or float64 array of shape (d,)
        NaN marks a gap.
    out : float32 or float64 array of shape (d,)
        Overwritten with the filled row. It may be `row` itself.

    Returns
    -------
    int
        The row's status, as a position in `STATUSES`.

    Examples
    --------
    >>> kernel = prepare(Imputer([[size, 2 * size] for size in range(20)]))
    >>> row = np.array([np.nan, 14])
    >>> STATUSES[fill(kernel, row, np.empty(kernel.workspace_size), row)], row.round(1)
    ('estimated', array([ 7., 14.]))
    """
    _check_types(kernel.handle, row, workspace, out, None)
    status: int = _run(_FILL, kernel.handle, row, workspace, out, (0, 0))
    return status
