"""Replaces a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that is written beside `path`, with its permissions, and then renamed."""
    target = Path(path).resolve()
    temporary = target.with_name(f".simcalib-{secrets.token_hex(8)}.tmp")
    try:
        mode = target.stat().st_mode & 0o777 if target.exists() else None
        with open(temporary, "xb", opener=partial(os.open, mode=mode or 0o666)) as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)  # whatever the umask
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()
    # Or a crash could undo the rename. The file is in place even if the folder refuses.
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, folder := os.open(target.parent, os.O_RDONLY))
        os.fsync(folder)
