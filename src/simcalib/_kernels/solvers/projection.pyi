from ..scanning.estimator import EstimatorKernel
from ..scanning.store import StoreKernel
from .eigen_solver import EigenSolver

class FusedProjection(EstimatorKernel):
    def __init__(self, store: StoreKernel, solver: EigenSolver) -> None: ...
