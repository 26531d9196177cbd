"""Whether a parent may have left this process libgomp's pool of threads, without the threads."""

from pathlib import Path

PF_FORKNOEXEC = 0x40  # among Linux's flags of a process: it was forked, and has not called exec

# A wheel has its own copy under a name from its hash, which another package's copy may share.
_NAMES = [path.name for path in Path(__file__).parents[2].glob("simcalib.libs/libgomp*")]
_NAME = (_NAMES[0] if _NAMES else "libgomp.so.1").encode()

try:
    _flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
    INHERITS_OPENMP = bool(_flags & PF_FORKNOEXEC) and _NAME in Path("/proc/self/maps").read_bytes()
except OSError:  # this is not Linux
    INHERITS_OPENMP = False
