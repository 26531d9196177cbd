"""Which entries of a store's rows a model filled, and how far each row may be off."""

from typing import NamedTuple, Self

import numpy as np

from .._io.container import Arrays, require
from .._kernels import Array, Floats, Ids, Mask


def pack(mask: Mask) -> Array:
    """Entry j of a row is bit j % 8 of its byte j // 8."""
    return np.packbits(mask, axis=-1, bitorder="little")


def unpack(bits: Array, count: int) -> Mask:
    return np.unpackbits(bits, axis=-1, count=count, bitorder="little").view(bool)


class Fills(NamedTuple):
    gaps: Array  # packed
    doubts: Array  # each stored row's expected squared error

    @classmethod
    def none(cls, shape: tuple[int, int]) -> Self:
        n, d = shape
        return cls(np.zeros((n, (d + 7) // 8), np.uint8), np.zeros(n))

    def take(self, ids: Ids, d: int) -> Floats:
        """The rows' doubts at their gaps, and 0 elsewhere."""
        return np.asarray(unpack(self.gaps[ids], d) * self.doubts[ids, None])

    def state(self, name: str) -> Arrays:
        return {f"{name}.gaps": self.gaps, f"{name}.doubts": self.doubts}

    @classmethod
    def restore(cls, arrays: Arrays, name: str, shape: tuple[int, int]) -> Self | None:
        if f"{name}.gaps" not in arrays:
            return None
        gaps, doubts = arrays[f"{name}.gaps"], arrays[f"{name}.doubts"]
        require(gaps.shape == (shape[0], (shape[1] + 7) // 8) and gaps.dtype == "u1", "gaps")
        require(doubts.shape == shape[:1] and doubts.dtype == "f8", "doubts")
        return cls(gaps, doubts)
