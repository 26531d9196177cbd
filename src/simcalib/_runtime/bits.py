"""Masks packed into bytes: entry j is bit j % 8 of byte j // 8."""

import numpy as np

from .._kernels import Array, Ids, Mask


def pack(mask: Mask) -> Array:
    return np.packbits(mask, axis=-1, bitorder="little")


def unpack(bits: Array, count: int) -> Mask:
    return np.unpackbits(bits, axis=-1, count=count, bitorder="little").view(bool)


def bits_at(bits: Array | None, positions: Ids) -> Mask:
    """None has no bit set, and no bit past the end is."""
    if bits is None:
        return np.zeros(positions.shape, bool)
    own_bytes = bits.take(positions >> 3, mode="clip")
    return np.asarray(
        (own_bytes >> (positions & 7).astype(np.uint8) & 1) & (positions < 8 * len(bits)), bool
    )


def with_bits(bits: Array | None, count: int, positions: Ids) -> Array | None:
    """Lengthened to `count` bits, and with these set too."""
    n_bytes = (count + 7) // 8
    if len(positions) == 0 and (bits is None or len(bits) == n_bytes):
        return bits
    result = np.zeros(n_bytes, np.uint8)
    if bits is not None:
        result[: len(bits)] = bits
    np.bitwise_or.at(result, positions >> 3, (1 << (positions & 7)).astype(np.uint8))
    return result
