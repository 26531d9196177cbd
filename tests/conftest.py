import numpy as np
import pytest

from simcalib._estimators import ESTIMATORS
from simcalib._kernels import native
from tests.problems import METRICS


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(
        f"instruction sets: {', '.join(native.runnable_instruction_sets())}"
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return request.param


@pytest.fixture(params=[name for name in ESTIMATORS if name != "masked"])
def valid_estimator(request):
    return request.param


@pytest.fixture(params=[name for name, kind in ESTIMATORS.items() if kind.takes_gaps])
def gappy_estimator(request):
    return request.param


@pytest.fixture(params=["gaussian", "local"])
def learned(request):
    return request.param


@pytest.fixture(params=METRICS)
def metric(request):
    return request.param


@pytest.fixture(params=native.runnable_instruction_sets())
def instruction_set(request):
    default = native.instruction_set()
    native.use_instruction_set(request.param)
    yield request.param
    native.use_instruction_set(default)
