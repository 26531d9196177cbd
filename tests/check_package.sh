#!/usr/bin/env bash
# Installs the project as users would, each time outside the checkout, and runs a search.
# Usage: check_package.sh PYTHON [wheel] [serial] [git]
set -euo pipefail
python=$(realpath --no-symlinks "$1") project=$PWD work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
shift

"$python" -m build --quiet --sdist --outdir "$work" .
cd "$work"
printf '#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec cc "$@"\n' > cc-without-openmp
chmod +x cc-without-openmp

for way in "$@"; do
    "$python" -m venv "$way"
    threads=OpenMP
    case $way in
    wheel)
        "$way/bin/pip" wheel -q --no-deps simcalib-*.tar.gz
        "$way/bin/pip" install -q simcalib-*.whl ;;
    serial)
        threads="serial build"
        CC=$PWD/cc-without-openmp "$way/bin/pip" install -q --no-cache-dir simcalib-*.tar.gz ;;
    git) "$way/bin/pip" install -q "git+file://$project" ;;
    esac
    "$way/bin/python" - <<'PYTHON' | grep "$threads"
from importlib.resources import files
import numpy as np, simcalib

rows = np.random.default_rng(0).random((5000, 128), np.float32)
ids = simcalib.Index(rows).search(np.where(np.arange(128) % 2, rows[:99], np.nan))[1]
assert list(ids[:, 0]) == list(range(99))
assert all((files("simcalib") / name).is_file() for name in ("py.typed", "_kernels/panels.pyi"))
simcalib.show_config()
PYTHON
done
