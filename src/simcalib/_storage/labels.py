"""The labels of an index's rows and columns, as JSON and plain arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def to_json(label: Any) -> Any:
    if isinstance(label, tuple):
        return [to_json(part) for part in label]
    plain = label.item() if isinstance(label, np.number | np.bool_) else label
    if plain is not None and not isinstance(plain, str | int | float):
        raise TypeError(
            f"the label {label!r} cannot be saved; build the index from a frame whose labels are "
            "text or numbers, or pickle it"
        )
    return plain


def from_json(label: Any) -> Any:
    return tuple(map(from_json, label)) if isinstance(label, list) else label


def encode_rows(labels: Any) -> tuple[dict[str, Any], NDArray[Any] | None]:
    """A description of a pandas index, and its values if they make a plain array."""
    import pandas

    description: dict[str, Any] = {"names": to_json(tuple(labels.names))}
    if isinstance(labels, pandas.RangeIndex):
        return description | {"range": [labels.start, labels.stop, labels.step]}, None
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biufmM":
        return description, labels.to_numpy()
    return description | {"values": to_json(tuple(labels))}, None


def decode_rows(description: dict[str, Any], values: NDArray[Any] | None) -> Any:
    import pandas

    if "range" in description:
        labels = pandas.RangeIndex(*description["range"])
    else:
        labels = pandas.Index(list(from_json(description["values"])) if values is None else values)
    return labels.set_names(list(from_json(description["names"])))
