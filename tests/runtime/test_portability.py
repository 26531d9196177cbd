"""What Windows lacks, or does otherwise."""

import os
from pathlib import Path

import numpy as np
import pytest

from simcalib import Index

from ..processes import run


def test_it_works_without_the_posix_parts_of_os(tmp_path):
    printed = run(f"""
        import os
        import numpy as np, scipy.linalg, scipy.sparse, joblib, threadpoolctl
        threadpoolctl.ThreadpoolController()  # its code for Linux finds libc once, by os.uname
        for name in ("RTLD_NOLOAD RTLD_NOW fork register_at_fork fchmod fchown chown getuid "
                     "sched_getaffinity sysconf uname O_DIRECTORY").split():
            vars(os).pop(name, None)
        import simcalib
        path = {str(tmp_path / "index")!r}
        index = simcalib.Index([[0, 1], [1, None], [5, 5], [6, 7]], metric="euclidean")
        index.save(path)
        index.save(path)
        print(simcalib.Index.load(path, mmap=True).search([5.1, None], 1)[1])
    """)
    assert printed == "[2]\n"


def test_a_file_that_windows_will_not_replace_stays_whole(tmp_path, monkeypatch):
    def refuse(*_):
        error = PermissionError(13, "Access is denied")
        error.winerror = 5
        raise error

    Index(np.eye(3)).save(path := tmp_path / "index")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(PermissionError, match="cannot replace a file that an index maps"):
        Index(np.eye(4)).save(path)
    assert Index.load(path).shape == (3, 3)
    assert os.listdir(tmp_path) == ["index"]
