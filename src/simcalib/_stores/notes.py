"""What a dense store keeps beside each row. A note that no row needs is left out.

gaps       a bit for each entry that a model filled
variances  the row's total posterior variance
norms      the factor f and the origin o with which the scaled row is stored / f + o
terms      under a distance, the term of the row's own axis; under a cosine, the row is shorter
keys       the key of that axis: see csrc/filter.h
"""

import numpy as np

from .._io.container import Arrays, require
from .._kernels import Array, Floats
from .._runtime.bits import unpack

SAVED_NAMES = {
    "gaps": "gaps",
    "variances": "doubts",
    "norms": "norms",
    "terms": "terms",
    "keys": "keys",
}


def blank(note: str, n: int, d: int) -> Array:
    if note == "gaps":
        return np.zeros((n, (d + 7) // 8), np.uint8)
    return np.zeros((n, 2) if note == "norms" else n, np.uint64 if note == "keys" else float)


def write(notes: Arrays, shape: tuple[int, int], rows: slice | Array, more: Arrays) -> None:
    """Into those of a store of that shape."""
    for note, values in more.items():
        if note not in notes:
            notes[note] = blank(note, *shape)
        notes[note][rows] = values


def variances_at_gaps(notes: Arrays, d: int) -> Floats | None:
    """0 elsewhere. None if no row was filled."""
    if "gaps" not in notes:
        return None
    return np.asarray(unpack(notes["gaps"], d) * notes["variances"][:, None])


def state(notes: Arrays, name: str) -> Arrays:
    return {f"{name}.{SAVED_NAMES[note]}": values for note, values in notes.items()}


def restore(arrays: Arrays, name: str, shape: tuple[int, int]) -> Arrays:
    keys = {note: f"{name}.{saved}" for note, saved in SAVED_NAMES.items()}
    notes = {note: arrays[key] for note, key in keys.items() if key in arrays}
    for note, values in notes.items():
        model = blank(note, 0, shape[1])
        require((values.shape, values.dtype) == ((shape[0], *model.shape[1:]), model.dtype), note)
    require(("gaps" in notes) == ("variances" in notes), "doubts")
    require("keys" in notes or "terms" not in notes, "terms")
    return notes
