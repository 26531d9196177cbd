"""One row with names, read and written at a fraction of the cost of a `Table`.

Where a result is None, the row must be read as a table, which names the cause of any error.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from .._kernels import Floats
from .._kernels.model.filler import Filler
from .._runtime.extras import narwhals
from .conversion import LONG, PLAIN_TYPES, is_blank, is_pandas
from .fields import CATEGORY, IGNORED, NUMBER, ORDERED, TIME_TYPES, UNSEEN, Field

Record = dict[Any, Any]
PLAIN_ITEMS = frozenset({*PLAIN_TYPES, str})


class RecordPlan:
    """For each name of a schema, a position among its features and the field that reads it."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._features = [field for field in fields if field.kind != IGNORED]
        self._blank = dict.fromkeys(field.label for field in self._features)
        self._places = {field.label: (j, field) for j, field in enumerate(self._features)}
        self._ignored = {field.label for field in fields if field.kind == IGNORED}
        self._has_repeats = len({field.label for field in fields}) < len(fields)
        self._has_times = any(field.kind in TIME_TYPES for field in fields)
        self._is_plain = all(field.kind in (NUMBER, CATEGORY, ORDERED) for field in fields)
        self._below_least = np.array([UNSEEN if own.levels else -LONG for own in self._features])
        for field in self._features:
            field.code(None)  # which makes its table of levels

    def read(self, record: Record) -> Floats | None:
        """The codes (1, features) of a dict. It touches no frame library."""
        places, codes = self._places, [math.nan] * len(self._features)
        try:
            for label, item in record.items():
                if label in self._ignored:
                    continue
                j, field = places[label]
                if field.kind == NUMBER and type(item) in (float, int):
                    codes[j] = item
                    continue
                codes[j] = code = field.code(item)
                is_level = field.kind == CATEGORY and isinstance(item, str | Real)
                if code == UNSEEN and field.levels and not is_level:
                    return None
            return None if self._has_repeats else np.array([codes], np.float64)
        except (KeyError, TypeError, OverflowError):
            return None

    def read_exactly(self, record: Record) -> Floats | None:
        """As `read`, if those codes give back every cell, and the schema needs no change."""
        if not (self._is_plain and PLAIN_ITEMS.issuperset(map(type, record.values()))):
            return None
        if (codes := self.read(record)) is None:
            return None
        return None if np.any((codes <= self._below_least) | (codes >= LONG)) else codes

    def filled(self, record: Record, filler: Filler, n_threads: int) -> Record | None:
        """A copy of a dict, with every feature. If that adds names, they come in their own order,
        after the ignored ones."""
        if (codes := self.read(record)) is None or (row := filler.run(codes, n_threads)) is None:
            return None
        cells = zip(self._features, codes[0].tolist(), row[0].tolist(), strict=True)
        fills = {
            field.label: field.item(fill)
            for field, code, fill in cells
            if code != code and is_blank(record.get(field.label))
        }
        if fills.keys() <= record.keys():
            return record | fills
        ignored = {label: item for label, item in record.items() if label in self._ignored}
        return ignored | self._blank | record | fills

    def record_of(self, data: Any) -> Record | None:
        """A series, or a frame of one row, as a dict. Python's objects could round a frame's times,
        and a short row of the names 0, 1, ... may be meant by position."""
        if self._has_times or (found := _names_and_items(data)) is None:
            return None
        record = dict(zip(*found, strict=True))
        may_be_positions = 0 in record and len(record) < len(self._blank)
        return None if may_be_positions or len(record) < len(found[0]) else record


def _names_and_items(data: Any) -> tuple[list[Any], Sequence[Any]] | None:
    is_one_row = not hasattr(data, "dask") and getattr(data, "shape", ())[:1] == (1,)
    if is_pandas(data):
        if is_one_row or data.ndim == 1:
            return data.axes[-1].tolist(), data.to_numpy(object).ravel().tolist()
    elif is_one_row and hasattr(data, "column_names"):  # narwhals takes twice as long over Arrow
        return data.column_names, [column[0].as_py() for column in data.columns]
    elif is_one_row and not isinstance(data, np.ndarray):
        frame = narwhals().from_native(data, eager_only=True, pass_through=True)
        if frame is not data:
            return frame.columns, frame.rows()[0]
    return None
