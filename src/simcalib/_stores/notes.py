"""What a dense store keeps beside each row. A note that no row needs is left out.

gaps    a bit for each entry that a model filled
doubts  the row's expected squared error
norms   the factor f and the origin o with which the placed row is stored / f + o
"""

import numpy as np

from .._io.container import Arrays, require
from .._kernels import Array, Floats
from .bits import unpack

NOTES = "gaps", "doubts", "norms"


def blank(note: str, n: int, d: int) -> Array:
    if note == "gaps":
        return np.zeros((n, (d + 7) // 8), np.uint8)
    return np.zeros((n, 2) if note == "norms" else n)


def write(notes: Arrays, shape: tuple[int, int], rows: slice | Array, more: Arrays) -> None:
    """Into those of a store of that shape."""
    for note, values in more.items():
        if note not in notes:
            notes[note] = blank(note, *shape)
        notes[note][rows] = values


def doubts_at_gaps(notes: Arrays, d: int) -> Floats | None:
    """0 elsewhere. None if no row was filled."""
    if "gaps" not in notes:
        return None
    return np.asarray(unpack(notes["gaps"], d) * notes["doubts"][:, None])


def restore(arrays: Arrays, name: str, shape: tuple[int, int]) -> Arrays:
    notes = {note: arrays[f"{name}.{note}"] for note in NOTES if f"{name}.{note}" in arrays}
    for note, values in notes.items():
        model = blank(note, 0, shape[1])
        require((values.shape, values.dtype) == ((shape[0], *model.shape[1:]), model.dtype), note)
    require(("gaps" in notes) == ("doubts" in notes), "doubts")
    return notes
