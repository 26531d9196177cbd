"""One file of a JSON header and aligned arrays. docs/format.md gives the format."""

import json
import math
import os
import struct
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._kernels import Array
from .._kernels.scanning.panels import Panels
from .replacing import replacing

MAGIC = b"\x89SIMCAL\n"
VERSION = 4
PREFIX = struct.Struct("<8sIIQ")  # magic, version, the header's CRC-32 and its length
ALIGNMENT = 128

Arrays = dict[str, Array]


def _aligned(offset: int) -> int:
    return offset + -offset % ALIGNMENT


def _bytes_of(array: Array) -> Any:
    return array.reshape(-1).view(np.uint8)


def split(state: dict[str, Any]) -> tuple[dict[str, Any], Arrays]:
    """The values that are for a header, and the arrays."""
    header = {name: own for name, own in state.items() if not isinstance(own, np.ndarray)}
    return header, {name: own for name, own in state.items() if name not in header}


def write(path: str | os.PathLike[str], header: dict[str, Any], arrays: Arrays) -> None:
    arrays = {
        name: np.ascontiguousarray(a, a.dtype.newbyteorder("<")) for name, a in arrays.items()
    }
    listing = [
        {"name": name, "dtype": a.dtype.str, "shape": a.shape, "crc32": zlib.crc32(_bytes_of(a))}
        for name, a in arrays.items()
    ]
    text = json.dumps(header | {"arrays": listing}, allow_nan=False).encode()
    with replacing(path) as file:
        file.write(PREFIX.pack(MAGIC, VERSION, zlib.crc32(text), len(text)) + text)
        for array in arrays.values():
            file.write(bytes(-file.tell() % ALIGNMENT))
            file.write(_bytes_of(array))


@contextmanager
def loading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Whatever is wrong with a file's content becomes a ValueError that names the file."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(
            f"cannot load {os.fspath(path)}: it is inconsistent ({error!r})"
        ) from error


def read(
    path: str | os.PathLike[str], mmap: bool, unchecked: Collection[str], holds: str = "index"
) -> tuple[dict[str, Any], Arrays, int]:
    """The header, the arrays and the format's version; or a ValueError with the cause.

    The arrays named in `unchecked` are not read through. It must hold an "index" or an "imputer".
    """
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        prefix = file.read(PREFIX.size)
        if not prefix or not MAGIC.startswith(prefix[: len(MAGIC)]):
            raise ValueError(f"it is not a saved simcalib {holds}")
        if len(prefix) < PREFIX.size:
            raise ValueError("it is truncated")
        _, version, checksum, length = PREFIX.unpack(prefix)
        if not 1 <= version <= VERSION:
            raise ValueError(f"it has format version {version}, past {VERSION}; upgrade simcalib")
        if PREFIX.size + length > size:
            raise ValueError("it is truncated")
        file.seek(0)
        if mmap:
            content = np.asarray(np.memmap(file, np.uint8, "r"))
        else:
            memory = np.empty(size + ALIGNMENT, np.uint8)
            content = memory[-memory.ctypes.data % ALIGNMENT :][:size]
            content = content[: file.readinto(content.data)]

    end = PREFIX.size + length
    if zlib.crc32(content[PREFIX.size : end].data) != checksum:
        raise ValueError("its header is damaged")
    header = json.loads(content[PREFIX.size : end].tobytes())
    if (held := header.get("holds", "index")) != holds:
        raise ValueError(f"it holds an {held}, not an {holds}; call {held.title()}.load")
    arrays = {}
    for entry in header["arrays"]:
        name, shape = entry["name"], entry["shape"]
        dtype = np.dtype(entry["dtype"])
        if dtype.kind not in "biufmM" or min(shape) < 0:
            raise ValueError(f"its array {name!r} has a wrong type or shape")
        start = _aligned(end)
        end = start + math.prod(shape) * dtype.itemsize
        if end > len(content):
            raise ValueError("it is truncated")
        if name not in unchecked and zlib.crc32(content[start:end].data) != entry["crc32"]:
            raise ValueError(f"its array {name!r} is damaged")
        arrays[name] = content[start:end].view(dtype).reshape(shape)
    return header, arrays, version


def require(holds: Any, part: str) -> None:
    if not holds:
        raise ValueError(f"its {part} does not fit the rest")


def saved_panels(arrays: Arrays, name: str, shape: tuple[int, int]) -> Panels:
    panels = Panels(arrays[name], shape[0])
    n_used = shape[0] - (len(panels.data) - 1) * panels.data.shape[2]  # rows of the last panel
    require(panels.shape == shape and n_used > 0 and not panels.data[-1:, :, n_used:].any(), name)
    return panels
