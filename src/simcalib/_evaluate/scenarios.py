"""The `missing` argument of `evaluate`: which gaps to make in its queries."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .._inputs.columns import Columns
from .._inputs.missing import as_mask, read_missing
from .._inputs.scalars import check_real
from .._kernels import Floats, Ids, Mask
from .._model.holdout.split import hide_blocks, hide_features
from .._runtime.diagnostics import warn_caller

BLOCKS, UNEVEN = KEYWORDS = "blocks", "uneven"
BLOCK_SHARE = 0.5
# An uneven row loses UNEVEN_MOST times a draw from this Beta distribution: a third, on average.
UNEVEN_MOST, UNEVEN_BETA = 0.95, (0.5, 1.0)
# A table's gaps are uneven if its rows' shares have this many times the variance that independent
# columns would give them, and the excess has this deviation.
LEAST_DISPERSION, LEAST_EXCESS = 2.0, 0.05


class Scenario(NamedTuple):
    label: float | str
    draw: Callable[[int, np.random.Generator], Mask]  # that many masks
    is_for_candidates: bool = False  # too, if they have no gaps of their own


def uneven_shares(n_gaps: Ids, column_shares: Floats) -> Floats | None:
    """The share that each row lacks, kept off 0 and 1; or None if chance explains their spread."""
    d = len(column_shares)
    variance, by_chance = np.var(n_gaps / d), np.sum(column_shares * (1 - column_shares)) / d**2
    if variance <= max(LEAST_DISPERSION * by_chance, by_chance + LEAST_EXCESS**2):
        return None
    return (n_gaps + 0.5) / (d + 1)


def read_scenarios(
    missing: Any, kept: Mask, columns: Columns | None, own_shares: Floats | None = None
) -> list[Scenario]:
    """The shares in rising order, and then the others as they were given. Their masks have only
    the columns that are `kept`. A share is spread over the rows as `own_shares` are."""
    scenarios: dict[float | str, Scenario] = {}
    for item in _items(missing):
        scenario = _read_one(item, kept, columns, own_shares)
        label = scenario.label
        while isinstance(label, str) and label in scenarios:
            label += "'"
        scenarios[label] = scenario._replace(label=label)
    if not scenarios:
        raise ValueError("missing is empty; pass at least one share")
    return sorted(scenarios.values(), key=lambda s: 1 if isinstance(s.label, str) else s.label)


def _items(missing: Any) -> list[Any]:
    """A list of column names or numbers, like an array of masks, is one scenario."""
    if not isinstance(missing, list | tuple):
        is_shares = np.ndim(missing) and np.asarray(missing).dtype.kind == "f"
        return np.ravel(missing).tolist() if is_shares else [missing]
    are_names = all(isinstance(item, str | Integral) and item not in KEYWORDS for item in missing)
    try:
        are_masks = np.asarray(missing).dtype == bool
    except ValueError:  # of several shapes
        are_masks = False
    return [missing] if missing and (are_names or are_masks) else list(missing)


def _read_one(
    item: Any, kept: Mask, columns: Columns | None, own_shares: Floats | None
) -> Scenario:
    d = int(np.count_nonzero(kept))
    if isinstance(item, Real):
        share = check_real(item, "missing", 0, 1)
        if own_shares is None:
            return Scenario(share, lambda m, rng: _hide_share(share, m, d, rng))
        shares = _with_mean(own_shares, share)
        return Scenario(share, lambda m, rng: hide_features(rng.choice(shares, m), d, rng))
    if isinstance(item, str) and item in KEYWORDS:
        if item in (columns or ()):
            warn_caller(
                f"missing={item!r} is read as a kind of gap; "
                f"to hide the column of that name, pass [[{item!r}]]"
            )
        if item == UNEVEN:
            return Scenario(item, lambda m, rng: _hide_unevenly(m, d, rng), True)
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
        'pass shares, "blocks", "uneven", column names or numbers, or boolean masks'
    )


def _with_mean(shares: Floats, mean: float) -> Floats:
    """All their odds are multiplied by one factor."""
    from scipy.optimize import brentq  # these would slow the import of the package
    from scipy.special import expit, logit

    logits = logit(shares)
    ends = logit(mean) - logits.max() - 1, logit(mean) - logits.min() + 1
    shift = brentq(lambda shift: expit(logits + shift).mean() - mean, *ends)
    return np.asarray(expit(logits + shift))


def _hide_unevenly(m: int, d: int, rng: np.random.Generator) -> Mask:
    """A row may lose nothing, and never loses all."""
    shares, draws = UNEVEN_MOST * rng.beta(*UNEVEN_BETA, (m, 1)), rng.random((m, d))
    return np.asarray(draws < np.minimum(shares, draws.max(axis=1, keepdims=True)))


def _hide_share(share: float, m: int, d: int, rng: np.random.Generator) -> Mask:
    """At least one feature, and not all."""
    draws = rng.random((m, d))
    count = np.clip(round(share * d), 1, d - 1)
    return np.asarray(draws < np.partition(draws, count)[:, count, None])
