"""Replaces a file whole or not at all."""

import errno
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

ACCESS_LIST = "system.posix_acl_access"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that is written beside `path`, with its owner and permissions, and then renamed."""
    target = Path(path).resolve()
    temporary = target.with_name(f".simcalib-{secrets.token_hex(8)}.tmp")
    try:
        old = target.stat() if target.exists() else None
        if old and not (stat.S_ISREG(old.st_mode) or stat.S_ISDIR(old.st_mode)):
            raise OSError(errno.EINVAL, "it is a pipe or a device; save to an ordinary file")
        with open(temporary, "xb", opener=partial(os.open, mode=0o600 if old else 0o666)) as file:
            if old:
                _inherit(temporary, target, old)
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


def _inherit(path: Path, target: Path, old: os.stat_result) -> None:
    """The owner, the group, the access list and the mode, as far as this user may set them. No one
    gains access where that fails. On Windows, every owner and group is 0."""
    new, mode = path.stat(), old.st_mode & 0o777
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        if owner not in (-1, new.st_uid) or group not in (-1, new.st_gid):
            with suppress(OSError):  # not allowed, or an id that this namespace lacks
                os.chown(path, owner, group)
    has_group = path.stat().st_gid == old.st_gid
    if not has_group:  # the rights that the group and the others had both
        mode = mode & 0o700 | (mode >> 3 & mode & 0o7) * 0o11
    if sys.platform == "linux":
        with suppress(OSError):
            os.removexattr(path, ACCESS_LIST)  # the folder's default
        with suppress(OSError):
            rights, mode = os.getxattr(target, ACCESS_LIST), mode & 0o700
            if has_group:
                return os.setxattr(path, ACCESS_LIST, rights)  # which sets the mode too
    path.chmod(mode)
