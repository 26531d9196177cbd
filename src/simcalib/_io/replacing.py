"""Replaces a file whole or not at all."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that is written beside `path`, with its owner and permissions, and then renamed."""
    target = Path(path).resolve()
    temporary = target.with_name(f".simcalib-{secrets.token_hex(8)}.tmp")
    try:
        old = target.stat() if target.exists() else None
        if old and not (stat.S_ISREG(old.st_mode) or stat.S_ISDIR(old.st_mode)):
            raise OSError(errno.EINVAL, "it is a pipe or a device; save to an ordinary file")
        mode = old.st_mode & 0o777 if old else 0o666
        with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
            if old:
                _inherit(temporary, old)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        cause = error.strerror
        if getattr(error, "winerror", None):  # which the rename has, and writing has not
            cause = f"{cause}. Windows cannot replace a file that an index maps; use another name"
        raise OSError(error.errno, cause, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()
    # Or a crash could undo the rename. The file is in place even if the folder refuses.
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, folder := os.open(target.parent, os.O_RDONLY))
        os.fsync(folder)


def _inherit(path: Path, old: os.stat_result) -> None:
    """As far as this user may. On Windows, every owner and group is 0."""
    new = path.stat()
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        if owner not in (-1, new.st_uid) or group not in (-1, new.st_gid):
            with suppress(PermissionError):
                os.chown(path, owner, group)
    path.chmod(old.st_mode & 0o777)  # whatever the umask
