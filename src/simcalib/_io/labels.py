"""The labels of an index's rows and columns, as JSON and plain arrays."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array
from .._runtime.extras import import_extra


class SavedLabels(NamedTuple):
    description: dict[str, Any]
    values: Array | None  # themselves, or with a "count" in the description, as JSON in UTF-8

    @property
    def n_labels(self) -> int:
        if "range" in self.description:
            return len(range(*self.description["range"]))
        if "count" in self.description:
            return int(self.description["count"])
        return len(self.description["values"] if self.values is None else self.values)


def to_json(label: Any) -> Any:
    if isinstance(label, tuple):
        return [to_json(part) for part in label]
    plain = label.item() if isinstance(label, np.generic) and label.dtype.kind in "biuf" else label
    if plain is not None and not isinstance(plain, str | int | float):
        raise TypeError(
            f"the label {label!r} cannot be saved; use a frame whose labels are text or numbers, "
            "or use pickle"
        )
    return {"float": str(plain)} if isinstance(plain, float) and not math.isfinite(plain) else plain


def from_json(label: Any) -> Any:
    if isinstance(label, dict):
        return float(label["float"])
    return tuple(map(from_json, label)) if isinstance(label, list) else label


def encode_labels(labels: Any) -> SavedLabels:
    pandas = import_extra("pandas", "pandas")
    description: dict[str, Any] = {"names": to_json(tuple(labels.names))}
    if isinstance(labels, pandas.RangeIndex):
        return SavedLabels(description | {"range": [labels.start, labels.stop, labels.step]}, None)
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biufmM":
        return SavedLabels(description, labels.to_numpy())
    if labels.dtype == object and not isinstance(labels, pandas.MultiIndex):
        description["dtype"] = "object"
    text = json.dumps(to_json(tuple(labels)), allow_nan=False).encode()
    return SavedLabels(description | {"count": len(labels)}, np.frombuffer(text, np.uint8))


def decode_labels(saved: SavedLabels) -> Any:
    pandas = import_extra("pandas", "pandas")
    description, values = saved
    names = list(from_json(description["names"]))
    if "range" in description:
        return pandas.RangeIndex(*description["range"], name=names[0])
    items: Any = values
    if values is None or "count" in description:
        listed = description["values"] if values is None else json.loads(values.tobytes())
        items = list(from_json(listed))
    dtype = description.get("dtype")
    if dtype is None and all(isinstance(item, tuple) and len(item) == len(names) for item in items):
        return pandas.MultiIndex.from_tuples(items, names=names)
    return pandas.Index(items, dtype, name=names[0], tupleize_cols=False)
