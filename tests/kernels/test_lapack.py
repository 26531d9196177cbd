from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from simcalib._kernels import lapack

from ..processes import run


def test_a_matrix_on_which_divide_and_conquer_fails_is_decomposed():
    """A repair made this lower triangle, and OpenBLAS's dsyevd returns info = 59 for it on Zen."""
    lower = np.load(Path(__file__).parents[1] / "data" / "dsyevd_fails.npy")
    values = lapack.eigh_in_place(vectors := lower.copy())
    assert_allclose(np.tril(vectors.T * values @ vectors), lower, atol=1e-12)
    assert_allclose(vectors @ vectors.T, np.eye(len(lower)), atol=1e-13)
    assert (np.diff(values) >= 0).all()


@pytest.mark.parametrize("order", ["C", "F", "strided"])
@pytest.mark.parametrize("tile", [1, 7, 20, 8192])
def test_a_gram_matrix_in_tiles_is_the_product(tile, order, dtype, rng, monkeypatch):
    monkeypatch.setattr(lapack, "SYRK_TILE", tile)
    wide = rng.integers(-9, 9, (13, 40)).astype(dtype)
    rows = wide[:, ::2] if order == "strided" else np.array(wide[:, :20], order=order)
    assert_array_equal(lapack.gram(rows), rows.T @ rows, strict=True)


@pytest.mark.parametrize("tile", [1, 7, 20, 8192])
def test_a_cholesky_factor_in_tiles_is_numpys(tile, rng, monkeypatch):
    monkeypatch.setattr(lapack, "SYRK_TILE", tile)
    matrix = np.cov(rng.normal(size=(20, 60)))
    assert_allclose(lapack.cholesky(matrix), np.linalg.cholesky(matrix), atol=1e-13)
    matrix[15, 15] = 0
    assert lapack.cholesky_in_place(matrix) == 16


def test_an_order_that_overflows_openblas_threaded_syrk():
    printed = run(
        """
        import numpy as np, simcalib
        rows = np.random.default_rng(0).random((400, 24_000))
        ends = simcalib.covariance(rows)[np.ix_([0, 8191, -1], [0, 8191, -1])]
        print(np.allclose(ends.diagonal(), rows[:, [0, 8191, -1]].var(axis=0, ddof=1)))
        """,
        OPENBLAS_NUM_THREADS="2",
    )
    assert printed == "True\n"
