"""The `missing` argument of `evaluate`: which gaps to make in its queries."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .._inputs.columns import Columns
from .._inputs.missing import as_mask, read_missing
from .._inputs.scalars import check_real
from .._kernels import Mask
from .._model.holdout import hide_blocks

BLOCK_SHARE = 0.5


class Scenario(NamedTuple):
    label: float | str
    draw: Callable[[int, np.random.Generator], Mask]  # that many masks


def read_scenarios(missing: Any, kept: Mask, columns: Columns | None) -> list[Scenario]:
    """The shares in rising order, and then the others as they were given. Their masks have only
    the columns that are `kept`."""
    scenarios: dict[float | str, Scenario] = {}
    for item in _items(missing):
        label, draw = _read_one(item, kept, columns)
        while isinstance(label, str) and label in scenarios:
            label += "'"
        scenarios[label] = Scenario(label, draw)
    if not scenarios:
        raise ValueError("missing is empty; pass at least one share")
    return sorted(scenarios.values(), key=lambda s: 1 if isinstance(s.label, str) else s.label)


def _items(missing: Any) -> list[Any]:
    """A list of column names or numbers, like an array of masks, is one scenario."""
    if not isinstance(missing, list | tuple):
        is_shares = np.ndim(missing) and np.asarray(missing).dtype.kind == "f"
        return np.ravel(missing).tolist() if is_shares else [missing]
    are_names = all(isinstance(item, str | Integral) and item != "blocks" for item in missing)
    try:
        are_masks = np.asarray(missing).dtype == bool
    except ValueError:  # of several shapes
        are_masks = False
    return [missing] if missing and (are_names or are_masks) else list(missing)


def _read_one(item: Any, kept: Mask, columns: Columns | None) -> Scenario:
    d = int(np.count_nonzero(kept))
    if isinstance(item, Real):
        share = check_real(item, "missing", 0, 1)
        return Scenario(share, lambda m, rng: _hide_share(share, m, d, rng))
    if isinstance(item, str) and item == "blocks":
        return Scenario(item, lambda m, rng: hide_blocks(np.full(m, BLOCK_SHARE), d, rng))
    given = np.atleast_1d(as_mask(item)[0])
    label = "masks"
    if given.dtype.kind == "f":
        raise ValueError("missing holds an array of floats; for example masks, pass booleans")
    if given.dtype != bool:
        names = list(item) if isinstance(item, list | tuple) else given.ravel().tolist()
        label = ", ".join(map(str, names))
        item = np.unique([_column_number(name, columns) for name in names])
    masks = read_missing(item, (len(given) if given.ndim == 2 else 1, len(kept)), columns)[:, kept]
    masks = masks[masks.any(axis=1) & ~masks.all(axis=1)]
    if len(masks) == 0:
        raise ValueError(f"missing ({label}) hides no column or every one; pass some to hide")
    return Scenario(label, lambda m, rng: masks[rng.integers(len(masks), size=m)])


def _column_number(name: Any, columns: Columns | None) -> int:
    if columns is not None and name in columns:
        return columns.index(name)
    if isinstance(name, Integral):
        return int(name)
    raise ValueError(
        f"missing names {name!r}, which is no column of data; "
        'pass shares, "blocks", column names or numbers, or boolean masks'
    )


def _hide_share(share: float, m: int, d: int, rng: np.random.Generator) -> Mask:
    """At least one feature, and not all."""
    draws = rng.random((m, d))
    count = np.clip(round(share * d), 1, d - 1)
    return np.asarray(draws < np.partition(draws, count)[:, count, None])
