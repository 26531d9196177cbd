"""The compiled interfaces have no default that could answer in a missing part's place."""

import numpy as np
import pytest

from simcalib._kernels.scanning.estimator import EstimatorKernel, KeepsGaps
from simcalib._kernels.scanning.metric import CosineKernel
from simcalib._kernels.scanning.panels import Panels
from simcalib._kernels.scanning.pipeline import Pipeline
from simcalib._kernels.scanning.scattered import Scattered
from simcalib._kernels.scanning.store import GIVEN, MASKED_COSINES, PRODUCTS, StoreKernel
from simcalib._kernels.solvers.krylov import KrylovSolver

ROWS = Panels.of(np.eye(3))
MASKED = KeepsGaps(MASKED_COSINES)


@pytest.mark.parametrize(
    "call",
    [
        lambda query: Pipeline(CosineKernel(), EstimatorKernel(), ROWS).run(query, 1),
        lambda query: StoreKernel().combine(query[:, :0].copy(), PRODUCTS, 1),
        lambda _: KrylovSolver(Scattered(ROWS), None, 0.1, 1, 1, 0),
        lambda query: Scattered(ROWS).combine(query, GIVEN, 1),
    ],
)
def test_what_a_part_lacks_is_an_error(call):
    with pytest.raises(NotImplementedError):
        call(np.array([[1, np.nan, 0]]))


@pytest.mark.parametrize("source", [GIVEN, 99])
def test_an_unknown_source_is_an_error(source):
    with pytest.raises(ValueError, match="unknown kind of score"):
        Pipeline(CosineKernel(), KeepsGaps(source), ROWS)


@pytest.mark.parametrize(
    "arguments",
    [
        (np.ones((1, 4)), 1),
        (np.ones((1, 3), np.float32), 1),
        (np.ones((1, 3)), 1, np.empty((1, 2))),
        (np.ones((1, 3)), 1, np.empty((2, 3))),
        (np.ones((1, 3)), 1, np.empty((1, 4)), np.empty((1, 4), np.int64)),
        (np.ones((1, 3)), 1, np.empty((1, 1)), np.empty((1, 2), np.int64)),
        (np.ones((1, 3)), 1, None, np.empty((1, 2), np.int64)),
    ],
)
def test_the_pipeline_refuses_arrays_that_do_not_fit(arguments):
    with pytest.raises(ValueError, match=r"wrong type|out of range"):
        Pipeline(CosineKernel(), MASKED, ROWS).run(*arguments)
