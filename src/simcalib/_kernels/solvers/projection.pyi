from .eigen_solver import EigenSolver
from ..scanning.estimator import EstimatorKernel
from ..scanning.store import StoreKernel

class FusedProjection(EstimatorKernel):
    def __init__(self, store: StoreKernel, solver: EigenSolver) -> None: ...
