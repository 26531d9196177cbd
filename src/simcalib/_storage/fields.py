"""What a saved index holds, and the checks that its parts fit together."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._fitted import ESTIMATORS, LEARNED, Fitted, Recipe
from .._kernels.panels import Panels
from .._kernels.sparse import SparseRows
from .._learned import Weights
from .._moments import DenseMoment, Moment, SketchedMoment
from .._parameters import check_choice, check_count, check_real
from .._projection import decomposes_kernel
from .._rows import Rows, require_local
from .._solvers import check_solver
from .._tuning import check_weights
from . import container
from .container import Arrays
from .labels import decode_rows, encode_rows, from_json, to_json

SPARSE_PARTS = "features", "starts", "rows", "values"
SKETCH_PARTS = "probes", "image", "squares"
# Checking these would read all that a memory map is meant to leave on disk.
GROWS_WITH_N = "candidates", "row_labels"


def save_fitted(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    recipe, arrays = fitted.recipe, _arrays_of("candidates", fitted.candidates)
    header: dict[str, Any] = {
        "estimator": recipe.estimator,
        "settings": asdict(recipe.settings),
        "sample": recipe.sample,
        "seed": recipe.seed,
        "shape": fitted.candidates.shape,
        "data_eps": fitted.data_eps,
        "solver": fitted.solver,
        "weights": fitted.weights and fitted.weights._asdict(),
        "columns": to_json(fitted.columns),
        "row_labels": None,
    }
    if fitted.row_labels is not None:
        header["row_labels"], values = encode_rows(fitted.row_labels)
        arrays |= {} if values is None else {"row_labels": values}
    if fitted.sample is not None:
        arrays |= _arrays_of("sample", fitted.sample)
    if isinstance(fitted.moment, DenseMoment):
        arrays["gram"] = fitted.moment.gram
    elif fitted.moment is not None:
        arrays |= {part: getattr(fitted.moment, part) for part in SKETCH_PARTS}
    if fitted.eigen_solver is not None:
        arrays["eigenvalues"] = fitted.eigen_solver.eigenvalues
        arrays["basis"] = fitted.eigen_solver.basis.data
    container.write(Path(path), header, arrays)


def load_fitted(path: str | os.PathLike[str], mmap: bool) -> Fitted:
    try:
        return _decode(*container.read(Path(path), mmap, GROWS_WITH_N if mmap else ()))
    except ValueError as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(
            f"cannot load {os.fspath(path)}: it is inconsistent ({error!r})"
        ) from error


def _arrays_of(name: str, rows: Rows) -> Arrays:
    local = require_local(rows, "save")
    if isinstance(local, Panels):
        return {name: local.data}
    return {f"{name}.{part}": getattr(local, part) for part in SPARSE_PARTS}


def _decode(header: dict[str, Any], arrays: Arrays) -> Fitted:
    name, given = check_choice(header["estimator"], "estimator", ESTIMATORS), header["settings"]
    size = header["sample"] if header["sample"] is None else check_count(header["sample"], "sample")
    settings = check_solver(given["method"], given["tol"], given["max_iter"])
    n, d = (check_count(length, "shape") for length in header["shape"])
    columns, labels = from_json(header["columns"]), header["row_labels"]
    labels = labels and decode_rows(labels, arrays.get("row_labels"))
    _require(columns is None or len(columns) == d, "columns")
    _require(labels is None or len(labels) == n, "row_labels")
    fitted = Fitted(
        Recipe(name, settings, size, check_count(header["seed"] + 1, "seed") - 1),
        _rows_from("candidates", arrays, n, d),
        check_real(header["data_eps"], "data_eps", 0, 1),
        labels,
        columns,
    )
    if name == "masked":
        return fitted

    n_rows = n if name == "gaussian" else min(size or n, n)
    sample = _rows_from("sample", arrays, n_rows, d) if n_rows < n else None
    moment = _moment_from(arrays, n, d)
    if name in LEARNED:
        _require(moment is not None and isinstance(sample or fitted.candidates, Panels), "moments")
        weights = Weights(**check_weights("local", **header["weights"]))
        return replace(fitted, sample=sample, moment=moment, weights=weights)

    settings, solver = check_solver(header["solver"], settings.tol, settings.max_iter), None
    if not settings.is_krylov:
        eigenvalues = arrays["eigenvalues"]
        width = n_rows if decomposes_kernel(sample or fitted.candidates) else d
        _require(
            eigenvalues.ndim == 1 and np.all(np.diff(eigenvalues, prepend=0) >= 0), "eigenvalues"
        )
        basis = _rows_from("basis", arrays, len(eigenvalues), width)
        assert isinstance(basis, Panels)
        solver = settings.solver_of_basis(eigenvalues, basis)
    return replace(
        fitted, sample=sample, moment=moment, solver=settings.method, eigen_solver=solver
    )


def _rows_from(name: str, arrays: Arrays, n: int, d: int) -> Rows:
    if name not in arrays and name != "basis":
        features, starts, rows, values = (arrays[f"{name}.{part}"] for part in SPARSE_PARTS)
        return SparseRows(features, starts, rows, values, (n, d))
    panels = Panels(arrays[name], n)
    n_used = n - (len(panels.data) - 1) * panels.data.shape[2]  # rows of the last panel
    _require(panels.shape == (n, d) and n_used > 0 and not panels.data[-1, :, n_used:].any(), name)
    return panels


def _moment_from(arrays: Arrays, n: int, d: int) -> Moment | None:
    if "gram" in arrays:
        _require(arrays["gram"].shape == (d, d) and arrays["gram"].dtype == np.float64, "gram")
        return DenseMoment(arrays["gram"], n)
    if "probes" not in arrays:
        return None
    probes, image, squares = (arrays[part].astype(np.float64, copy=False) for part in SKETCH_PARTS)
    _require(
        probes.shape == image.shape == (d, probes.shape[1]) and squares.shape == (d,), "sketch"
    )
    return SketchedMoment(probes, image, squares, n)


def _require(holds: Any, part: str) -> None:
    if not holds:
        raise ValueError(f"its {part} does not fit the rest")
